//! Every setting. The reader refuses any name that is not here.

/// One setting of the rules, for editors and documentation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Field {
    /// Its path below `floodweir`, with `*` for a name and `[]` for a list's item.
    pub name: String,
    /// `string`, `list`, `integer`, `number`, `boolean`, `duration`, `size` or `map`.
    pub kind: &'static str,
    /// What it is when unset, if that can be written.
    pub default: Option<&'static str>,
    /// The words to choose from, if there is a fixed set.
    pub values: &'static [&'static str],
    /// What it does.
    pub description: &'static str,
}

pub(super) struct Setting {
    pub name: &'static str,
    kind: &'static str,
    default: &'static str,
    values: &'static [&'static str],
    description: &'static str,
}

const fn setting(
    name: &'static str,
    kind: &'static str,
    default: &'static str,
    description: &'static str,
) -> Setting {
    Setting { name, kind, default, values: &[], description }
}

/// A word from `values`, of which the first is the default.
const fn choice(
    name: &'static str,
    values: &'static [&'static str],
    description: &'static str,
) -> Setting {
    Setting { values, ..setting(name, "string", values[0], description) }
}

#[rustfmt::skip]
pub(super) const TOP: &[Setting] = &[
    setting("enabled", "boolean", "true", "Whether anything is limited."),
    setting("trusted-proxies", "list", "", "Addresses and ranges, or `unix`, whose forwarding header is believed."),
    setting("client-ip-header", "string", "X-Forwarded-For", "The header in which trusted proxies give the client's address."),
    setting("ipv6-prefix", "integer", "64", "How many leading bits of an IPv6 address make one client."),
    setting("exclude", "list", "", "Patterns of requests that no rule applies to."),
    setting("exempt", "list", "", "Client addresses and ranges that no rule applies to."),
    setting("unless", "list", "", "Tests, as `PART` or `PART=VALUE`. No rule applies to a request that passes any."),
    setting("probes", "list", "", "Patterns of health probes, which match only the rules that name their path."),
    setting("preflight-limit", "list", "100/s", "The limit on CORS preflights, by address."),
    setting("max-memory", "size", "256MB", "The most memory for the keys of all rules and limiters."),
    Setting { kind: "list", ..choice("headers", &["x-ratelimit", "ietf", "none"], "The quota headers to send.") },
    setting("retry-jitter", "duration", "0s", "The most random time to add to Retry-After."),
    setting("refusal-log", "string", "10/s burst 100", "The limit on records of refusals, or `off`."),
    setting("state-file", "string", "", "A file that keeps local counts, debts, grants and bans over a restart."),
    setting("state-interval", "duration", "10s", "How often the state file is saved."),
    setting("redis", "map", "", "The Redis that holds limits across a fleet."),
    setting("rules", "map", "", "Rules by name, each applied to the requests that it matches."),
    setting("limiters", "map", "", "Limiters that code reaches by name."),
];

/// What only a rule has.
#[rustfmt::skip]
pub(super) const RULE: &[Setting] = &[
    setting("match", "list", "/**", "The requests that the rule covers, as `[METHOD] PATTERN`."),
    setting("exclude", "list", "", "Patterns of requests that this rule leaves out."),
    setting("exempt", "list", "", "Client addresses and ranges that this rule leaves out."),
    setting("when", "list", "", "Tests, as `PART` or `PART=VALUE`, that must all hold for the rule to apply."),
    setting("unless", "list", "", "Tests, as `PART` or `PART=VALUE`, of which any leaves a request out."),
    setting("key", "list", "user, api-key, ip", "Whom to count: the first alternative that the request has."),
    choice("on-missing", &["ip", "skip"], "What to do with a request that has no alternative of the key."),
    setting("anchor", "string", "", "The attribute, as `attr:NAME`, that has each customer's billing date."),
    setting("costs", "list", "", "Costs by pattern; the first that matches applies."),
];

/// What rules and limiters both have.
#[rustfmt::skip]
pub(super) const POLICY: &[Setting] = &[
    setting("limit", "list", "", "Limits that must all pass, such as `100/s burst 200`, `10000/month` and `concurrent 10`, or `unlimited`."),
    setting("plans", "map", "", "Limits that replace `limit`, by the caller's plan."),
    setting("cost", "string", "1", "The cost of a request: a number, or `attr:NAME`."),
    setting("count-status", "list", "", "The response statuses that keep their charge, such as 401 or 4xx."),
    choice("mode", &["enforce", "soft", "shadow"], "Whether to refuse, to warn, or only to count."),
    setting("warn-at", "list", "", "The shares of a quota, such as 80%, at which a key gets one event in each window."),
    setting("ban", "map", "", "Shuts out a key that is refused too often."),
    setting("max-wait", "duration", "0s", "How long a request may wait for quota, or for a permit."),
    setting("adaptive", "map", "", "Shrinks the limits while this node is overloaded."),
    choice("scope", &["shared", "local"], "Whether to count in Redis, if there is one, or on this node alone."),
    ON_FAILURE,
    LOCAL_SHARE,
    LEASE,
    setting("max-keys", "integer", "1000000", "The most keys that the rule remembers."),
    choice("on-full", &["evict", "refuse"], "What a full table does about a new key."),
];

