//! The settings of a connection, with one spelling for every language and file.

use std::fmt;
use std::time::Duration;

use floodweir::{Error, parse_duration};
use rustls::pki_types::ServerName;

use crate::credentials::{Credentials, CredentialsProvider};
use crate::invalid;
use crate::target::Target;

/// How to reach Redis, and how long to wait for it. Its `Debug` form holds no secret.
#[derive(Clone, PartialEq)]
pub struct Options {
    pub(crate) target: Target,
    pub(crate) timeout: Duration,
    pub(crate) startup_wait: Duration,
    pub(crate) max_in_flight: u64,
    pub(crate) prefix: String,
    pub(crate) application: String,
    pub(crate) local_share: Option<f64>,
    pub(crate) lease: bool,
    pub(crate) key_secret: String,
    pub(crate) credentials: Credentials,
    pub(crate) provider: Option<CredentialsProvider>,
    pub(crate) tls_server_name: Option<ServerName<'static>>,
}

impl Options {
    /// Every name that [`set`](Self::set) takes.
    pub const NAMES: &[&str] = &[
        "timeout",
        "startup-wait",
        "max-in-flight",
        "prefix",
        "application",
        "local-share",
        "lease",
        "username",
        "username-file",
        "password",
        "password-file",
        "sentinel-username",
        "sentinel-username-file",
        "sentinel-password",
        "sentinel-password-file",
        "key-secret",
        "tls-ca",
        "tls-ca-file",
        "tls-cert",
        "tls-cert-file",
        "tls-key",
        "tls-key-file",
        "tls-server-name",
    ];

    /// The defaults, for a URL such as `redis://host:6379/0`, `rediss://user:password@host`, `unix:///path`,
    /// `redis+cluster://host:port,host:port` or `redis+sentinel://host:port,host:port/master`.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self {
            target: Target::parse(url)?,
            // So that a frozen Redis holds no caller for more than 250 ms.
            timeout: Duration::from_millis(240),
            startup_wait: Duration::from_secs(1),
            max_in_flight: 10_000,
            prefix: "floodweir".into(),
            application: "default".into(),
            local_share: None,
            lease: true,
            key_secret: String::new(),
            credentials: Credentials::default(),
            provider: None,
            tls_server_name: None,
        })
    }

    /// Changes one of [`NAMES`](Self::NAMES). An empty credential, file name or server name leaves the setting as it is.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        match name {
            "timeout" => self.timeout = duration(name, value, Duration::from_millis(1))?,
            "startup-wait" => self.startup_wait = duration(name, value, Duration::ZERO)?,
            "max-in-flight" => {
                let calls = value.trim().parse().ok().filter(|calls| *calls > 0);
                self.max_in_flight = calls.ok_or_else(|| {
                    invalid(format!("max-in-flight must be a whole number above 0, not {value:?}"))
                })?;
            }
            "prefix" => self.prefix = key_part(name, value)?,
            "application" => self.application = key_part(name, value)?,
            "local-share" => self.local_share = Some(Self::parse_share(value)?),
            "lease" => {
                self.lease = match &*value.trim().to_ascii_lowercase() {
                    "on" | "true" => true,
                    "off" | "false" => false,
                    _ => return Err(invalid(format!("lease must be on or off, not {value:?}"))),
                }
            }
            "key-secret" => self.key_secret = value.into(),
            "tls-server-name" if value.is_empty() => {}
            "tls-server-name" => {
                let host = ServerName::try_from(value.trim().to_owned());
                self.tls_server_name = Some(host.map_err(|_| {
                    invalid(format!("{name} must be a host name with no port, not {value:?}"))
                })?);
            }
            _ if Self::NAMES.contains(&name) => self.credentials.set(name, value)?,
            _ => {
                let names = Self::NAMES.join(", ");
                return Err(invalid(format!(
                    "{name:?} is not a Redis setting: use one of {names}"
                )));
            }
        }
        Ok(())
    }

    /// As [`set`](Self::set), for chaining.
    pub fn with(mut self, name: &str, value: &str) -> Result<Self, Error> {
        self.set(name, value)?;
        Ok(self)
    }

    /// Asks this callback for the credentials of each new connection.
    #[must_use]
    pub fn credentials(mut self, provider: CredentialsProvider) -> Self {
        self.provider = Some(provider);
        self
    }

    /// The URL without credentials, for logs and endpoints.
    pub fn address(&self) -> String {
        self.target.to_string()
    }

    /// Whether both reach the same keys on the same servers.
    #[doc(hidden)]
    pub fn has_same_keys(&self, other: &Self) -> bool {
        (self.address(), &self.prefix, &self.application, &self.key_secret)
            == (other.address(), &other.prefix, &other.application, &other.key_secret)
    }

    /// Reads a `local-share`: `0.25`, `25%` or `1/4`.
    pub fn parse_share(text: &str) -> Result<f64, Error> {
        let number = |text: &str| text.trim().parse::<f64>().unwrap_or(f64::NAN);
        let share = match (text.trim().strip_suffix('%'), text.split_once('/')) {
            (Some(percent), _) => number(percent) / 100.0,
            (_, Some((part, whole))) => number(part) / number(whole),
            _ => number(text),
        };
        check_share(share, text)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("address", &self.address())
            .field("timeout", &self.timeout)
            .field("max_in_flight", &self.max_in_flight)
            .field("prefix", &self.prefix)
            .field("application", &self.application)
            .field("local_share", &self.local_share)
            .finish_non_exhaustive()
    }
}

pub(crate) fn check_share(share: f64, written: impl fmt::Debug) -> Result<f64, Error> {
    if share > 0.0 && share <= 1.0 {
        return Ok(share);
    }
    Err(invalid(format!(
        "local-share must be above 0 and at most 1, such as 0.25, 25% or 1/4, not {written:?}"
    )))
}

fn duration(name: &str, value: &str, least: Duration) -> Result<Duration, Error> {
    match parse_duration(value) {
        Ok(duration) if (least..=Duration::from_secs(60)).contains(&duration) => Ok(duration),
        _ => Err(invalid(format!(
            "{name} must be a duration with a unit, from {}ms to 60s, not {value:?}",
            least.as_millis()
        ))),
    }
}

/// A brace would become every key's Cluster hash tag.
fn key_part(name: &str, value: &str) -> Result<String, Error> {
    let value = value.trim();
    if (1..=128).contains(&value.len()) && !value.contains(['{', '}']) {
        return Ok(value.into());
    }
    Err(invalid(format!("{name} must be 1 to 128 bytes with no braces, not {value:?}")))
}
