//! The rules in docs/recipes.md and docs/migrating.md do what those pages say.

use floodweir_rules::*;

use crate::support::*;

const RECIPES: &str = include_str!("../manual/recipes.md");
const MIGRATING: &str = include_str!("../manual/migrating.md");

/// The first block in this language after the heading.
fn block(page: &'static str, heading: &str, language: &str) -> &'static str {
    let (_, section) = page.split_once(&format!("\n## {heading}")).unwrap();
    section.split("```").find_map(|block| block.strip_prefix(language)).unwrap()
}

fn start(yaml: &str) -> (Rules, ManualClock) {
    let clock = ManualClock::new(START);
    let options = Options { clock: clock.clone().into(), ..Options::default() };
    (Rules::with_options(Config::from_yaml(yaml, "manual").unwrap(), options).unwrap(), clock)
}

fn recipe(heading: &str) -> (Rules, ManualClock) {
    start(block(RECIPES, heading, "yaml"))
}

fn passes(rules: &Rules, request: Request, identity: Identity) -> usize {
    (0..1000).take_while(|_| rules.ask_as(request, identity).is_allowed()).count()
}

fn customer(plan: &str) -> Identity<'_> {
    Identity { api_key: b"key-1", plan: plan.as_bytes(), ..Identity::default() }
}

#[test]
fn an_api_key_has_the_limit_of_its_plan() {
    let burst = |caller| passes(&recipe("API keys").0, request("/api/items"), caller);
    let callers = [Identity::default(), customer("free"), customer("enterprise")];
    assert_eq!(callers.map(burst), [10, 60, 200]);
}

#[test]
fn the_refusal_has_the_body_that_is_shown() {
    let (rules, _) = recipe("API keys");
    passes(&rules, request("/api/items"), customer("free"));
    let body = rules.ask_as(request("/api/items"), customer("free")).body();
    let json = |text| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(json(&body), json(block(RECIPES, "Why did I get", "json")));
}

#[test]
fn a_json_login_counts_wrong_passwords_and_bans_an_address_that_goes_on() {
    let (rules, _) = recipe("A JSON login");
    let log_in = |status| {
        let mut ticket = rules.acquire("failed-logins", &Call::new("ann 192.0.2.1")).unwrap();
        let allowed = ticket.wait().is_allowed();
        ticket.end(status, None);
        allowed
    };
    assert!((0..9).all(|_| log_in(200)));
    assert_eq!((0..9).filter(|_| log_in(401)).count(), 5);

    assert_eq!(passes(&rules, request("POST /api/login"), Identity::default()), 20);
    assert!((0..21).any(|_| rules.ask(request("POST /api/login")).is_banned()));
}

#[test]
fn a_stream_takes_one_permit_and_its_debt_comes_out_of_the_next_day() {
    let (rules, clock) = recipe("Model tokens");
    let caller = Identity { attrs: &[("tokens", "2000")], ..user("ann") };
    let open = || rules.check(&request("POST /v1/chat"), &caller);
    let streams = [(); 4].map(|()| open());
    assert_eq!(open().verdict().rule(), Some("streams"));
    assert_eq!(remaining(&rules, "tokens", "user=ann"), 92_000);

    streams.into_iter().for_each(|stream| stream.end(200, Some(30_000)));
    assert_eq!(open().verdict().rule(), Some("tokens"));
    clock.advance(secs(86_400));
    assert_eq!(remaining(&rules, "tokens", "user=ann"), 80_000);
}

#[test]
fn calls_to_a_partner_are_evenly_spaced() {
    let (rules, _) = recipe("Pacing calls");
    let mut calls = [(); 3].map(|()| rules.acquire("bank", &Call::new("all")).unwrap());
    let sleep = |slots: u32| State::Sleep(secs(1) / 50 * slots);
    assert_eq!(calls.each_mut().map(Ticket::state), [State::Done, sleep(1), sleep(2)]);
}

#[test]
fn behind_a_balancer_each_client_has_its_own_count_and_probes_pass() {
    let yaml = block(RECIPES, "Behind a load balancer", "yaml");
    let (rules, _) = start(&yaml.replace("${REDIS_URL:", "${A_VARIABLE_THAT_IS_NOT_SET:"));
    let burst = |target, forwarded| {
        let headers = [("X-Forwarded-For", forwarded)];
        let request =
            Request { peer: Peer::parse("10.1.2.3"), headers: &headers, ..request(target) };
        passes(&rules, request, Identity::default())
    };
    assert_eq!(burst("/api/items", "192.0.2.1"), 60);
    assert_eq!(burst("/api/items", "192.0.2.9, 192.0.2.1"), 0);
    assert_eq!(burst("/api/items", "192.0.2.2"), 60);
    assert_eq!(burst("/healthz", "192.0.2.1"), 1000);
}

#[test]
fn each_form_of_limit_req_passes_and_delays_as_many_as_the_table_says() {
    let (rules, _) = start(block(MIGRATING, "From nginx", "yaml"));
    assert_eq!(passes(&rules, request("/api/items"), Identity::default()), 21);

    let (_, table) = MIGRATING.split_once("| Then wait |\n|---|---|---|---|\n").unwrap();
    for row in table.split("\n\n").next().unwrap().lines() {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let (rules, _) = rule(&cells[2].replace('`', ""));
        let mut tickets = [(); 30].map(|()| rules.check(&request("/"), &Identity::default()));
        let states = tickets.each_mut().map(|ticket| (ticket.state(), ticket.verdict().status()));
        let at_once = states.iter().filter(|state| **state == (State::Done, 200)).count();
        let waiting = states.iter().filter(|(state, _)| matches!(state, State::Sleep(_))).count();
        assert_eq!([at_once, waiting].map(|count| count.to_string()), cells[3..5], "{row}");
    }
}
