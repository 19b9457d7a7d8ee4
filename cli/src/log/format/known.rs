//! The formats and wrappers that need no option.
//!
//! Patterns are in nginx's syntax, with its variables and the few more of [`variable`]. A line may end at `…`, or go on
//! in another way.

use std::collections::BTreeSet;

use super::text::compile;
use super::token::Variable;
use super::{
    Address, Binding, Check, FORWARDED_FOR, Format, JSON_LINES, Role, Shape, Spelling, Unnamed,
    Wrapper, nginx,
};
use crate::log::escape::Escapes;
use crate::log::json::Paths;
use crate::log::pattern::Class;
use crate::log::record::Field;
use crate::log::time::Unit;

const COMMON: &str = r#"$peer $ident $remote_user [$time_local] "$request" …$status $word "$http_referer" "$http_user_agent" $tail"#;
const TRAEFIK: &str = r#"$http_x_forwarded_for - $remote_user [$start_local] "$request" $status $word "$http_referer" "$http_user_agent" $number "$text" "$text" ${millis}ms"#;
const ALB: &str = r#"$word $end $word $peer_and_port $word $three_durations $status $number $number $number "$request" …"$http_user_agent" $word $word $word "$text" "$text" "$text" $number $start $text"#;
const ENVOY: &str = r#"[$start] "$request" $status $word $number $number $millis $number "$http_x_forwarded_for" "$http_user_agent" "$http_x_request_id" "$http_host" "$text"#;
const ISTIO: &str = r#"[$start] "$request" $status $word $word $text "$text" $number $number $millis $number "$http_x_forwarded_for" "$http_user_agent" "$http_x_request_id" "$http_host" "$text" $word $word $word $socket $text"#;
/// Its last unnamed fields are cookies, states, counters and any captured headers.
const HAPROXY: &str =
    r#"$peer_and_port [$start_without_zone] $word $word $timers $status $captures"$request"#;

fn variable(name: &str) -> Variable {
    let usual = Spelling::Usual(Unit::Seconds);
    let (class, role, rank) = match name {
        "word" => (Class::Word, None, 0),
        "number" => (Class::Number, None, 0),
        "blanks" => (Class::Blanks, None, 0),
        "text" => (Class::Text, None, 0),
        "start" => (Class::Word, Some(Role::start(usual)), 0),
        "start_local" => (Class::Date, Some(Role::start(usual)), 0),
        "start_without_zone" => (Class::Word, Some(Role::start(Spelling::Local)), 0),
        "end" => (Class::Word, Some(Role::end(usual)), 1),
        "millis" => (Class::Number, Some(Role::Duration(Unit::Millis)), 0),
        "timers" => (Class::Word, Some(Role::Duration(Unit::Millis)), 0),
        "three_durations" => (Class::Short(2), Some(Role::Duration(Unit::Seconds)), 0),
        "peer" => (Class::Word, Some(Role::Peer(Address::OrHostName)), 0),
        "peer_and_port" => (Class::Word, Some(Role::Peer(Address::WithPort)), 0),
        "socket" => (Class::Word, Some(Role::Peer(Address::Plain)), 0),
        "ident" => (Class::Word, Some(Role::Ident), 0),
        "tail" => (Class::Text, Some(Role::Unnamed(Unnamed::Tail)), 0),
        "captures" => (Class::Text, Some(Role::Unnamed(Unnamed::Captures)), 0),
        "message" => (Class::Text, Some(Role::Message), 0),
        "stream" => (Class::Word, Some(Role::Stream), 0),
        "repeats" => (Class::Number, Some(Role::Repeats), 0),
        _ => return nginx::variable(name),
    };
    Variable { name: format!("${name}"), class, role, rank }
}

fn text(name: &'static str, pattern: &str, escapes: Escapes, check: Check) -> Format {
    let compiled = nginx::tokens(&pattern.replace('…', ""), variable)
        .and_then(|tokens| compile(name, tokens, escapes, &[]));
    let mut format = Format { check, ..compiled.expect("the known patterns are valid") };
    if let (Shape::Text(compiled), Some((required, _))) =
        (&mut format.shape, pattern.split_once('…'))
    {
        compiled.required = required.matches('$').count();
    }
    format
}

