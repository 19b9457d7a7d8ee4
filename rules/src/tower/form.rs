//! Reads the form in an axum body, and leaves the body whole for the handler.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use http_body::Frame;

use super::FormFields;

/// As much as axum's own `Form` takes by default.
const MAX_FORM: usize = 2 << 20;

/// `None` if the form is too large to read.
pub(super) async fn read(body: &mut Body, names: &[String]) -> Option<FormFields> {
    let (mut text, mut last) = (Vec::new(), None);
    while text.len() <= MAX_FORM && last.is_none() {
        match poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await {
            Some(Ok(frame)) if frame.is_data() => {
                text.extend_from_slice(&frame.into_data().unwrap_or_default())
            }
            other => last = Some(other),
        }
    }
    let wanted = form_urlencoded::parse(&text)
        .filter(|(name, _)| names.iter().any(|own| own.eq_ignore_ascii_case(name)));
    let fields = (text.len() <= MAX_FORM)
        .then(|| FormFields(wanted.map(|(name, value)| (name.into(), value.into())).collect()));
    let rest = if last.is_none() { std::mem::take(body) } else { Body::empty() };
    let read = [Ok(Frame::data(text.into()))].into_iter().chain(last.flatten()).collect();
    *body = Body::new(Reread { read, rest });
    fields
}

struct Reread {
    read: VecDeque<Result<Frame<Bytes>, axum::Error>>,
    rest: Body,
}

impl HttpBody for Reread {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        match self.read.pop_front() {
            Some(frame) => Poll::Ready(Some(frame)),
            None => Pin::new(&mut self.rest).poll_frame(context),
        }
    }
}
