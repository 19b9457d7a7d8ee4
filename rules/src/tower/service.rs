//! The service. A request that is decided at once takes no allocation and no clone of the inner service.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Once;
use std::task::{Context, Poll, ready};

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Extensions, HeaderMap, Method, Response, Uri};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::{
    ActualCost, Boxed, Caller, FormFields, ProblemJson, RateLimitLayer, Refuse, Route, headers,
};
use crate::key::MAX_VALUE;
use crate::state::RuleSet;
use crate::{Fields, Peer, Request, State, Ticket, Verdict};

/// A service behind a [`RateLimitLayer`].
#[derive(Clone)]
pub struct RateLimit<S, R = ProblemJson> {
    pub(super) inner: S,
    pub(super) layer: RateLimitLayer<R>,
}

/// A request's head, whether or not it has been taken apart.
#[derive(Clone, Copy)]
struct Head<'a>(&'a Method, &'a Uri, &'a HeaderMap, &'a Extensions);

impl<'a> Head<'a> {
    fn of(parts: &'a Parts) -> Self {
        Self(&parts.method, &parts.uri, &parts.headers, &parts.extensions)
    }

    #[inline]
    fn request(self, set: &RuleSet) -> Request<'a> {
        let Self(method, uri, headers, extensions) = self;
        let target = uri.path_and_query().map_or("/", |target| target.as_str()).as_bytes();
        Request {
            method: method.as_str().as_bytes(),
            target,
            peer: peer(extensions),
            headers,
            has_password: Request::password_in(headers),
            authority: uri.authority().map_or(&[], |authority| authority.as_str().as_bytes()),
            route: if set.router.missing_routes.is_some() {
                route(extensions).as_bytes()
            } else {
                &[]
            },
            ..Request::default()
        }
    }

    #[inline]
    fn caller(self) -> Option<&'a Caller> {
        self.3.get()
    }
}

#[inline]
fn peer(extensions: &Extensions) -> Peer {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::ConnectInfo::<SocketAddr>(socket)) = extensions.get() {
        return (*socket).into();
    }
    extensions.get::<SocketAddr>().map(|&socket| socket.into()).or_else(|| extensions.get().copied()).unwrap_or_else(|| {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            log::warn!(target: "floodweir", "requests have no peer address, so they share one key; serve with ConnectInfo");
        });
        Peer::None
    })
}

fn route(extensions: &Extensions) -> &str {
    let route = extensions.get().map(|Route(template)| &**template);
    #[cfg(feature = "axum")]
    let route = route.or_else(|| extensions.get().map(axum::extract::MatchedPath::as_str));
    route.unwrap_or_default()
}

/// Stands for a form that could not be read, which must not be a way around the rules that depend on it.
struct Unread;

impl Fields for Unread {
    fn each<'s>(&'s self, _: &str, visit: &mut dyn FnMut(&'s [u8])) {
        visit(&[b'?'; MAX_VALUE + 1]);
    }
}

fn has_form(headers: &HeaderMap) -> bool {
    const FORM: &[u8] = b"application/x-www-form-urlencoded";
    let is_form =
        |kind: &[u8]| kind.get(..FORM.len()).is_some_and(|kind| kind.eq_ignore_ascii_case(FORM));
    headers.get_all(CONTENT_TYPE).iter().any(|kind| is_form(kind.as_bytes()))
}

impl<R> RateLimitLayer<R> {
    /// Everything that may have to wait: the form, the caller, Redis and the request's turn.
    async fn decide<B: 'static>(
        &self,
        ticket: Option<Ticket>,
        parts: &Parts,
        body: &mut B,
    ) -> Ticket {
        let form = self.form(parts, body).await;
        let request = |parts| {
            let request = Head::of(parts).request(&self.rules.current());
            Request { form: form.as_ref().map_or(&Unread as _, |form| &form.0 as _), ..request }
        };
        let mut ticket = ticket.unwrap_or_else(|| match &self.identify {
            Some(_) => self.rules.begin(&request(parts)),
            None => self.rules.check(
                &request(parts),
                &Head::of(parts).caller().map(Caller::identity).unwrap_or_default(),
            ),
        });
        ticket.ready(tokio::time::sleep).await;
        if let Some(identify) = self.identify.as_ref().filter(|_| ticket.needs_identity()) {
            let caller = identify(parts).await;
            ticket.identify_checked(&request(parts), &caller.identity());
            ticket.ready(tokio::time::sleep).await;
        }
        ticket
    }

    /// `None` if there is a form that matters and cannot be read.
    #[cfg_attr(not(feature = "axum"), expect(unused_variables))]
    async fn form<B: 'static>(&self, parts: &Parts, body: &mut B) -> Option<FormFields> {
        if let Some(form) = parts.extensions.get::<FormFields>() {
            return Some(form.clone());
        }
        let reads = |request: Request| self.rules.reads_form(request.method, request.target);
        if !has_form(&parts.headers) || !reads(Head::of(parts).request(&self.rules.current())) {
            return Some(FormFields::default());
        }
        #[cfg(feature = "axum")]
        if let Some(body) = <dyn std::any::Any>::downcast_mut(body) {
            return super::form::read(body, &self.rules.needs().params).await;
        }
        let message = || {
            "a rule depends on a form that the layer cannot read; turn on `axum`, or supply FormFields".into()
        };
        self.rules.current().runtime.warn(message);
        None
    }

    fn refusal<B>(&self, verdict: &Verdict, request: &Parts) -> Response<B>
    where
        R: Refuse<B>,
    {
        let mut response = self.refuse.refuse(verdict, request);
        headers::write(verdict, response.headers_mut());
        response
    }
}

