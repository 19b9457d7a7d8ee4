//! Opening a connection to one server, with the credentials of the moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::select_ok;
use tokio::net::{TcpStream, ToSocketAddrs, lookup_host};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, Login};
use super::failure::{Failure, within};
use super::tls::{MAY_BE_PLAIN, MAY_WANT_CERTIFICATE, Tls};
use crate::Options;
use crate::credentials::{Credential, Credentials};
use crate::target::{Address, Topology};

const LEAST_PATIENCE: Duration = Duration::from_millis(1500);
/// A provider may have to fetch a token over the network.
const PROVIDER_PATIENCE: Duration = Duration::from_secs(30);
const MAY_BE_TLS: &str =
    "the server may be down behind a proxy; if it uses TLS, start the URL with rediss";

#[derive(Clone, Copy)]
pub(super) enum Role {
    Redis,
    Sentinel,
}

#[derive(Clone)]
pub(super) struct Connector {
    pub options: Arc<Options>,
    /// How long to wait for a server on behalf of no caller.
    pub patience: Duration,
    /// The settings', and failing those the URL's.
    credentials: Arc<Credentials>,
    tls: Option<Arc<Tls>>,
    db_exists: Arc<AtomicBool>,
    /// Held while the provider runs, so that one that hangs takes one thread.
    provider_turn: Arc<Mutex<()>>,
}

impl Connector {
    /// Fails if the settings can be seen to be wrong without a server.
    pub fn new(options: &Options) -> Result<Self, String> {
        let connector = Self {
            options: options.clone().into(),
            patience: options.timeout.max(LEAST_PATIENCE),
            credentials: options.credentials.clone().or(&options.target.credentials).into(),
            tls: options.target.tls.then(|| Tls::new(options).into()),
            db_exists: Arc::new((options.target.db == 0).into()),
            provider_turn: Arc::default(),
        };
        let credentials = &connector.credentials;
        connector.refuse_unused(credentials)?;
        connector.login(Role::Redis, credentials)?;
        connector.login(Role::Sentinel, credentials)?;
        match (&connector.tls, &options.provider) {
            (Some(tls), None) => drop(tls.prepare(&options.target.seeds[0], credentials)?),
            // A provider may bring what the settings lack.
            (Some(tls), Some(_)) => tls.check_each(credentials)?,
            (None, _) => {}
        }
        Ok(connector)
    }

    /// A copy that shares no lock with a parent process's I/O thread.
    pub fn for_this_process(&self) -> Self {
        Self { provider_turn: Arc::default(), ..self.clone() }
    }

    /// Connects for calls, which may follow the login at once, unless a failed `SELECT` could leave them in database 0.
    pub async fn open_for_calls(&self, server: &Address) -> Result<Connection, Failure> {
        let connection = self.open(server, Role::Redis).await?;
        if !self.db_exists.load(Relaxed) {
            within(self.patience, connection.logged_in()).await?;
            self.db_exists.store(true, Relaxed);
        }
        Ok(connection)
    }

    /// Connects, and sends the login without waiting for its reply.
    pub async fn open(&self, server: &Address, role: Role) -> Result<Connection, Failure> {
        let credentials = self.provided().await.map_err(Failure::Error)?.or(&self.credentials);
        self.refuse_unused(&credentials).map_err(Failure::Error)?;
        let login = self.login(role, &credentials).map_err(Failure::Error)?;
        let handshake = self.tls.as_ref().map(|tls| tls.prepare(server, &credentials));
        let handshake = handshake.transpose().map_err(Failure::Error)?;

        let deadline = Instant::now() + self.patience;
        let unreachable = |error: std::io::Error| Failure::Unreachable(error.to_string());
        let (host, port) = match server {
            Address::Tcp(host, port) => (host.as_str(), *port),
            #[cfg(unix)]
            Address::Unix(path) => {
                let stream = tokio::net::UnixStream::connect(path).await.map_err(unreachable)?;
                return Connection::new(server, stream, login, "is this Redis's socket?").await;
            }
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(unreachable(std::io::ErrorKind::Unsupported.into())),
        };
        let stream = timeout_at(deadline, connect((host, port))).await;
        let stream = stream.map_err(|_| Failure::Silent(self.patience))?.map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        let Some(handshake) = handshake else {
            return Connection::new(server, stream, login, MAY_BE_TLS).await;
        };
        let stream = timeout_at(deadline, handshake.run(stream))
            .await
            .unwrap_or_else(|_| Err(format!("no answer to the TLS handshake: {MAY_BE_PLAIN}")));
        Connection::new(server, stream.map_err(Failure::Error)?, login, MAY_WANT_CERTIFICATE).await
    }