/// `required` lists what an object must have, with `|` between alternatives.
fn json(
    name: &'static str,
    required: &[&str],
    fields: Vec<(String, Role)>,
    paths: &mut Paths,
) -> Format {
    let required =
        required.iter().map(|any| any.split('|').map(|path| paths.add(path)).collect()).collect();
    let mut bindings = Vec::new();
    for (any, role) in fields {
        bindings.extend(any.split('|').map(|path| Binding {
            role: role.clone(),
            value: paths.add(path),
            mapping: 0,
        }));
    }
    let check = if name == JSON_LINES { Check::OtherFields } else { Check::None };
    Format { name, shape: Shape::Json(required), bindings, check }
}

/// The formats, the more particular first. `headers` are those to be read.
pub fn formats(headers: &BTreeSet<String>, paths: &mut Paths) -> Vec<Format> {
    let haproxy = |rest| text("haproxy", &format!("{HAPROXY}{rest}"), Escapes::Hash, Check::None);
    let mut formats = vec![
        text("traefik", TRAEFIK, Escapes::None, Check::HasPeer),
        text("combined", COMMON, Escapes::Backslash, Check::CommonLog),
        text("combined", &format!("$word:$number {COMMON}"), Escapes::Backslash, Check::CommonLog),
        text("alb", ALB, Escapes::Backslash, Check::None),
        text("istio", ISTIO, Escapes::None, Check::None),
        text("envoy", ENVOY, Escapes::None, Check::None),
        haproxy("\" …$text"),
        // A line past the length that syslog takes is cut within its request.
        haproxy(""),
    ];
    formats.extend(json_formats(headers, paths));
    formats
}

fn json_formats(headers: &BTreeSet<String>, paths: &mut Paths) -> [Format; 6] {
    let with_headers = |fields: &[(&str, Role)], path_of: &dyn Fn(&str) -> String| {
        let headers = headers.iter().map(|name| (path_of(name), Role::header(name)));
        headers.chain(fields.iter().map(|(path, role)| (path.to_string(), role.clone()))).collect()
    };
    let usual = || Spelling::Usual(Unit::Seconds);
    let caddy = [
        ("ts", Role::end(usual())),
        ("duration", Role::Duration(Unit::Seconds)),
        ("request.remote_ip|request.remote_addr", Role::Peer(Address::Plain)),
        ("request.method", Role::Method),
        ("request.uri", Role::Path),
        ("request.host", Role::header("host")),
        ("status", Role::Status),
        ("user_id", Role::ClaimedUser),
    ];
    let traefik = [
        ("StartUTC|StartLocal", Role::start(usual())),
        ("time", Role::end(usual())),
        ("Duration", Role::Duration(Unit::Nanos)),
        ("ClientAddr", Role::Peer(Address::Plain)),
        // Behind a proxy that Traefik trusts this is the header, and else the peer again.
        ("ClientHost", Role::header(FORWARDED_FOR)),
        ("RequestMethod", Role::Method),
        ("RequestPath", Role::Path),
        ("RequestHost", Role::header("host")),
        ("DownstreamStatus", Role::Status),
        ("ClientUsername", Role::ClaimedUser),
    ];
    // Envoy has no default names. These are those of Istio and of Envoy Gateway.
    let envoy = [
        ("start_time", Role::start(usual())),
        ("duration", Role::Duration(Unit::Millis)),
        ("downstream_remote_address", Role::Peer(Address::Plain)),
        ("method", Role::Method),
        ("path|x-envoy-origin-path", Role::Path),
        ("authority|:authority", Role::header("host")),
        ("request_id", Role::header("x-request-id")),
        ("response_code", Role::Status),
    ];
    let mut nginx: Vec<_> =
        nginx::variables().into_iter().map(|(name, _, role)| (name, role)).collect();
    nginx.extend([
        ("time|timestamp|@timestamp", Role::end(usual())),
        ("method", Role::Method),
        ("path", Role::Path),
        ("host", Role::header("host")),
        ("x_forwarded_for|x-forwarded-for|proxy_add_x_forwarded_for", Role::header(FORWARDED_FOR)),
    ]);
    let lines = [
        ("time", Role::start(usual())),
        ("duration", Role::Duration(Unit::Seconds)),
        ("peer", Role::Peer(Address::Any)),
        ("method", Role::Method),
        ("path", Role::Path),
        ("status", Role::Status),
        ("user", Role::Verified(Field::User)),
        ("api-key|api_key|apiKey", Role::Verified(Field::ApiKey)),
        ("tenant", Role::Verified(Field::Tenant)),
        ("plan", Role::Verified(Field::Plan)),
        ("route", Role::Verified(Field::Route)),
        ("roles", Role::roles()),
        ("headers", Role::Object(Field::Header)),
        ("attrs", Role::Object(Field::Attr)),
    ];
    let snake = |name: &str| name.replace('-', "_");
    let lines = || lines.iter().map(|(path, role)| (path.to_string(), role.clone())).collect();
    [
        // With a peer, a line is in JSON Lines whatever other fields it has.
        json(JSON_LINES, &["time", "peer"], lines(), paths),
        json(
            "caddy",
            &["ts", "request.uri", "request.method", "status"],
            with_headers(&caddy, &|name| format!("request.headers.{}", capitalized(name))),
            paths,
        ),
        json(
            "traefik-json",
            &["RequestPath", "RequestMethod", "ClientAddr|ClientHost"],
            with_headers(&traefik, &|name| format!("request_{}", capitalized(name))),
            paths,
        ),
        json(
            "envoy-json",
            &["start_time", "response_code", "method", "path|x-envoy-origin-path"],
            with_headers(&envoy, &|name| format!("{name}|{}", snake(name))),
            paths,
        ),
        json(
            "nginx-json",
            &[
                "remote_addr",
                "msec|time_iso8601|time_local|time|timestamp|@timestamp",
                "request|request_method|method",
                "request|request_uri|uri|path",
            ],
            with_headers(&nginx, &|name| format!("http_{}", snake(name))),
            paths,
        ),
        json(JSON_LINES, &["time"], lines(), paths),
    ]
}