#[rustfmt::skip]
const LEASE: Setting = choice("lease", &["on", "off"], "Whether a node may pay Redis in advance for a hot key's calls.");
const ON_FAILURE: Setting =
    choice("on-failure", &["local", "open", "closed"], "How to decide while Redis is down.");
#[rustfmt::skip]
const LOCAL_SHARE: Setting = setting("local-share", "number", "", "This node's part of a limit while Redis is down; by default one over the number of nodes.");

#[rustfmt::skip]
pub(super) const COST: &[Setting] = &[
    setting("match", "list", "", "The requests that have this cost, as `[METHOD] PATTERN`."),
    setting("cost", "string", "", "A number, or `attr:NAME`."),
];

#[rustfmt::skip]
pub(super) const BAN: &[Setting] = &[
    setting("after", "string", "", "The limit on one key's refusals."),
    setting("for", "list", "", "How long each ban in a row lasts; the last repeats."),
];

#[rustfmt::skip]
pub(super) const ADAPTIVE: &[Setting] = &[
    setting("cpu", "number", "", "The target for CPU use, up to 1."),
    setting("queue", "integer", "", "The target for the length of the application's queue."),
    setting("in-flight", "integer", "", "The target for requests in flight."),
    setting("floor", "number", "0.1", "The least part of the limits that is always kept."),
];

#[rustfmt::skip]
pub(super) const REDIS: &[Setting] = &[
    setting("url", "string", "", "Where Redis is. Setting it shares every rule that is not local or adaptive."),
    setting("timeout", "duration", "240ms", "The deadline of a whole call."),
    setting("prefix", "string", "floodweir", "The start of every key in Redis."),
    setting("application", "string", "default", "Services that have the same name here share their limits."),
    setting("username", "string", "", "The ACL user, if the URL has none."),
    setting("username-file", "string", "", "A file that holds the ACL user, read for each connection."),
    setting("password", "string", "", "The password, if the URL has none."),
    setting("password-file", "string", "", "A file that holds the password, read for each connection."),
    setting("sentinel-username", "string", "", "The ACL user of the Sentinels."),
    setting("sentinel-username-file", "string", "", "A file that holds the Sentinels' ACL user."),
    setting("sentinel-password", "string", "", "The password of the Sentinels."),
    setting("sentinel-password-file", "string", "", "A file that holds the Sentinels' password."),
    setting("key-secret", "string", "", "A secret that every node mixes into the digests of keys."),
    setting("tls-ca-file", "string", "", "A PEM file of the authorities to trust."),
    setting("tls-cert-file", "string", "", "A PEM file of this client's certificate."),
    setting("tls-key-file", "string", "", "A PEM file of this client's private key."),
    setting("tls-ca", "string", "", "The authorities to trust, as PEM text."),
    setting("tls-cert", "string", "", "This client's certificate, as PEM text."),
    setting("tls-key", "string", "", "This client's private key, as PEM text."),
    setting("tls-server-name", "string", "", "The name in the servers' certificates, if the URL does not have it."),
    setting("startup-wait", "duration", "1s", "How long to wait at start for the first connection."),
    setting("max-in-flight", "integer", "10000", "The most calls that may wait for Redis at once."),
    ON_FAILURE,
    LOCAL_SHARE,
    LEASE,
];

/// Lists every setting below `floodweir`.
pub fn schema() -> Vec<Field> {
    let sections = [
        ("", TOP),
        ("redis.", REDIS),
        ("rules.*.", RULE),
        ("rules.*.costs[].", COST),
        ("rules.*.", POLICY),
        ("rules.*.ban.", BAN),
        ("rules.*.adaptive.", ADAPTIVE),
        ("limiters.*.", POLICY),
        ("limiters.*.ban.", BAN),
        ("limiters.*.adaptive.", ADAPTIVE),
    ];
    let fields = sections.into_iter().flat_map(|(prefix, settings)| {
        settings.iter().map(move |setting| Field {
            name: format!("{prefix}{}", setting.name),
            kind: setting.kind,
            default: Some(setting.default).filter(|default| !default.is_empty()),
            values: setting.values,
            description: setting.description,
        })
    });
    fields.collect()
}