    async fn provided(&self) -> Result<Credentials, String> {
        let Some(provider) = self.options.provider.clone() else {
            return Ok(Credentials::default());
        };
        let call = async {
            let turn = self.provider_turn.clone().lock_owned().await;
            let call = tokio::task::spawn_blocking(move || (provider.call(), turn).0);
            call.await.unwrap_or_else(|_| Err("it panicked".into()))
        };
        tokio::time::timeout(PROVIDER_PATIENCE, call)
            .await
            .unwrap_or_else(|_| Err(format!("it did not return within {PROVIDER_PATIENCE:?}")))
            .map_err(|error| format!("the credentials provider failed: {error}"))
    }

    fn login(&self, role: Role, credentials: &Credentials) -> Result<Login, String> {
        let (username, password, db) = match role {
            Role::Redis => (Credential::Username, Credential::Password, self.options.target.db),
            Role::Sentinel => (Credential::SentinelUsername, Credential::SentinelPassword, 0),
        };
        let load = |credential| credentials.load(credential).map(|it| it.map(|it| it.bytes));
        Ok(Login { username: load(username)?, password: load(password)?, db })
    }

    fn refuse_unused(&self, credentials: &Credentials) -> Result<(), String> {
        let certificates = [Credential::TlsCa, Credential::TlsCert, Credential::TlsKey];
        let is_set = certificates.into_iter().any(|certificate| credentials.has(certificate))
            || self.options.tls_server_name.is_some();
        if is_set && self.tls.is_none() {
            return Err(
                "TLS settings are given, but the Redis URL is not encrypted: start it with rediss"
                    .into(),
            );
        }
        let login = [Credential::SentinelUsername, Credential::SentinelPassword];
        let has_sentinels = matches!(self.options.target.topology, Topology::Sentinel { .. });
        if !has_sentinels && login.into_iter().any(|part| credentials.has(part)) {
            return Err("a login for Sentinel is given, but the Redis URL does not start with redis+sentinel".into());
        }
        Ok(())
    }
}

/// Tries all of a host's addresses at once, as one of them, often the IPv6 one, may never answer.
async fn connect(host: impl ToSocketAddrs) -> std::io::Result<TcpStream> {
    let addresses = lookup_host(host).await?;
    let attempts: Vec<_> = addresses.map(|address| Box::pin(TcpStream::connect(address))).collect();
    if attempts.is_empty() {
        return Err(std::io::Error::other("the host has no address"));
    }
    Ok(select_ok(attempts).await?.0)
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn an_address_that_refuses_or_is_silent_does_not_hide_the_next() {
        let [refusing, silent, open] = [(); 3].map(|()| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            socket
        });
        let addresses = [&refusing, &silent, &open].map(|socket| socket.local_addr().unwrap());
        let _listeners = [silent.listen(1).unwrap(), open.listen(8).unwrap()];
        // A listener whose queue is full answers no more.
        let mut queued = Vec::new();
        while let Ok(Ok(stream)) = timeout(Duration::from_millis(200), connect(addresses[1])).await
        {
            queued.push(stream);
        }
        let stream = timeout(Duration::from_secs(30), connect(&addresses[..])).await.unwrap();
        assert_eq!(stream.unwrap().peer_addr().unwrap(), addresses[2]);
    }
}
