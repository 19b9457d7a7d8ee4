//! The layer between a real tonic client and server.

use std::pin::Pin;
use std::time::Duration;

use floodweir_rules::Rules;
use floodweir_rules::tower::{Caller, RateLimitLayer};
use tonic::codegen::tokio_stream::{self, Stream, StreamExt};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest as Question, HealthCheckResponse as Answer};
use tonic_types::StatusExt;

use crate::support::*;

/// Answers as the name of the service says.
struct Handler;

#[tonic::async_trait]
impl Health for Handler {
    type WatchStream = Pin<Box<dyn Stream<Item = Result<Answer, Status>> + Send>>;

    async fn check(&self, request: Request<Question>) -> Result<Response<Answer>, Status> {
        match &*request.get_ref().service {
            "wrong" => Err(Status::unauthenticated("")),
            "missing" => Err(Status::not_found("")),
            "who" => Err(Status::aborted(&request.extensions().get::<Caller>().unwrap().user)),
            _ => Ok(Response::new(Answer::default())),
        }
    }

    async fn watch(
        &self,
        request: Request<Question>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let first = tokio_stream::once(Ok(Answer::default()));
        Ok(Response::new(match &*request.get_ref().service {
            "wrong" => Box::pin(first.chain(tokio_stream::once(Err(Status::unauthenticated(""))))),
            "endless" => Box::pin(first.chain(tokio_stream::pending())),
            _ => Box::pin(first),
        }))
    }
}

async fn serve(layer: RateLimitLayer, around_the_service: bool) -> HealthClient<Channel> {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let service = HealthServer::new(Handler);
    if around_the_service {
        let service = tower::Layer::layer(&layer, service);
        tokio::spawn(Server::builder().add_service(service).serve_with_incoming(incoming));
    } else {
        tokio::spawn(
            Server::builder().layer(layer).add_service(service).serve_with_incoming(incoming),
        );
    }
    HealthClient::new(Endpoint::from_shared(url).unwrap().connect().await.unwrap())
}

async fn client(rules: &Rules) -> HealthClient<Channel> {
    serve(RateLimitLayer::new(rules.clone()), false).await
}

fn about(service: &str) -> Question {
    Question { service: service.into() }
}

#[tokio::test]
async fn a_refusal_is_resource_exhausted_with_a_retry_hint() {
    for around_the_service in [false, true] {
        let (rules, clock) = rule("key: ip+route+host, limit: 1/h");
        let mut client = serve(RateLimitLayer::new(rules.clone()), around_the_service).await;
        let first = client.check(about("")).await.unwrap();
        assert_eq!(first.metadata().get("x-ratelimit-remaining").unwrap(), "0");
        let key = "ip=127.0.0.1&route=/grpc.health.v1.Health/Check&host=127.0.0.1";
        assert_eq!(remaining(&rules, "r", key), 0);

        clock.advance(Duration::from_millis(250));
        let refusal = client.check(about("")).await.unwrap_err();
        assert_eq!(
            (refusal.code(), refusal.message()),
            (Code::ResourceExhausted, "refused by the rate limit r: limited")
        );
        let wait = refusal.get_details_retry_info().unwrap().retry_delay;
        assert_eq!(wait, Some(Duration::from_millis(3_599_750)));
        assert_eq!(refusal.metadata().get("grpc-retry-pushback-ms").unwrap(), "3599750");
        assert!(client.watch(about("")).await.is_ok(), "another method is another route");
    }
}

#[tokio::test]
async fn a_stream_holds_its_permit_until_it_ends_or_is_reset() {
    let (rules, _) = rule("limit: concurrent 1");
    let mut client = client(&rules).await;
    for service in ["", "wrong"] {
        let mut stream = client.watch(about(service)).await.unwrap().into_inner();
        while let Ok(Some(_)) = stream.message().await {}
        assert_eq!(held(&rules), 0);
    }
    let mut endless = client.watch(about("endless")).await.unwrap().into_inner();
    assert!(endless.message().await.unwrap().is_some());
    assert_eq!(client.check(about("")).await.unwrap_err().code(), Code::ResourceExhausted);
    drop(endless);
    until(|| held(&rules) == 0).await;
}

#[tokio::test]
async fn a_refusal_that_waiting_cannot_help_forbids_a_retry() {
    let mut client = client(&rule("key: 'header:x', limit: 1/h").0).await;
    let mut request = Request::new(about(""));
    (0..9).for_each(|value| _ = request.metadata_mut().append("x", value.into()));
    let refusal = client.check(request).await.unwrap_err();
    assert_eq!(refusal.code(), Code::InvalidArgument);
    assert_eq!(refusal.metadata().get("grpc-retry-pushback-ms").unwrap(), "-1");
    assert!(refusal.get_details_retry_info().is_none());
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn redis_decides_calls_and_its_outage_is_unavailable() {
    let server = floodweir_redis::testing::Server::start();
    let nowhere = "url: 'unix:///nonexistent/redis.sock', startup-wait: 0s";
    for (redis, codes) in [
        (
            &*format!("url: '{}', timeout: 10s, startup-wait: 30s", server.url()),
            [Code::NotFound, Code::ResourceExhausted],
        ),
        (nowhere, [Code::Unavailable; 2]),
    ] {
        let block = format!("redis: {{{redis}, on-failure: closed}}, rules: {{r: {{limit: 1/h}}}}");
        let mut client = client(&Rules::new(config(&block)).unwrap()).await;
        for code in codes {
            assert_eq!(client.check(about("missing")).await.unwrap_err().code(), code);
        }
    }
}

#[tokio::test]
async fn count_status_sees_the_status_in_headers_and_in_trailers() {
    let (rules, _) = rule("key: ip, limit: 9/h, count-status: 401");
    let mut client = client(&rules).await;
    let left = || remaining(&rules, "r", "127.0.0.1");
    for (service, expected) in [("", 9), ("missing", 9), ("wrong", 8)] {
        _ = client.check(about(service)).await;
        assert_eq!(left(), expected, "{service}");
    }
    for (service, expected) in [("", 8), ("wrong", 7)] {
        let answers: Vec<_> =
            client.watch(about(service)).await.unwrap().into_inner().collect().await;
        assert_eq!((answers[0].is_ok(), left()), (true, expected), "{service}");
    }
    let mut endless = client.watch(about("endless")).await.unwrap().into_inner();
    endless.message().await.unwrap();
    assert_eq!(left(), 6);
    drop(endless);
    client.check(about("")).await.unwrap();
    assert_eq!(left(), 6, "a cancelled call keeps its charge");
}

#[tokio::test]
async fn the_caller_that_was_looked_up_reaches_the_handler() {
    let layer = RateLimitLayer::new(rule("key: user, limit: 1/h").0).identify(|parts| {
        let user = parts.headers["authorization"].to_str().unwrap().replace("Bearer ", "");
        async { Caller { user, ..Caller::default() } }
    });
    let mut client = serve(layer, false).await;
    for (token, code, message) in [
        ("ann", Code::Aborted, "ann"),
        ("bob", Code::Aborted, "bob"),
        ("ann", Code::ResourceExhausted, "refused"),
    ] {
        let mut request = Request::new(about("who"));
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        let status = client.check(request).await.unwrap_err();
        assert!(status.code() == code && status.message().starts_with(message), "{status}");
    }
}
