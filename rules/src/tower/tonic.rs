//! What tonic's server tells about a connection.

use http::Extensions;
use tonic::transport::server::TcpConnectInfo;

use crate::Peer;

pub(super) fn peer(extensions: &Extensions) -> Option<Peer> {
    // tonic adds this under its own TLS too.
    if let Some(tcp) = extensions.get::<TcpConnectInfo>() {
        return tcp.remote_addr().map(Peer::from);
    }
    #[cfg(unix)]
    if extensions.get::<tonic::transport::server::UdsConnectInfo>().is_some() {
        return Some(Peer::Unix);
    }
    None
}
