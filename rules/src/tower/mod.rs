//! The rules as a tower layer, for axum, tonic, hyper and the like.
//!
//! ```
//! use floodweir_rules::tower::RateLimitLayer;
//! use floodweir_rules::{Config, Rules};
//!
//! let rules = Rules::new(Config::from_yaml("floodweir: {rules: {all: {limit: 100/m}}}", "rules.yml")?)?;
//! let layer = RateLimitLayer::new(rules);
//! # Ok::<(), floodweir_rules::Error>(())
//! ```

mod body;
mod extensions;
#[cfg(feature = "axum")]
mod form;
mod grpc;
mod head;
mod headers;
mod service;
#[cfg(feature = "tonic")]
mod tonic;
mod upgrade;

use std::pin::Pin;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use tower_layer::Layer;

pub use self::body::ResponseBody;
pub use self::extensions::{ActualCost, Caller, FormFields, Route};
pub use self::service::{RateLimit, ResponseFuture};
pub use self::upgrade::Permits;
use crate::{Rules, Verdict};

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Identify = Arc<dyn Fn(&Parts) -> Boxed<Caller> + Send + Sync>;

/// Applies [`Rules`] to each request.
///
/// It takes the peer from the request's extensions: axum's `ConnectInfo<SocketAddr>` with the `axum` feature, tonic's
/// own with the `tonic` feature, a `SocketAddr` or a [`Peer`](crate::Peer).
/// Without [`identify`](Self::identify) it takes a [`Caller`] from there too.
#[derive(Clone)]
pub struct RateLimitLayer<R = ProblemJson> {
    rules: Rules,
    identify: Option<Identify>,
    refuse: R,
}

impl RateLimitLayer {
    /// A layer that answers refusals with an RFC 9457 body.
    pub fn new(rules: Rules) -> Self {
        Self { rules, identify: None, refuse: ProblemJson }
    }
}

impl<R> RateLimitLayer<R> {
    /// Finds out who is calling, say from a database.
    ///
    /// It runs only for requests that match a rule which needs an identity, and only once the other rules have passed.
    /// It also runs for what looks like a CORS preflight, and for a password on an excluded path.
    /// The handler finds the [`Caller`] in the request's extensions.
    #[must_use]
    pub fn identify<F>(self, identify: impl Fn(&Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Caller> + Send + 'static,
    {
        Self { identify: Some(Arc::new(move |parts| Box::pin(identify(parts)))), ..self }
    }

    /// Replaces the response to a refusal. The layer still sets `Retry-After`, `Cache-Control` and the quota headers.
    /// A gRPC call is always refused in gRPC's own way.
    pub fn on_refusal<F, B>(self, refuse: F) -> RateLimitLayer<F>
    where
        F: Fn(&Verdict, &Parts) -> Response<B>,
    {
        RateLimitLayer { rules: self.rules, identify: self.identify, refuse }
    }
}

impl<S, R: Clone> Layer<S> for RateLimitLayer<R> {
    type Service = RateLimit<S, R>;

    fn layer(&self, inner: S) -> Self::Service {
        RateLimit { inner, layer: self.clone() }
    }
}

/// Makes the response to a refusal, for a service whose bodies are of type `B`.
pub trait Refuse<B> {
    /// The response, less the verdict's headers.
    fn refuse(&self, verdict: &Verdict, request: &Parts) -> Response<ResponseBody<B>>;
}

/// Answers with the verdict's own status and body.
#[derive(Clone, Copy, Debug)]
pub struct ProblemJson;

impl<B> Refuse<B> for ProblemJson {
    fn refuse(&self, verdict: &Verdict, _: &Parts) -> Response<ResponseBody<B>> {
        let mut response = Response::new(ResponseBody::from_text(verdict.body()));
        *response.status_mut() =
            StatusCode::from_u16(verdict.status()).expect("a verdict's status is valid");
        response.headers_mut().insert(
            http::header::CONTENT_TYPE,
            HeaderValue::from_static(crate::verdict::PROBLEM_JSON),
        );
        response
    }
}

impl<B, F: Fn(&Verdict, &Parts) -> Response<B>> Refuse<B> for F {
    fn refuse(&self, verdict: &Verdict, request: &Parts) -> Response<ResponseBody<B>> {
        self(verdict, request).map(ResponseBody::new)
    }
}
