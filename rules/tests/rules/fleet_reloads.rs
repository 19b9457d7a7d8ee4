//! Reloads that edit the `redis` block, and so make a new connection.

use floodweir_redis::testing::{Proxy, Server, eventually};
use floodweir_rules::*;

use crate::support::*;

fn file(url: &str, settings: &str, rule: &str) -> Config {
    let redis = format!("url: '{url}', timeout: 10s, startup-wait: 30s, {settings}");
    config(&format!("redis: {{{redis}}}, rules: {{r: {{{rule}}}}}"))
}

fn redis(rules: &Rules) -> RedisMetrics {
    rules.metrics().redis.unwrap()
}

#[test]
fn an_edit_during_an_outage_keeps_blocked_clients_shares_and_unreported_usage() {
    let server = Server::start();
    let (proxy, rule) = (Proxy::start(&server), "limit: 10/30d");
    let other = Rules::new(file(&server.url(), "", rule)).unwrap();
    let node = Rules::new(file(&proxy.url(), "", rule)).unwrap();
    eventually("both nodes to be counted", || redis(&node).nodes == 2);
    assert_eq!(node.passes(11, user("ann")), 10);

    proxy.cut();
    eventually("the outage", || redis(&node).breaker_open);
    assert_eq!(node.passes(3, user("bob")), 3);
    node.reload(file(&proxy.url(), "max-in-flight: 500", rule)).unwrap();
    assert_eq!(["ann", "bob", "cy"].map(|name| node.passes(9, user(name))), [0, 2, 5]);

    proxy.heal();
    eventually("the write-back", || remaining(&other, "r", "user=bob") == 5);
}

#[test]
fn a_new_password_that_ends_an_outage_reports_its_usage() {
    let server = Server::start();
    server.command(&["ACL", "SETUSER", "shop", "on", ">new", "~*", "+@all"]);
    let login = |password| {
        file(&server.url(), &format!("username: shop, password: {password}"), "limit: 10/30d")
    };
    let (node, other) = (Rules::new(login("old")).unwrap(), Rules::new(login("new")).unwrap());
    assert_eq!((node.passes(4, user("ann")), redis(&node).up), (4, false));
    node.reload(login("new")).unwrap();
    eventually("the write-back", || remaining(&other, "r", "user=ann") == 6);
}

#[test]
fn permits_count_once_over_an_edit_and_come_back() {
    let server = Server::start();
    let edit = |settings| file(&server.url(), settings, "limit: concurrent 2");
    let node = Rules::new(edit("")).unwrap();
    let take = || {
        let mut ticket = node.check(&request("/"), &user("ann"));
        ticket.wait().is_allowed().then_some(ticket)
    };
    let before = take().unwrap();
    node.reload(edit("max-in-flight: 500")).unwrap();
    let _after = take().unwrap();
    assert!(take().is_none());
    drop(before);
    eventually("the permit to come back", || take().is_some());
}

#[test]
fn other_keys_or_another_database_start_afresh() {
    let server = Server::start();
    let (url, rule) = (server.url(), "limit: 2/30d");
    let node = Rules::new(file(&url, "", rule)).unwrap();
    for (url, settings) in [
        (&url, ""),
        (&url, "prefix: p"),
        (&url, "prefix: p, application: a"),
        (&url, "prefix: p, application: a, key-secret: s"),
        (&format!("{url}/1"), "prefix: p, application: a, key-secret: s"),
    ] {
        node.reload(file(url, settings, rule)).unwrap();
        assert_eq!(node.passes(3, user("ann")), 2, "{url} {settings}");
    }
}

#[test]
fn own_limits_with_warnings_do_not_keep_the_old_connection_open() {
    for scope in ["shared", "local"] {
        let server = Server::start();
        let rule = format!("limit: 9/month, warn-at: 80%, scope: {scope}");
        let node = Rules::new(file(&server.url(), "", &rule)).unwrap();
        let own = || Identity { limits: &[("r", "3/month")], ..user("ann") };
        assert_eq!(node.passes(2, own()), 2);
        node.reload(file(&server.url(), "max-in-flight: 500", &rule)).unwrap();
        assert_eq!(node.passes(2, own()), 1);
        eventually("the old connection to close", || {
            server.command(&["CLIENT", "LIST"]).matches(" addr=").count() <= 2
        });
    }
}
