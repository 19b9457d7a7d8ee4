//! Reaches the table's unsafe code with few enough calls for Miri: `make miri`.

mod common;

use common::*;
use floodweir::{Charge, check_all};

#[test]
fn tables_and_logs_grow_shrink_and_change_under_racing_calls() {
    for (algorithm, next) in [("gcra", "sliding-log"), ("sliding-log", "fixed-window")] {
        let (limiter, clock) = limiter_with(&spell(algorithm, 24, "h"), |b| b.max_keys(40));
        let work = |thread: u8| {
            let call = |round: u8| {
                clock.advance(std::time::Duration::from_nanos(1));
                let key = [thread, round];
                let mut both = [Charge::new(&limiter, &key, 1), Charge::new(&limiter, "hot", 1)];
                let passed = check_all(&mut both).is_none();
                limiter.refund(limiter.check([round]).receipt());
                if (thread, round) == (0, 10) {
                    limiter.set_limit(spell(next, 24, "h").parse().unwrap());
                }
                u64::from(passed)
            };
            (0..20).map(call).sum::<u64>()
        };
        let passed: u64 = std::thread::scope(|scope| {
            [0, 1]
                .map(|thread| scope.spawn(move || work(thread)))
                .map(|it| it.join().unwrap())
                .iter()
                .sum()
        });
        assert_eq!(passed, 24, "{algorithm}");

        (0..150u16)
            .for_each(|key| assert!(limiter.check(key.to_be_bytes().repeat(2)).is_allowed()));
        assert!(limiter.stats().evicted > 0 && !limiter.check("hot").is_allowed(), "{algorithm}");
        clock.advance(seconds(7200));
        (0..40u8).for_each(|key| assert!(limiter.check([key; 3]).is_allowed()));
        assert_eq!(passes(&limiter, "hot", 25), 24, "{algorithm}");
    }
}
