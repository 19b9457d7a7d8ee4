//! Describes a request of the `http` crate to the rules.

use std::net::SocketAddr;
use std::sync::Once;

use http::request::Parts;
use http::{Extensions, HeaderMap, Method, Uri};

use super::{Caller, Route};
use crate::state::RuleSet;
use crate::{Peer, Request};

/// A request's head, whether or not it has been taken apart.
#[derive(Clone, Copy)]
pub(super) struct Head<'a>(pub &'a Method, pub &'a Uri, pub &'a HeaderMap, pub &'a Extensions);

impl<'a> Head<'a> {
    pub fn of(parts: &'a Parts) -> Self {
        Self(&parts.method, &parts.uri, &parts.headers, &parts.extensions)
    }

    #[inline]
    pub fn request(self, set: &RuleSet) -> Request<'a> {
        let Self(method, uri, headers, extensions) = self;
        let target = uri.path_and_query().map_or("/", |target| target.as_str()).as_bytes();
        Request {
            method: method.as_str().as_bytes(),
            target,
            peer: peer(extensions),
            headers,
            has_password: Request::password_in(headers),
            authority: uri.authority().map_or(&[], |authority| authority.as_str().as_bytes()),
            route: if set.router.missing_routes.is_some() { self.route().as_bytes() } else { &[] },
            ..Request::default()
        }
    }

    fn route(self) -> &'a str {
        let Self(.., extensions) = self;
        let route = extensions.get().map(|Route(template)| &**template);
        // tonic has one path for each method. Elsewhere a client could pose as gRPC, and get a route for each path.
        #[cfg(feature = "tonic")]
        let route = route.or_else(|| {
            super::tonic::peer(extensions)
                .and(super::grpc::content_type(self.2))
                .map(|_| self.1.path())
        });
        #[cfg(feature = "axum")]
        let route = route.or_else(|| extensions.get().map(axum::extract::MatchedPath::as_str));
        route.unwrap_or_default()
    }

    #[inline]
    pub fn caller(self) -> Option<&'a Caller> {
        self.3.get()
    }
}

#[inline]
fn peer(extensions: &Extensions) -> Peer {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::ConnectInfo::<SocketAddr>(socket)) = extensions.get() {
        return (*socket).into();
    }
    #[cfg(feature = "tonic")]
    if let Some(peer) = super::tonic::peer(extensions) {
        return peer;
    }
    extensions.get::<SocketAddr>().map(|&socket| socket.into()).or_else(|| extensions.get().copied()).unwrap_or_else(|| {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            log::warn!(target: "floodweir", "requests have no peer address, so they share one key; serve with axum's ConnectInfo, or turn on the `tonic` feature");
        });
        Peer::None
    })
}
