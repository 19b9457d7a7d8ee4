//! The service. A request that is decided at once takes no allocation and no clone of the inner service.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, Response};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::head::Head;
use super::{
    Boxed, Caller, FormFields, Permits, ProblemJson, RateLimitLayer, Refuse, ResponseBody, grpc,
    headers,
};
use crate::key::MAX_VALUE;
use crate::{Fields, Request, State, Ticket, Verdict};

/// A service behind a [`RateLimitLayer`].
#[derive(Clone)]
pub struct RateLimit<S, R = ProblemJson> {
    pub(super) inner: S,
    pub(super) layer: RateLimitLayer<R>,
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
    ) -> (Ticket, Option<Caller>) {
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
            return (ticket, Some(caller));
        }
        (ticket, None)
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

    fn refusal<B>(&self, verdict: &Verdict, request: &Parts) -> Response<ResponseBody<B>>
    where
        R: Refuse<B>,
    {
        let mut response = match grpc::content_type(&request.headers) {
            Some(content_type) => grpc::refusal(verdict, content_type),
            None => self.refuse.refuse(verdict, request),
        };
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
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, Out, S::Error>;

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
                ResponseFuture::passed(&mut self.inner, request, ticket)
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
    ) -> ResponseFuture<S::Future, Out, S::Error>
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
            let (mut parts, mut body) = request.into_parts();
            let (ticket, caller) = layer.decide(ticket, &parts, &mut body).await;
            if let Some(caller) = caller {
                parts.extensions.insert(caller);
            }
            if !ticket.verdict().is_allowed() {
                return Ok(layer.refusal(ticket.verdict(), &parts));
            }
            ResponseFuture::passed(&mut inner, http::Request::from_parts(parts, body), ticket).await
        });
        ResponseFuture { state: Flow::Later { future } }
    }
}

pin_project! {
    /// The response of a [`RateLimit`].
    pub struct ResponseFuture<F, B, E> {
        #[pin]
        state: Flow<F, Result<Response<ResponseBody<B>>, E>>,
    }
}

pin_project! {
    #[project = Projected]
    enum Flow<F, T> {
        Passed { #[pin] future: F, ticket: Ticket, permits: Option<Permits> },
        Later { future: Boxed<T> },
    }
}

impl<F, B, E> ResponseFuture<F, B, E> {
    #[inline]
    fn passed<In>(
        inner: &mut impl Service<http::Request<In>, Future = F>,
        mut request: http::Request<In>,
        mut ticket: Ticket,
    ) -> Self {
        let permits = Permits::share(&mut ticket, &mut request);
        Self { state: Flow::Passed { future: inner.call(request), ticket, permits } }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F, B, E> {
    type Output = Result<Response<ResponseBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().state.project() {
            Projected::Later { future } => future.as_mut().poll(context),
            Projected::Passed { future, ticket, permits } => {
                let mut response = ready!(future.poll(context))?;
                headers::write(ticket.verdict(), response.headers_mut());
                Poll::Ready(Ok(match ticket.is_open() {
                    true => ResponseBody::hold(
                        response,
                        std::mem::replace(ticket, Ticket::closed(Verdict::default())),
                        permits.take(),
                    ),
                    false => response.map(ResponseBody::new),
                }))
            }
        }
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService, R> tonic::server::NamedService for RateLimit<S, R> {
    const NAME: &'static str = S::NAME;
}
