use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ::tower::{Layer, Service, ServiceExt, service_fn};
use floodweir_rules::Peer;
use floodweir_rules::tower::*;
use http::{Request, Response};
use http_body_util::BodyExt;

use crate::support::*;

fn get(uri: &str) -> Request<String> {
    Request::get(uri).extension(Peer::parse("192.0.2.1")).body(String::new()).unwrap()
}

async fn send<B, S>(service: &S, request: Request<B>) -> Response<String>
where
    S: Service<Request<B>, Response = Response<ResponseBody<String>>, Error = Infallible> + Clone,
{
    read(service.clone().oneshot(request).await.unwrap()).await
}

async fn read(response: Response<ResponseBody<String>>) -> Response<String> {
    let (head, body) = response.into_parts();
    let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    Response::from_parts(head, text)
}

/// Answers with the status that the path names.
async fn echo(request: Request<String>) -> Result<Response<String>, Infallible> {
    Ok(Response::builder()
        .status(request.uri().path()[1..].parse().unwrap_or(200))
        .body("hello".into())
        .unwrap())
}

#[tokio::test]
async fn it_adds_headers_ends_tickets_and_refuses() {
    let service =
        RateLimitLayer::new(rule("limit: 1/m, count-status: 401").0).layer(service_fn(echo));
    let first = send(&service, get("/200")).await;
    let values =
        ["limit", "remaining", "reset"].map(|name| &first.headers()[format!("x-ratelimit-{name}")]);
    assert_eq!(values, ["1", "0", "1798848060"]);
    assert_eq!(send(&service, get("/401")).await.status(), 401);
    let refusal = send(&service, get("/200")).await;
    assert_eq!((refusal.status().as_u16(), refusal.headers().len()), (429, 6));
    assert_has(refusal.body(), &[r#""rule":"r""#]);

    let mut known = get("/");
    known.extensions_mut().insert(Caller { user: "ann".into(), ..Caller::default() });
    assert_eq!(send(&service, known).await.status(), 200);
}

#[tokio::test]
async fn identity_is_looked_up_only_after_the_other_rules_pass() {
    let lookups = Arc::new(AtomicUsize::new(0));
    let count = lookups.clone();
    let layer = RateLimitLayer::new(
        load("rules: {address: {key: ip, limit: 2/m}, api: {key: user, limit: 1/m}}").0,
    )
    .identify(move |parts| {
        count.fetch_add(1, Relaxed);
        let user = parts.uri.path().into();
        async move { Caller { user, ..Caller::default() } }
    })
    .on_refusal(|verdict, parts| {
        Response::new(format!("{} refused {}", verdict.rule().unwrap(), parts.uri))
    });
    let service = layer.layer(service_fn(echo));
    for (uri, body) in
        [("/a", "hello"), ("/a", "api refused /a"), ("/b", "hello"), ("/c", "address refused /c")]
    {
        let response = send(&service, get(uri)).await;
        assert_eq!(
            (&**response.body(), response.headers().contains_key("retry-after")),
            (body, body != "hello")
        );
    }
    assert_eq!(lookups.load(Relaxed), 3);
}

#[tokio::test(start_paused = true)]
async fn a_leaky_buckets_delay_is_slept() {
    let service =
        RateLimitLayer::new(rule("limit: leaky-bucket 1/m queue 1").0).layer(service_fn(echo));
    let start = tokio::time::Instant::now();
    for (status, elapsed) in [(200, 0), (200, 60), (429, 60)] {
        assert_eq!(
            (send(&service, get("/")).await.status().as_u16(), start.elapsed().as_secs()),
            (status, elapsed)
        );
    }
}

#[tokio::test]
async fn a_streamed_cost_is_settled_when_the_stream_ends() {
    let (rules, _) = rule("key: ip, limit: 100/h, cost: attr:tokens");
    let (sender, receiver) = std::sync::mpsc::channel();
    let service = RateLimitLayer::new(rules.clone()).layer(service_fn(move |_| {
        let cost = ActualCost::default();
        sender.send(cost.clone()).unwrap();
        async { Ok(Response::builder().extension(cost).body(String::new()).unwrap()) }
    }));
    let _response = send(&service, get("/")).await;
    assert_eq!(remaining(&rules, "r", "192.0.2.1"), 99);
    receiver.recv().unwrap().set(40);
    assert_eq!(remaining(&rules, "r", "192.0.2.1"), 60);
}

fn form<B>(body: B) -> Request<B> {
    let request = Request::post("/?name=decoy")
        .header("content-type", "application/x-www-form-urlencoded; charset=utf-8");
    request.extension(Peer::None).body(body).unwrap()
}

#[tokio::test]
async fn a_form_that_cannot_be_read_is_no_way_around_a_rule() {
    let service =
        RateLimitLayer::new(rule("key: param:name, limit: 9/m").0).layer(service_fn(echo));
    let mut request = form("name=ann".to_owned());
    assert_eq!(send(&service, request.clone()).await.status(), 400);
    request.extensions_mut().insert(FormFields(vec![("name".into(), "ann".into())]));
    assert_eq!(send(&service, request).await.status(), 200);
}

#[cfg(feature = "axum")]
#[tokio::test]
async fn an_axum_form_is_read_and_left_whole() {
    use axum::body::{Body, to_bytes};
    let length = service_fn(async |request: Request<Body>| {
        Ok(Response::new(
            to_bytes(request.into_body(), usize::MAX).await.unwrap().len().to_string(),
        ))
    });
    let huge = || form(Body::from(format!("x={}&name=ann", "x".repeat(3 << 20))));
    let (rules, _) = rule("key: param:name, limit: 9/m");
    let service = RateLimitLayer::new(rules.clone()).layer(length);
    assert_eq!(send(&service, form(Body::from("name=%41nn"))).await.body(), "10");
    assert_eq!(remaining(&rules, "r", "ann"), 8);
    assert_eq!(send(&service, huge()).await.status(), 400);
    let shadow =
        RateLimitLayer::new(rule("key: param:name, limit: 9/m, mode: shadow").0).layer(length);
    assert_eq!(send(&shadow, huge()).await.body(), "3145739");
}

#[cfg(feature = "axum")]
#[tokio::test]
async fn padding_does_not_hide_a_method_override() {
    use axum::body::Body;
    let handler = service_fn(async |_: Request<Body>| Ok(Response::new(String::new())));
    let service = RateLimitLayer::new(rule("match: DELETE /, limit: 1/h").0).layer(handler);
    for status in [200, 429] {
        let padded = form(Body::from(format!("x={}&_method=DELETE", "x".repeat(3 << 20))));
        assert_eq!(send(&service, padded).await.status(), status);
    }
}

fn through_the_layer(
    layer: RateLimitLayer,
    request: http::Request<String>,
    status: u16,
) -> http::Response<String> {
    let answer =
        move |_| async move { http::Response::builder().status(status).body(String::new()) };
    let service = tower::Layer::layer(&layer, tower::service_fn(answer));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { read(service.oneshot(request).await.unwrap()).await })
}

#[test]
fn the_shared_vectors_pass_through_the_layer() {
    for case in crate::vectors::cases()
        .filter(|case| cfg!(feature = "redis") || case["floodweir"]["redis"].is_null())
    {
        crate::vectors::run_case(&case, |rules, call| {
            let text = |name: &str| call[name].as_str().unwrap_or_default().to_owned();
            let caller = Caller {
                user: text("user"),
                api_key: text("api-key"),
                tenant: text("tenant"),
                attrs: crate::vectors::pairs(&call["attrs"])
                    .into_iter()
                    .map(|(name, value)| (name.clone(), value.into()))
                    .collect(),
                plan: text("plan"),
                roles: serde_json::from_value(call["roles"].clone()).unwrap_or_default(),
                ..Caller::default()
            };
            let mut request = http::Request::builder().method(&*text("method")).uri(text("path"));
            for (name, value) in crate::vectors::headers(call) {
                request = request.header(name, value);
            }
            let request = request
                .extension(Peer::parse(text("peer")))
                .extension(caller)
                .extension(Route(text("route").into()));
            let status = call["status"].as_u64().unwrap_or(200) as u16;
            let response = through_the_layer(
                RateLimitLayer::new(rules.clone()),
                request.body(String::new()).unwrap(),
                status,
            );
            let problem: serde_json::Value =
                serde_json::from_str(response.body()).unwrap_or_default();
            let headers = response
                .headers()
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
            let status = if problem.is_null() { 200 } else { response.status().as_u16() };
            (status, problem["rule"].as_str().map(Into::into), headers.collect())
        });
    }
}

#[test]
fn wrong_basic_passwords_stop_the_right_one_but_no_token() {
    let layer = RateLimitLayer::new(rule("limit: 2/h").0).identify(|parts| {
        let right = parts.headers["authorization"].as_bytes().ends_with(b"right");
        async move { Caller { user: if right { "ann" } else { "" }.into(), ..Caller::default() } }
    });
    let statuses = ["Basic a", "Basic b", "Basic right", "Bearer right"].map(|credentials| {
        let request = http::Request::builder().header("authorization", credentials);
        through_the_layer(layer.clone(), request.body(String::new()).unwrap(), 200).status()
    });
    assert_eq!(statuses, [200, 200, 429, 200]);
}

#[test]
fn a_caller_gains_nothing_by_posing_as_a_preflight() {
    let layer = RateLimitLayer::new(rule("limit: 1/h").0).identify(|parts| {
        let user = if parts.headers.contains_key("x-token") { "ann" } else { "" }.into();
        async move { Caller { user, ..Caller::default() } }
    });
    let statuses = ["x-token", "x-token", "accept", "accept"].map(|header| {
        let request = Request::options("/").header("origin", "a").header(header, "x");
        let request = request.header("access-control-request-method", "GET");
        through_the_layer(layer.clone(), request.body(String::new()).unwrap(), 200).status()
    });
    assert_eq!(statuses, [200, 429, 200, 200]);
}

#[test]
fn wrong_passwords_count_on_an_excluded_path() {
    let layer = RateLimitLayer::new(load("exclude: /**, rules: {r: {limit: 2/h}}").0)
        .identify(|_| async { Caller::default() });
    let statuses = ["Basic a", "Basic b", "Basic c", "Bearer d"].map(|credentials| {
        let request = http::Request::builder().header("authorization", credentials);
        through_the_layer(layer.clone(), request.body(String::new()).unwrap(), 200).status()
    });
    assert_eq!(statuses, [200, 200, 429, 200]);
}

#[tokio::test]
async fn a_status_is_counted_at_once_and_a_cost_when_the_body_ends() {
    let (rules, _) = load(
        "rules: {failures: {key: ip, limit: 9/h, count-status: 401}, tokens: {key: ip, limit: 9/h, cost: 'attr:n'}}",
    );
    let service =
        RateLimitLayer::new(rules.clone()).layer(service_fn(async |_: Request<String>| {
            Response::builder().extension(ActualCost::new(3)).body("hello".to_owned())
        }));
    let left = || ["failures", "tokens"].map(|rule| remaining(&rules, rule, "192.0.2.1"));
    let mut body = service.clone().oneshot(get("/")).await.unwrap().into_body();
    assert_eq!(left(), [9, 8]);
    body.frame().await.unwrap().unwrap();
    assert_eq!(left(), [9, 6], "the last frame ends the ticket");
    drop(service.oneshot(get("/")).await.unwrap());
    assert_eq!(left(), [9, 3], "so does a client that goes away");
}

#[cfg(feature = "axum")]
#[tokio::test]
async fn axum_gives_the_route_and_its_handler_gets_the_caller() {
    use axum::{Extension, Router, routing};
    let (rules, _) = rule("key: user+route, limit: 1/h, when: host=shop.example");
    let layer = RateLimitLayer::new(rules.clone())
        .identify(|_| async { Caller { user: "ann".into(), ..Caller::default() } });
    let name = routing::get(async |caller: Option<Extension<Caller>>| {
        caller.map(|caller| caller.0.user).unwrap_or_default()
    });
    let orders = Router::new().route("/{id}", name.clone());
    let app = Router::new().nest("/orders", orders).route("/cart", name).layer(layer);
    for (url, status, text) in [
        ("shop.example/orders/1", 200, "ann"),
        ("shop.example/orders/2", 429, "{"),
        ("shop.example/cart", 200, "ann"),
        ("other.example/cart", 200, ""),
    ] {
        let response = app.clone().oneshot(get(&format!("https://{url}"))).await.unwrap();
        assert_eq!(response.status(), status, "{url}");
        assert!(response.collect().await.unwrap().to_bytes().starts_with(text.as_bytes()), "{url}");
    }
    assert_eq!(remaining(&rules, "r", "user=ann&route=/orders/{id}"), 0);
}

#[tokio::test]
async fn a_form_that_cannot_be_read_earns_no_exemption() {
    for condition in ["unless: 'param:name=decoy'", "when: 'param:name=ann'"] {
        let layer = RateLimitLayer::new(rule(&format!("limit: 1/h, {condition}")).0);
        let service = layer.layer(service_fn(echo));
        for status in [200, 429] {
            assert_eq!(send(&service, form("name=ann".to_owned())).await.status(), status);
        }
    }
}
