//! TLS: which certificates a connection trusts and shows, and what a failed handshake means.
//!
//! Cluster and Sentinel announce nodes by address, while certificates usually carry the host name that the user put in
//! the URL. So a certificate passes if it is valid for the node as announced, or for a name that the user gave.

use std::io;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::Options;
use crate::credentials::{Credential, Credentials, Loaded};
use crate::target::Address;

pub(super) const MAY_BE_PLAIN: &str =
    "the server may not use TLS on this port, or may be down behind a proxy";

pub(super) struct Tls {
    /// `tls-server-name`, and then the URL's hosts.
    given_names: Vec<ServerName<'static>>,
    has_server_name: bool,
    system_roots: Arc<RootCertStore>,
    crypto: Arc<CryptoProvider>,
}

impl Tls {
    pub fn new(options: &Options) -> Self {
        // A choice that the program has made before stays.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with no more than a C compiler"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut system_roots = RootCertStore::empty();
        if !options.credentials.has(Credential::TlsCa) {
            system_roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let hosts = options.target.seeds.iter().filter_map(name_of);
        Self {
            given_names: options.tls_server_name.iter().cloned().chain(hosts).collect(),
            has_server_name: options.tls_server_name.is_some(),
            system_roots: system_roots.into(),
            crypto: CryptoProvider::get_default().expect("one is installed").clone(),
        }
    }

    /// Reads the certificates anew, so that renewed ones need no restart.
    pub fn prepare(
        &self,
        server: &Address,
        credentials: &Credentials,
    ) -> Result<Handshake, String> {
        let mut names: Vec<ServerName<'static>> = Vec::new();
        for name in name_of(server).iter().chain(&self.given_names) {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        let is_host = |name: &&ServerName<'_>| matches!(name, ServerName::DnsName(_));
        let server_name = self.given_names.first().filter(|_| self.has_server_name);
        let indicated = server_name.or(names.iter().find(is_host)).or(names.first());
        let indicated = indicated.ok_or("TLS needs a valid host name or address")?.clone();

        let verifier = WebPkiServerVerifier::builder_with_provider(
            self.roots(credentials)?,
            self.crypto.clone(),
        )
        .build();
        let verifier = verifier.map_err(|_| "this system trusts no authority: set tls-ca-file")?;
        let config = ClientConfig::builder_with_provider(self.crypto.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyName { verifier, names: names.clone() }));
        let own = (credentials.load(Credential::TlsCert)?, credentials.load(Credential::TlsKey)?);
        let config = match own {
            (None, None) => config.with_no_client_auth(),
            (Some(cert), Some(key)) => config
                .with_client_auth_cert(certificates(&cert)?, private_key(&key)?)
                .map_err(|error| match error {
                    Error::InconsistentKeys(_) => {
                        format!("{} is not the key of {}", key.setting, cert.setting)
                    }
                    _ => format!("{} or {} cannot be used: {error}", cert.setting, key.setting),
                })?,
            _ => return Err("set both tls-cert-file and tls-key-file, or neither".into()),
        };
        Ok(Handshake { config: config.into(), indicated, names })
    }

    /// Checks the certificates and the key that are given, and not whether they are enough.
    pub fn check_each(&self, credentials: &Credentials) -> Result<(), String> {
        self.roots(credentials)?;
        credentials.load(Credential::TlsCert)?.as_ref().map(certificates).transpose()?;
        credentials.load(Credential::TlsKey)?.as_ref().map(private_key).transpose()?;
        Ok(())
    }

    fn roots(&self, credentials: &Credentials) -> Result<Arc<RootCertStore>, String> {
        let Some(pem) = credentials.load(Credential::TlsCa)? else {
            return Ok(self.system_roots.clone());
        };
        let mut roots = RootCertStore::empty();
        for root in certificates(&pem)? {
            roots.add(root).map_err(|error| format!("{} cannot be used: {error}", pem.setting))?;
        }
        Ok(roots.into())
    }
}

fn name_of(server: &Address) -> Option<ServerName<'static>> {
    match server {
        Address::Tcp(host, _) => host.clone().try_into().ok(),
        Address::Unix(_) => None,
    }
}

fn certificates(pem: &Loaded) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem.bytes).collect();
    chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
        format!("{} holds no PEM certificate (\"-----BEGIN CERTIFICATE-----\")", pem.setting)
    })
}

fn private_key(pem: &Loaded) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(&pem.bytes)
        .map_err(|_| format!("{} holds no PEM private key, or an encrypted one", pem.setting))
}

pub(super) struct Handshake {
    config: Arc<ClientConfig>,
    /// The name that the server is told, by which a gateway may route.
    indicated: ServerName<'static>,
    names: Vec<ServerName<'static>>,
}

impl Handshake {
    pub async fn run(self, stream: TcpStream) -> Result<TlsStream<TcpStream>, String> {
        let connector = TlsConnector::from(self.config.clone());
        connector
            .connect(self.indicated.clone(), stream)
            .await
            .map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &io::Error) -> String {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Error::InvalidCertificate(fault)) => {
                format!("the server's certificate {}", self.explain_certificate(fault))
            }
            Some(Error::InvalidMessage(_)) | None => {
                format!("the TLS handshake failed ({error}): {MAY_BE_PLAIN}")
            }
            Some(_) => format!("the TLS handshake failed ({error}): {MAY_WANT_CERTIFICATE}"),
        }
    }

    fn explain_certificate(&self, fault: &CertificateError) -> String {
        match fault {
            CertificateError::NotValidForNameContext { presented, .. } if presented.is_empty() => {
                "names no host: it needs a subject alternative name".into()
            }
            CertificateError::NotValidForNameContext { presented, .. } => {
                // Each is given as `DnsName("host")` or `IpAddress(address)`.
                let bare = |name: &String| {
                    name.split(['(', ')']).nth(1).unwrap_or(name).trim_matches('"').to_owned()
                };
                let presented: Vec<_> = presented.iter().take(3).map(bare).collect();
                let wanted: Vec<_> = self.names.iter().map(ServerName::to_str).collect();
                format!(
                    "is for {}, not for {}: put its name in the URL or in tls-server-name",
                    presented.join(" and "),
                    wanted.join(" or ")
                )
            }
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                "is not signed by a trusted authority: put its authority in tls-ca-file".into()
            }
            CertificateError::ExpiredContext { .. } => {
                "has expired, or this machine's clock is ahead".into()
            }
            CertificateError::NotValidYetContext { .. } => {
                "is not valid yet, or this machine's clock is behind".into()
            }
            CertificateError::Other(other) if other.to_string().contains("CaUsedAsEndEntity") => {
                "is an authority's own (CA:TRUE): give the server one that the authority has signed"
                    .into()
            }
            _ => format!("cannot be used: {fault}"),
        }
    }
}

/// Under TLS 1.3 a server refuses a client's certificate only after the client has finished the handshake.
pub(super) const MAY_WANT_CERTIFICATE: &str =
    "the server may want a client certificate that it trusts, in tls-cert-file and tls-key-file";

/// The usual verifier, tried with each of several names.
#[derive(Debug)]
struct AnyName {
    verifier: Arc<WebPkiServerVerifier>,
    names: Vec<ServerName<'static>>,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        indicated: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify =
            |name| self.verifier.verify_server_cert(certificate, intermediates, name, ocsp, now);
        let others = self.names.iter().filter(|name| *name != indicated);
        verify(indicated).or_else(|error| others.map(verify).find_map(Result::ok).ok_or(error))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}
