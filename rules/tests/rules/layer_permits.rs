//! `concurrent` limits in the layer, on a real axum server where a connection matters.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use ::tower::{Layer, ServiceExt, service_fn};
use axum::body::Body;
use axum::extract::WebSocketUpgrade;
use axum::routing::get;
use axum::{Extension, Router};
use floodweir_rules::tower::{ActualCost, Caller, Permits, RateLimitLayer};
use floodweir_rules::{Config, Peer, Rules};
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tonic::codegen::tokio_stream::{self, StreamExt};

use crate::support::*;
use crate::vectors;

const WEBSOCKET: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                         Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";

async fn chat(
    upgrade: WebSocketUpgrade,
    permits: Option<Extension<Permits>>,
) -> axum::response::Response {
    upgrade.on_upgrade(async move |mut socket| {
        let _permits = permits;
        while let Some(Ok(message)) = socket.recv().await {
            let _ = socket.send(message).await;
        }
    })
}

async fn endless() -> Body {
    let first = tokio_stream::once(Ok::<_, Infallible>("first"));
    Body::from_stream(first.chain(tokio_stream::pending()))
}

async fn serve(layer: RateLimitLayer) -> SocketAddr {
    let app = Router::new()
        .route("/", get(async || "hello"))
        .route("/never", get(pending::<()>))
        .route("/endless", get(endless))
        .route("/chat", get(chat))
        .route("/careless", get(|upgrade| chat(upgrade, None)))
        .layer(layer)
        .into_make_service_with_connect_info::<SocketAddr>();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

async fn send(server: SocketAddr, path: &str, headers: &str) -> TcpStream {
    let mut client = TcpStream::connect(server).await.unwrap();
    let head = format!("GET {path} HTTP/1.1\r\nHost: x\r\n{headers}\r\n");
    client.write_all(head.as_bytes()).await.unwrap();
    client
}

/// Reads a response's head.
async fn status(client: &mut TcpStream) -> u16 {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await.unwrap().into());
    }
    head[9..12].parse().unwrap()
}

#[tokio::test]
async fn a_call_holds_its_permit_until_its_client_has_gone() {
    let (rules, _) = rule("limit: concurrent 1");
    let server = serve(RateLimitLayer::new(rules.clone())).await;
    // The last asks for an upgrade that it does not get.
    for (path, headers) in [("/never", ""), ("/endless", ""), ("/endless", WEBSOCKET)] {
        let mut client = send(server, path, headers).await;
        until(|| held(&rules) == 1).await;
        if path == "/endless" {
            assert_eq!(status(&mut client).await, 200);
        }
        assert_eq!(status(&mut send(server, "/", "").await).await, 429);
        drop(client);
        until(|| held(&rules) == 0).await;
    }
}

#[tokio::test]
async fn a_waiting_client_that_disconnects_leaves_the_queue() {
    let (rules, _) = rule("limit: concurrent 1, max-wait: 1h");
    let server = serve(RateLimitLayer::new(rules.clone())).await;
    let mut holder = send(server, "/endless", "").await;
    assert_eq!(status(&mut holder).await, 200);
    let leaver = send(server, "/never", "").await;
    until(|| rules.metrics().waiting == 1).await;
    let mut stayer = send(server, "/", "").await;
    until(|| rules.metrics().waiting == 2).await;
    drop(leaver);
    until(|| rules.metrics().waiting == 1).await;
    drop(holder);
    assert_eq!(status(&mut stayer).await, 200);
    until(|| held(&rules) == 0).await;
}

#[tokio::test]
async fn a_websocket_keeps_its_permit_for_the_session() {
    let (rules, _) = rule("limit: concurrent 1");
    let layer = RateLimitLayer::new(rules.clone());
    for layer in [layer.clone(), layer.identify(|_| async { Caller::default() })] {
        let server = serve(layer).await;
        let mut client = send(server, "/chat", WEBSOCKET).await;
        assert_eq!(status(&mut client).await, 101);
        client.write_all(b"\x81\x81\0\0\0\0a").await.unwrap();
        let mut echo = [0; 3];
        client.read_exact(&mut echo).await.unwrap();
        assert_eq!(&echo, b"\x81\x01a");
        assert_eq!(status(&mut send(server, "/chat", WEBSOCKET).await).await, 429);
        drop(client);
        until(|| held(&rules) == 0).await;
    }
}