/// A header's name as Go spells it.
fn capitalized(name: &str) -> String {
    let word = |word: &str| {
        word.split_at_checked(1)
            .map_or(word.into(), |(first, rest)| first.to_ascii_uppercase() + rest)
    };
    name.split('-').map(word).collect::<Vec<_>>().join("-")
}

pub fn wrappers(paths: &mut Paths) -> Vec<Wrapper> {
    const DATE: &str = "$number-$number-${number}T$word";
    let whole = |format| Wrapper { format, is_partial: false };
    let text = |name, pattern: &str| text(name, pattern, Escapes::None, Check::None);
    let fields = vec![("log".into(), Role::Message), ("stream".into(), Role::Stream)];
    let mut wrappers =
        vec![whole(json("Docker's JSON", &["log", "stream", "time"], fields, paths))];
    for tag in ["F", "P"] {
        let format = text("CRI", &format!("{DATE} std$stream {tag} $message"));
        wrappers.push(Wrapper { format, is_partial: tag == "P" });
    }
    let others = [
        ("syslog", "<$number>1 $word $word $word $word $word - $message".into()),
        ("syslog", "<$number>1 $word $word $word $word $word [$text] $message".into()),
        ("syslog", format!("{DATE} $word $word: $message")),
        // A day below 10 has a second blank before it, and a server's own packets may have no host.
        ("syslog", "$word $number $word $word $word: $message".into()),
        ("syslog", "$word  $number $word $word $word: $message".into()),
        ("syslog", "$word $number $word $word: $message".into()),
        ("syslog", "$word  $number $word $word: $message".into()),
        ("syslog", "message repeated $repeats times: [$message]".into()),
        ("timestamps", format!("{DATE} $message")),
        ("kubectl's prefix", "[pod/$word] $message".into()),
        // In colour, the prefix ends with a reset: after its last blank, or before it in Compose 1.
        ("Compose's prefix", "$word $blanks| \x1b[0m$message".into()),
        ("Compose's prefix", "$word $blanks|\x1b[0m $message".into()),
        ("Compose's prefix", "$word $blanks| $message".into()),
    ];
    wrappers.extend(others.map(|(name, pattern): (_, String)| whole(text(name, &pattern))));
    wrappers
}
