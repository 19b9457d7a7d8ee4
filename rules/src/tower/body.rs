//! The response's body, which keeps an open ticket until the response is complete or the client has gone.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::Response;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::{ActualCost, Permits, grpc};
use crate::Ticket;

/// The status that keeps every charge.
const UNKNOWN: u16 = 0;

pin_project! {
    /// The body of a [`RateLimit`](super::RateLimit)'s response: the inner service's, or that of a refusal.
    pub struct ResponseBody<B> {
        // If there is none, the body is `text`.
        #[pin]
        inner: Option<B>,
        text: Option<Box<str>>,
        open: Option<Box<OpenTicket>>,
    }
}

/// Ends its ticket when it is dropped.
struct OpenTicket {
    ticket: Option<Ticket>,
    /// `None` while a gRPC call has yet to send its trailers.
    status: Option<u16>,
    cost: Option<ActualCost>,
    _permits: Option<Permits>,
}

impl Drop for OpenTicket {
    fn drop(&mut self) {
        let status = self.status.unwrap_or(UNKNOWN);
        match (self.ticket.take(), self.cost.take()) {
            (Some(mut ticket), Some(cost)) => {
                // A clone of the cost may live on, and the permits must not wait for it.
                ticket.release();
                cost.attach(ticket, status);
            }
            (Some(ticket), None) => ticket.end(status, None),
            (None, _) => {}
        }
    }
}

impl<B> ResponseBody<B> {
    /// Passes a body on as it is.
    #[inline]
    pub fn new(inner: B) -> Self {
        Self { inner: Some(inner), text: None, open: None }
    }

    pub(super) fn from_text(text: String) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    /// Gives an open ticket to the response.
    pub(super) fn hold(
        mut response: Response<B>,
        mut ticket: Ticket,
        permits: Option<Permits>,
    ) -> Response<Self> {
        permits.iter().for_each(|permits| permits.warn_unless_kept(response.status()));
        let status = match response.status().as_u16() {
            200 if grpc::content_type(response.headers()).is_some() => {
                grpc::status(response.headers())
            }
            status => Some(status),
        };
        status.into_iter().for_each(|status| ticket.note_status(status));
        let cost = response.extensions_mut().remove();
        let open =
            Some(Box::new(OpenTicket { ticket: Some(ticket), status, cost, _permits: permits }));
        response.map(|inner| Self { open, ..Self::new(inner) })
    }
}

/// An empty body.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { inner: None, text: None, open: None }
    }
}

impl<B> std::fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ResponseBody").field("open", &self.open.is_some()).finish_non_exhaustive()
    }
}

impl<B: Body<Data: From<String>>> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let Some(mut inner) = this.inner.as_pin_mut() else {
            return Poll::Ready(
                this.text.take().map(|text| Ok(Frame::data(text.into_string().into()))),
            );
        };
        let frame = ready!(inner.as_mut().poll_frame(context));
        if let Some(open) = this.open {
            let sent = frame.as_ref().and_then(|frame| frame.as_ref().ok());
            open.status = open.status.or_else(|| grpc::status(sent?.trailers_ref()?));
            // Before the last frame goes out, so that the client's next request finds the ticket ended.
            if !sent.is_some_and(Frame::is_data) || inner.is_end_stream() {
                *this.open = None;
            }
        }
        Poll::Ready(frame)
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().map_or(self.text.is_none(), B::is_end_stream)
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        let text = || SizeHint::with_exact(self.text.as_ref().map_or(0, |text| text.len() as u64));
        self.inner.as_ref().map_or_else(text, B::size_hint)
    }
}
