//! gRPC, whose outcome is in `grpc-status` and whose HTTP status is always 200.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response};

use crate::Verdict;

const STATUS: &str = "grpc-status";
const INVALID_ARGUMENT: u8 = 3;
const RESOURCE_EXHAUSTED: u8 = 8;
const UNAVAILABLE: u8 = 14;

/// The HTTP status of each code, as `google.rpc.Code` gives it.
const HTTP_STATUSES: [u16; 17] =
    [200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401];

/// The content type, if it is gRPC's or gRPC-Web's.
#[inline]
pub(super) fn content_type(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.get(CONTENT_TYPE).filter(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

/// The `grpc-status` of headers or trailers, as an HTTP status.
pub(super) fn status(headers: &HeaderMap) -> Option<u16> {
    let code: usize = headers.get(STATUS)?.to_str().ok()?.parse().ok()?;
    Some(HTTP_STATUSES.get(code).copied().unwrap_or(500))
}

/// A refusal in gRPC's "trailers-only" form.
pub(super) fn refusal<B: Default>(verdict: &Verdict, content_type: &HeaderValue) -> Response<B> {
    let code = match verdict.status() {
        429 => RESOURCE_EXHAUSTED,
        503 => UNAVAILABLE,
        _ => INVALID_ARGUMENT,
    };
    let rule = verdict.rule().map(|rule| format!(" {rule}")).unwrap_or_default();
    let message = format!("refused by the rate limit{rule}: {}", verdict.reason().as_str());
    let text = |text: &str| {
        HeaderValue::from_str(text).expect("a rule's name and base64 are visible ASCII")
    };

    let mut response = Response::new(B::default());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type.clone());
    headers.insert(STATUS, u16::from(code).into());
    headers.insert("grpc-message", text(&message));
    // A client's own retry policy follows this. A negative one forbids a retry, and clients read 32 bits.
    let millis =
        |wait: Duration| wait.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX);
    headers.insert("grpc-retry-pushback-ms", verdict.retry_after().map_or(-1, millis).into());
    if let Some(wait) = verdict.retry_after() {
        let details = STANDARD_NO_PAD.encode(status_details(code, &message, wait));
        headers.insert("grpc-status-details-bin", text(&details));
    }
    response
}

/// A `google.rpc.Status` with a `google.rpc.RetryInfo`, as protobuf.
fn status_details(code: u8, message: &str, wait: Duration) -> Vec<u8> {
    let delay = [number(1, wait.as_secs()), number(2, wait.subsec_nanos().into())].concat();
    let any = [bytes(1, b"type.googleapis.com/google.rpc.RetryInfo"), bytes(2, &bytes(1, &delay))]
        .concat();
    [number(1, code.into()), bytes(2, message.as_bytes()), bytes(3, &any)].concat()
}

fn number(field: u8, mut value: u64) -> Vec<u8> {
    let mut encoded = vec![field << 3];
    while value >= 0x80 {
        encoded.push(value as u8 | 0x80);
        value >>= 7;
    }
    encoded.push(value as u8);
    encoded
}

fn bytes(field: u8, value: &[u8]) -> Vec<u8> {
    const LENGTH_DELIMITED: u8 = 2;
    let mut encoded = number(field, value.len() as u64);
    encoded[0] |= LENGTH_DELIMITED;
    encoded.extend(value);
    encoded
}