impl<S, R, In, Out> Service<http::Request<In>> for RateLimit<S, R>
where
    S: Service<http::Request<In>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    R: Refuse<Out> + Clone + Send + Sync + 'static,
    In: Send + 'static,
    Out: Send + 'static,
{
    type Response = Response<Out>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    #[inline]
    fn call(&mut self, request: http::Request<In>) -> Self::Future {
        let head = Head(request.method(), request.uri(), request.headers(), request.extensions());
        let set = self.layer.rules.current();
        if self.layer.identify.is_some()
            || set.router.reads_forms()
                && (has_form(head.2) || head.3.get::<FormFields>().is_some())
        {
            return self.call_later(None, request);
        }
        let mut ticket = set
            .check(&head.request(&set), &head.caller().map(Caller::identity).unwrap_or_default());
        match ticket.state() {
            State::Done if ticket.verdict().is_allowed() => {
                ResponseFuture::passed(self.inner.call(request), ticket)
            }
            State::Done => {
                let response = self.layer.refusal(ticket.verdict(), &request.into_parts().0);
                ResponseFuture {
                    state: Flow::Later { future: Box::pin(std::future::ready(Ok(response))) },
                }
            }
            _ => self.call_later(Some(ticket), request),
        }
    }
}

impl<S, R> RateLimit<S, R> {
    fn call_later<In, Out>(
        &mut self,
        ticket: Option<Ticket>,
        request: http::Request<In>,
    ) -> ResponseFuture<S::Future>
    where
        S: Service<http::Request<In>, Response = Response<Out>> + Clone + Send + 'static,
        S::Future: Send,
        R: Refuse<Out> + Clone + Send + Sync + 'static,
        In: Send + 'static,
    {
        // The service that was found ready goes with the request, and its clone stays.
        let clone = self.clone();
        let Self { mut inner, layer } = std::mem::replace(self, clone);
        let future = Box::pin(async move {
            let (parts, mut body) = request.into_parts();
            let ticket = layer.decide(ticket, &parts, &mut body).await;
            if !ticket.verdict().is_allowed() {
                return Ok(layer.refusal(ticket.verdict(), &parts));
            }
            ResponseFuture::passed(inner.call(http::Request::from_parts(parts, body)), ticket).await
        });
        ResponseFuture { state: Flow::Later { future } }
    }
}

pin_project! {
    /// The response of a [`RateLimit`].
    pub struct ResponseFuture<F: Future> {
        #[pin]
        state: Flow<F>,
    }
}

pin_project! {
    #[project = Projected]
    enum Flow<F: Future> {
        Passed { #[pin] future: F, ticket: Ticket },
        Later { future: Boxed<F::Output> },
    }
}

impl<F: Future> ResponseFuture<F> {
    fn passed(future: F, ticket: Ticket) -> Self {
        Self { state: Flow::Passed { future, ticket } }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        match self.project().state.project() {
            Projected::Later { future } => future.as_mut().poll(context),
            Projected::Passed { future, ticket } => {
                let mut result = ready!(future.poll(context));
                if let Ok(response) = &mut result {
                    headers::write(ticket.verdict(), response.headers_mut());
                    if ticket.is_open() {
                        end(
                            std::mem::replace(ticket, Ticket::closed(Verdict::default())),
                            response,
                        );
                    }
                }
                Poll::Ready(result)
            }
        }
    }
}

fn end<B>(ticket: Ticket, response: &mut Response<B>) {
    let status = response.status().as_u16();
    match response.extensions_mut().remove::<ActualCost>() {
        Some(cost) => cost.attach(ticket, status),
        None => ticket.end(status, None),
    }
}
