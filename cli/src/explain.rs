//! `floodweir explain`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use floodweir_rules::{Clock, Config, Identity, Peer, Request};

use crate::{check, output};

#[derive(clap::Args)]
pub struct Args {
    /// The rules file
    #[arg(long, value_name = "FILE")]
    rules: PathBuf,
    /// The request, such as `POST /login?next=/`; the method is GET if left out
    #[arg(required = true, num_args = 1..=2, value_name = "[METHOD] TARGET")]
    request: Vec<String>,
    /// The socket's peer: an address, or `unix`
    #[arg(long, value_name = "ADDRESS", default_value = "192.0.2.1", value_parser = peer)]
    peer: Peer,
    /// A header; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE", value_parser = |text: &str| pair(text, ':'))]
    header: Vec<(String, String)>,
    /// A form field; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = |text: &str| pair(text, '='))]
    form: Vec<(String, String)>,
    /// The user, as the application verified it
    #[arg(long)]
    user: Option<String>,
    /// The API key, as the application verified it
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// The tenant
    #[arg(long)]
    tenant: Option<String>,
    /// The plan
    #[arg(long)]
    plan: Option<String>,
    /// A role of the caller; may be repeated
    #[arg(long)]
    role: Vec<String>,
    /// The template of the request's handler, such as `/orders/{id}`
    #[arg(long, value_name = "TEMPLATE")]
    route: Option<String>,
    /// An attribute from the application; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = |text: &str| pair(text, '='))]
    attr: Vec<(String, String)>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn peer(text: &str) -> Result<Peer, &'static str> {
    match Peer::parse(text) {
        Peer::None => Err("write an IP address, or `unix`"),
        peer => Ok(peer),
    }
}

fn pair(text: &str, separator: char) -> Result<(String, String), String> {
    let (name, value) = text
        .split_once(separator)
        .ok_or_else(|| format!("put `{separator}` between the name and the value"))?;
    Ok((name.trim().into(), value.trim().into()))
}

fn bytes(text: &Option<String>) -> &[u8] {
    text.as_deref().unwrap_or_default().as_bytes()
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let words = args.request.join(" ");
    let (method, target) = match words.trim().split_once(' ') {
        Some((method, target)) if !method.contains('/') => {
            (method.to_ascii_uppercase(), target.trim())
        }
        _ => ("GET".into(), words.trim()),
    };
    if !(target.starts_with('/') || target.contains("://") || target == "*") {
        bail!("`{target}` is not a path or a URL; write the request like `POST /login`");
    }
    let request = Request {
        method: method.as_bytes(),
        target: target.as_bytes(),
        peer: args.peer,
        headers: &args.header,
        form: &args.form,
        route: bytes(&args.route),
        has_password: Request::password_in(&args.header),
        ..Request::default()
    };
    let identity = Identity {
        user: bytes(&args.user),
        api_key: bytes(&args.api_key),
        tenant: bytes(&args.tenant),
        plan: bytes(&args.plan),
        attrs: &args.attr,
        roles: &args.role,
        ..Identity::default()
    };
    let explanation = check::start(Config::from_file(&args.rules)?, Clock::default())?
        .explain(&request, &identity);
    if args.json {
        output::json(&explanation, out)
    } else {
        output::lines(&explanation.to_string(), out)
    }
}
