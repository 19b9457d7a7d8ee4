use crate::support::*;

#[test]
fn a_rule_keeps_its_state_and_counts_by_name() {
    let (rules, _) = rule("limit: fixed-window 2/m");
    assert_eq!(rules.passes(3, user("a")), 2);
    rules
        .reload(config(
            "rules: {new: {limit: 9/m}, r: {key: [tenant, user], limit: [9/s, fixed-window 2/m]}}",
        ))
        .unwrap();
    assert_eq!((rules.ask_as(request("/"), user("a")).rule(), rules.generation()), (Some("r"), 1));
    assert_eq!(rules.metrics().endpoints[1].blocked, 2);
    rules.reload(config("rules: {renamed: {limit: fixed-window 2/m}}")).unwrap();
    assert_eq!(rules.passes(3, user("a")), 2);
}

#[test]
fn an_edited_limit_applies_to_what_was_used() {
    let (rules, clock) = rule("limit: fixed-window 5/s");
    assert_eq!(rules.passes(4, user("a")), 4);
    rules.reload(config("rules: {r: {limit: fixed-window 2/s}}")).unwrap();
    assert_eq!(rules.passes(9, user("a")), 0);
    clock.advance(secs(1));
    assert_eq!(rules.passes(9, user("a")), 2);
    rules.reload(config("rules: {r: {limit: 5/h}}")).unwrap();
    assert_eq!(rules.passes(9, user("a")), 3);
}

#[test]
fn an_open_ticket_finishes_after_its_rule_is_changed() {
    let (rules, _) = rule("limit: 1/h, count-status: 401");
    let ticket = rules.check(&request("/"), &user("a"));
    rules.reload(config("rules: {first: {limit: 9/s}, r: {limit: 1/h}}")).unwrap();
    ticket.end(200, None);
    assert_eq!(rules.passes(2, user("a")), 1);
}

#[test]
fn reloads_under_load_create_no_quota_and_leak_no_memory() {
    let block = |i: usize| format!("rules: {{r{i}: {{limit: 9999/h}}, r: {{limit: 300/h}}}}");
    let (rules, _) = load(&block(0));
    let passed: usize = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(|| rules.passes(2000, user("a"))));
        (1..100).for_each(|i| rules.reload(config(&block(i))).unwrap());
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert_eq!(passed, 300);
    rules.reload(config("")).unwrap();
    assert_eq!(rules.metrics().memory_bytes, load("").0.metrics().memory_bytes);
}

#[test]
fn new_bounds_apply_and_keep_the_keys() {
    let (rules, _) = rule("limit: 1/h, max-keys: 100, on-full: refuse");
    let newcomers = |range: std::ops::Range<u32>| {
        range.map(|i| rules.passes(1, user(&i.to_string()))).sum::<usize>()
    };
    assert!(newcomers(0..5000) < 5000);
    rules
        .reload(config("rules: {r: {limit: 1/h, max-keys: 1000000000, on-full: refuse}}"))
        .unwrap();
    assert_eq!([newcomers(0..1), newcomers(5000..10_000)], [0, 5000]);
}
