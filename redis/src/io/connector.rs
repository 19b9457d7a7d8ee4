//! Opening a connection to one server, with the fleet's credentials and certificates.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use floodweir::Error;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo,
    RedisConnectionInfo, RedisResult, TlsCertificates,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::target::{Address, Login};
use crate::{Options, invalid};

pub(super) struct Connector {
    pub options: Options,
    /// How long to wait for a server on behalf of no caller.
    pub patience: Duration,
}

impl Connector {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let connector = Self {
            options: options.clone(),
            patience: options.timeout.max(Duration::from_millis(1500)),
        };
        if options.target.tls {
            // rustls panics when the program has linked two providers and chosen none. A choice made before stays.
            #[allow(
                deprecated,
                reason = "ring has no post-quantum key exchange, but builds with no more than a C compiler"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        connector.client(&options.target.seeds[0], &options.target.login, 0)?;
        Ok(connector)
    }

    pub async fn open(
        &self,
        address: &Address,
        login: &Login,
        db: i64,
    ) -> Result<MultiplexedConnection, String> {
        let client = self.client(address, login, db).map_err(|error| self.blame(address, error))?;
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_pipeline_buffer_size(4096);
        self.patiently(address, client.get_multiplexed_async_connection_with_config(&config)).await
    }

    /// Waits for a server, and turns its failure into an outage's cause.
    pub async fn patiently<T>(
        &self,
        address: &Address,
        work: impl Future<Output = RedisResult<T>>,
    ) -> Result<T, String> {
        match tokio::time::timeout(self.patience, work).await {
            Ok(result) => result.map_err(|error| self.blame(address, error)),
            Err(_) => {
                Err(self.blame(address, format_args!("no answer within {:?}", self.patience)))
            }
        }
    }

    pub fn blame(&self, address: &Address, error: impl Display) -> String {
        let error = self.options.without_secrets(error.to_string());
        let error: String =
            error.chars().map(|c| if c.is_control() { ' ' } else { c }).take(300).collect();
        let hint = if error.contains("Error compiling script") {
            " (Redis 7 or later is needed)"
        } else {
            ""
        };
        format!("{address}: {error}{hint}")
    }

    fn client(&self, address: &Address, login: &Login, db: i64) -> Result<Client, Error> {
        let mut settings = RedisConnectionInfo::default().set_db(db).set_skip_set_lib_name();
        if let Some(username) = &login.username {
            // With no password the client would not log in at all, and be the default user.
            settings = settings.set_username(username).set_password("");
        }
        if let Some(password) = &login.password {
            settings = settings.set_password(password);
        }
        let address = match address.clone() {
            Address::Tcp(host, port) if self.options.target.tls => {
                ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
            }
            Address::Tcp(host, port) => ConnectionAddr::Tcp(host, port),
            Address::Unix(path) => ConnectionAddr::Unix(path),
        };
        let certificates = self.certificates()?;
        let client = address.into_connection_info().and_then(|info| {
            let info = info
                .set_redis_settings(settings)
                .set_tcp_settings(TcpSettings::default().set_nodelay(true));
            match certificates {
                Some(certificates) => Client::build_with_tls(info, certificates),
                None => Client::open(info),
            }
        });
        client.map_err(|error| invalid(format!("the Redis TLS files cannot be used: {error}")))
    }

    /// Read for each connection, so that renewed certificates need no restart.
    fn certificates(&self) -> Result<Option<TlsCertificates>, Error> {
        let options = &self.options;
        let root_cert = read_certificates("tls-ca-file", &options.tls_ca_file)?;
        let cert = read_certificates("tls-cert-file", &options.tls_cert_file)?;
        let client_tls = match (cert, read("tls-key-file", &options.tls_key_file)?) {
            (Some(client_cert), Some(client_key)) => {
                Some(ClientTlsConfig { client_cert, client_key })
            }
            (None, None) => None,
            _ => return Err(invalid("set both tls-cert-file and tls-key-file, or neither")),
        };
        if root_cert.is_none() && client_tls.is_none() {
            return Ok(None);
        }
        if !options.target.tls {
            return Err(invalid(
                "TLS files are set, but the Redis URL is not encrypted: start it with rediss",
            ));
        }
        Ok(Some(TlsCertificates { client_tls, root_cert }))
    }
}

fn read(setting: &str, path: &Option<PathBuf>) -> Result<Option<Vec<u8>>, Error> {
    let Some(path) = path else {
        return Ok(None);
    };
    let pem = std::fs::read(path)
        .map_err(|error| invalid(format!("cannot read {setting} {path:?}: {error}")))?;
    Ok(Some(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem).into()))
}

fn read_certificates(setting: &str, path: &Option<PathBuf>) -> Result<Option<Vec<u8>>, Error> {
    match read(setting, path)? {
        Some(pem) if CertificateDer::from_pem_slice(&pem).is_err() => Err(invalid(format!(
            "{setting} holds no PEM certificate (\"-----BEGIN CERTIFICATE-----\")"
        ))),
        pem => Ok(pem),
    }
}
