//! Permits for a connection that goes on after its response, such as a WebSocket.

use std::sync::{Arc, Once};

use http::header::UPGRADE;
use http::{Method, Request, StatusCode};

use crate::Ticket;
use crate::decide::DetachedPermits;

/// The permits of a request that asks for an upgrade, or is a `CONNECT`. The handler finds them in its extensions.
///
/// They return when the response is complete and every clone is dropped. The layer cannot see a session end, so move
/// this into the task that serves it. A request that holds no permits has none.
#[derive(Clone)]
pub struct Permits(Arc<DetachedPermits>);

impl Permits {
    /// Shares the ticket's permits with the handler, if the request may become a session.
    #[inline]
    pub(super) fn share<B>(ticket: &mut Ticket, request: &mut Request<B>) -> Option<Self> {
        let may_upgrade =
            || request.headers().contains_key(UPGRADE) || request.method() == Method::CONNECT;
        if !ticket.holds_permits() || !may_upgrade() {
            return None;
        }
        let permits = Self(Arc::new(ticket.detach_permits()?));
        request.extensions_mut().insert(permits.clone());
        Some(permits)
    }

    pub(super) fn warn_unless_kept(&self, status: StatusCode) {
        static WARNED: Once = Once::new();
        if status == StatusCode::SWITCHING_PROTOCOLS && Arc::strong_count(&self.0) == 1 {
            WARNED.call_once(|| {
                log::warn!(target: "floodweir", "a `concurrent` limit does not count an upgraded connection, as its handler dropped the request's `Permits`; move that extension into the session's task");
            });
        }
    }
}

impl std::fmt::Debug for Permits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Permits").finish_non_exhaustive()
    }
}