#[tokio::test]
async fn a_handler_that_drops_the_permits_of_its_websocket_is_warned_once() {
    static WARNINGS: AtomicUsize = AtomicUsize::new(0);
    struct CountWarnings;
    impl log::Log for CountWarnings {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            WARNINGS.fetch_add(record.args().to_string().contains("`Permits`").into(), SeqCst);
        }
        fn flush(&self) {}
    }
    log::set_logger(&CountWarnings).unwrap();
    log::set_max_level(log::LevelFilter::Warn);

    let (rules, _) = rule("limit: concurrent 1");
    let server = serve(RateLimitLayer::new(rules.clone())).await;
    for (path, warnings) in [("/chat", 0), ("/careless", 1), ("/careless", 1)] {
        assert_eq!(status(&mut send(server, path, WEBSOCKET).await).await, 101);
        assert_eq!(WARNINGS.load(SeqCst), warnings);
        until(|| held(&rules) == 0).await;
    }
}

#[tokio::test]
async fn a_dropped_future_or_a_failed_service_releases_its_permit() {
    let (rules, _) = rule("key: global, limit: concurrent 1");
    let layer = RateLimitLayer::new(rules.clone());
    let stuck = layer.layer(service_fn(|_| pending::<Result<Response<String>, ()>>()));
    let mut call = Box::pin(stuck.oneshot(Request::new(())));
    assert!(tokio::time::timeout(Duration::ZERO, &mut call).await.is_err());
    assert_eq!(held(&rules), 1);
    drop(call);
    assert_eq!(held(&rules), 0);

    let failing = layer.layer(service_fn(|_| ready(Err::<Response<String>, _>(()))));
    assert!(failing.oneshot(Request::new(())).await.is_err());
    assert_eq!(held(&rules), 0);
}

#[tokio::test]
async fn permits_do_not_wait_for_a_cost_that_outlives_the_body() {
    let (rules, _) = rule("key: global, limit: [100/h, concurrent 1], cost: attr:tokens");
    let cost = ActualCost::default();
    let mut clone = Some(cost.clone());
    let service = RateLimitLayer::new(rules.clone()).layer(service_fn(move |_| {
        ready(Response::builder().extension(clone.take().unwrap()).body(Body::empty()))
    }));
    let response = service.oneshot(Request::new(())).await.unwrap();
    assert_eq!(held(&rules), 1);
    response.into_body().collect().await.unwrap();
    assert_eq!((held(&rules), remaining(&rules, "r", "")), (0, 99));
    cost.set(40);
    drop(cost);
    assert_eq!((held(&rules), remaining(&rules, "r", "")), (0, 60));
}

/// A request is in flight while its body is unread.
fn run_vectors(redis: impl Fn(usize) -> Option<serde_json::Value>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    for (number, mut case) in vectors::read("permits").into_iter().enumerate() {
        redis(number).into_iter().for_each(|redis| case["floodweir"]["redis"] = redis);
        let mut in_flight = Vec::new();
        vectors::run_case(&case, |rules, call| {
            let (time, text) =
                (call["time"].as_f64().unwrap(), |name| call[name].as_str().unwrap());
            in_flight.retain(|(end, _)| *end > time);
            let request = Request::get(text("path")).extension(Peer::parse(text("peer")));
            let service = RateLimitLayer::new(rules.clone())
                .layer(service_fn(|_| ready(Response::builder().body(String::new()))));
            let response = runtime.block_on(service.oneshot(request.body(()).unwrap())).unwrap();
            let (head, body) = response.into_parts();
            in_flight.push((time + call["duration"].as_f64().unwrap_or(0.0), body));
            let headers = head.headers.iter();
            let headers =
                headers.map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
            (head.status.as_u16(), None, headers.collect())
        });
    }
}

#[test]
fn the_vectors_pass() {
    run_vectors(|_| None);
}

#[cfg(feature = "redis")]
#[test]
fn the_vectors_pass_on_redis() {
    let server = floodweir_redis::testing::Server::start();
    run_vectors(|number| {
        Some(serde_json::json!({
            "url": server.url(), "application": format!("case-{number}"),
            "timeout": "10s", "startup-wait": "30s", "on-failure": "closed",
        }))
    });
}

#[test]
fn the_guides_example_sheds_low_priority_first() {
    let guide = include_str!("../manual/guide.md");
    let (_, section) = guide.split_once("## Shedding by priority").unwrap();
    let yaml = section.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    let rules = Rules::new(Config::from_yaml(yaml, "guide.md").unwrap()).unwrap();
    let fill = |plan: &str| {
        let caller = floodweir_rules::Identity { plan: plan.as_bytes(), ..user("ann") };
        let tickets = (0..300).map(|_| rules.check(&request("/"), &caller));
        tickets.filter(|ticket| ticket.verdict().is_allowed()).collect::<Vec<_>>()
    };
    let (free, paying) = (fill("free"), fill("pro"));
    assert_eq!((free.len(), paying.len()), (50, 150));
    drop((free, paying));
    assert_eq!(fill("pro").len(), 200);
}
