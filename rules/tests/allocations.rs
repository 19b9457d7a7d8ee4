//! A request that is decided at once allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use floodweir_rules::{Call, Config, Identity, ManualClock, Options, Peer, Request, Rules};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn admissions_and_refusals_of_known_keys_allocate_nothing() {
    let yaml = "floodweir: {trusted-proxies: 10.0.0.0/8, limiters: {sms: {limit: 50/d}}, rules: {
        address: {key: ip, limit: 999/d, ban: {after: 9/m, for: 1m}},
        api: {match: '/api/{id}', limit: [50/d, sliding-counter 999/d], plans: {pro: unlimited}},
        trial: {key: path:id+param:q, match: '/api/{id}', limit: 9/d, mode: shadow}}}";
    let clock = ManualClock::new(Duration::from_secs(1_798_848_000));
    let options = Options { quiet: true, clock: clock.clone().into(), ..Options::default() };
    let rules = Rules::with_options(Config::from_yaml(yaml, "test").unwrap(), options).unwrap();
    let request = Request {
        method: b"GET",
        target: b"/api/R%C3%A4ka?q=x",
        peer: Peer::parse("10.0.0.1"),
        headers: &[("X-Forwarded-For", "2001:db8::1")],
        ..Request::default()
    };
    let passes = |_: &u32| {
        let mut ticket = rules.check(&request, &Identity { user: b"ann", ..Identity::default() });
        ticket.wait().headers(|_, value| assert!(!value.is_empty()));
        rules.acquire("sms", &Call::new("ann")).unwrap().wait().is_allowed()
            & ticket.verdict().is_allowed()
    };
    let run = || (0..100).filter(passes).count();
    assert_eq!(run(), 50);
    clock.advance(Duration::from_secs(86_400));
    let before = ALLOCATIONS.get();
    assert_eq!((run(), ALLOCATIONS.get() - before), (50, 0));
}
