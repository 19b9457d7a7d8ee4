//! The time that a layer adds to a request, with one rule by address and quota headers on.
//!
//! tower_governor has no `X-RateLimit-Reset`. It runs as it comes, and with that header added, which is the target's case.

use std::convert::Infallible;
use std::future::ready;
use std::hint::black_box;
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;
use floodweir::Limiter;
use floodweir_bench::{Turn, race, table, verdict};
use floodweir_rules::tower::RateLimitLayer;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;

use crate::{CALLS, address, load};

/// Times calls in small batches, whose requests are made beforehand. `cloned` copies the service for each, as axum does.
fn serve<'a, S, B>(mut service: S, clients: &'a [SocketAddr], cloned: bool, status: u16) -> Turn<'a>
where
    S: Service<Request, Response = Response<B>, Error = Infallible> + Clone + 'a,
{
    let request = |&client| {
        Request::get("/api/items").extension(ConnectInfo::<SocketAddr>(client)).body(Body::empty())
    };
    Box::new(move || {
        let (mut spent, mut last) = (Duration::ZERO, 0);
        for batch in clients.chunks(64) {
            let requests =
                batch.iter().map(request).collect::<Result<Vec<_>, _>>().expect("valid requests");
            let began = Instant::now();
            for request in requests {
                let future = pin!(if cloned {
                    service.clone().call(request)
                } else {
                    service.call(request)
                });
                let Poll::Ready(Ok(response)) =
                    future.poll(&mut Context::from_waker(Waker::noop()))
                else {
                    unreachable!("nothing here waits")
                };
                last = black_box(response).status().as_u16();
            }
            spent += began.elapsed();
        }
        assert_eq!(last, status);
        spent.as_nanos() as f64 / clients.len() as f64
    })
}

const LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// The least that any layer with these headers can add.
fn add_constants(mut response: Response) -> Response {
    for name in [LIMIT, REMAINING, RESET] {
        response.headers_mut().insert(name, const { HeaderValue::from_static("1") });
    }
    response
}

fn add_reset(mut response: Response) -> Response {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    response.headers_mut().insert(RESET, (now.as_secs() + 30).into());
    response
}

pub fn run() {
    let columns = [
        "Case",
        "No layer",
        "Three constant headers add",
        "With an engine check",
        "Floodweir adds",
        "tower_governor adds, two headers",
        "Ratio",
        "With the same three",
        "Ratio",
        "At least 1.5x",
    ];
    table("The tower layer, one rule (ns a request)", &columns);
    let handler = service_fn(|_: Request| {
        let mut response = Response::new(Body::empty());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        ready(Ok::<_, Infallible>(response))
    });
    for (name, clients, burst, cloned) in [
        ("10 k clients", 10_000, 5000, false),
        ("10 k clients, cloned for each request", 10_000, 5000, true),
        ("1 client", 1, 100_000_000, false),
        ("1 M clients", 1_000_000, 5000, false),
        ("1 client, refused", 1, 1, false),
    ] {
        let mut random = fastrand::Rng::with_seed(5);
        // tower_governor makes a new clock for each refusal, which can take microseconds.
        let calls = if burst == 1 { CALLS / 20 } else { CALLS };
        let clients: Vec<_> =
            (0..calls).map(|_| SocketAddr::from((address(random.u32(..clients)), 443))).collect();
        let ours = RateLimitLayer::new(load(&format!(
            "rules: {{all: {{key: ip, limit: 2/m burst {burst}}}}}"
        )));
        let theirs = || {
            let config = GovernorConfigBuilder::default()
                .per_second(30)
                .burst_size(burst)
                .use_headers()
                .finish();
            GovernorLayer::new(config.expect("a valid quota")).layer(handler)
        };
        let limiter = &Limiter::new(format!("2/m burst {burst}").parse().expect("a valid limit"));
        let check = |request: Request| {
            let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
            black_box(peer.map(|peer| limiter.check(peer.ip()).remaining()));
            request
        };
        let status = if burst == 1 { 429 } else { 200 };
        let [bare, floor, probe, ours, two, three] = race([
            serve(handler, &clients, cloned, 200),
            serve(handler.map_response(add_constants), &clients, cloned, 200),
            serve(handler.map_request(check).map_response(add_constants), &clients, cloned, 200),
            serve(ours.layer(handler), &clients, cloned, status),
            serve(theirs(), &clients, cloned, status),
            serve(theirs().map_response(add_reset), &clients, cloned, status),
        ]);
        let [floor, probe, ours, two, three] =
            [floor, probe, ours, two, three].map(|time| time - bare);
        println!(
            "| {name} | {bare:.0} | {floor:.0} | {probe:.0} | {ours:.0} | {two:.0} | {:.2}x | {three:.0} | {:.2}x | {} |",
            two / ours,
            three / ours,
            verdict(three / ours >= 1.5)
        );
    }
}
