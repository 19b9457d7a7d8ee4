//! Tests of the caller, where authentication fails. Most run on local state and on Redis.

use floodweir_rules::*;

use crate::authentication::*;
use crate::support::*;

fn internal() -> Identity<'static> {
    Identity { roles: &["internal"], ..user("ops") }
}

#[test]
fn a_test_of_the_caller_keeps_failures_under_the_rule_s_own_key() {
    let rule = "key: 'param:name', limit: 2/h, count-status: 401";
    for block in [
        format!("rules: {{r: {{{rule}, unless: role=internal}}}}"),
        format!("unless: role=internal, rules: {{r: {{{rule}}}}}"),
    ] {
        everywhere(&block, |rules| {
            let guess = |peer, target| Request {
                peer: Peer::parse(peer),
                has_password: true,
                ..request(target)
            };
            let peers = ["192.0.2.1", "192.0.2.2", "192.0.2.3"];
            assert_eq!(
                peers.map(|peer| answered(rules, guess(peer, "/?name=ann"), 401)),
                [401, 401, 0]
            );
            assert_eq!(answered(rules, request("/?name=ann"), 401), 429);
            assert_eq!(identified(rules, request("/?name=ann"), user("ann")), 429);
            assert_eq!(identified(rules, request("/?name=ann"), internal()), 200);
            assert_eq!(answered(rules, guess(peers[0], "/?name=bob"), 401), 401);
        });
    }
}

#[test]
fn wrong_passwords_under_a_global_key_lock_out_only_their_address() {
    everywhere("rules: {r: {key: global, limit: 2/h, unless: role=internal}}", |rules| {
        assert_eq!([(); 3].map(|()| answered(rules, password(), 401)), [401, 401, 0]);
        let elsewhere = Request { has_password: true, ..from("192.0.2.2") };
        assert_eq!(identified(rules, elsewhere, user("ann")), 429);
        assert_eq!(identified(rules, elsewhere, internal()), 200);
    });
}

#[test]
fn a_rule_for_some_callers_counts_wrong_passwords_unless_it_names_one() {
    everywhere("rules: {r: {key: global, limit: 2/h, when: plan=free}}", |rules| {
        assert_eq!([(); 3].map(|()| answered(rules, token(), 401)), [401; 3]);
        assert_eq!([(); 3].map(|()| answered(rules, password(), 401)), [401, 401, 0]);
        let free = Identity { plan: b"free", ..user("ann") };
        assert_eq!([(); 3].map(|()| identified(rules, token(), free)), [200, 200, 429]);
    });
    everywhere("rules: {r: {limit: 1/h, when: user=mal}}", |rules| {
        assert_eq!([(); 3].map(|()| answered(rules, password(), 401)), [401; 3]);
        assert_eq!([(); 2].map(|()| identified(rules, password(), user("mal"))), [200, 429]);
    });
}

#[test]
fn a_test_of_the_request_spares_the_second_step() {
    let (rules, _) = rule("limit: 1/h, when: role=batch, unless: ip=192.0.2.1");
    assert!(!begun(&rules, password()).needs_identity());
    assert!(begun(&rules, from("192.0.2.2")).needs_identity());
}

#[test]
fn a_test_of_the_caller_does_not_free_failed_preflights() {
    everywhere("unless: role=internal, rules: {r: {key: ip, limit: 2/h}}", |rules| {
        let statuses = [(); 3].map(|()| {
            let mut ticket = begun(rules, preflight());
            ticket.identify(&preflight(), &user(""));
            let status = ticket.wait().status();
            ticket.end(401, None);
            status
        });
        assert_eq!(statuses, [200, 200, 429]);
    });
}
