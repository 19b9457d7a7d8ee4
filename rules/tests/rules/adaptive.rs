//! A simulated server behind an adaptive rule, one second a step.

use floodweir_rules::*;

use crate::support::*;

const LIMIT: f64 = 10_000.0;

/// Clients ask for more than the limit. Returns the admitted rate and the signals of each second.
fn simulate(
    target: &str,
    seconds: usize,
    mut server: impl FnMut(usize, f64) -> Signals,
) -> Vec<(f64, Signals)> {
    let (rules, clock) = rule(&format!("key: global, limit: 10000/s, adaptive: {{{target}}}"));
    let step = |second| {
        let admitted = LIMIT * rules.metrics().policies[0].scale;
        let signals = server(second, admitted);
        clock.advance(secs(1));
        rules.report(signals);
        (admitted, signals)
    };
    (0..seconds).map(step).collect()
}

#[track_caller]
fn assert_settled(run: &[(f64, Signals)], goal: f64, tolerance: f64) {
    let (low, high) = run
        .iter()
        .fold((f64::MAX, 0.0_f64), |(low, high), (rate, _)| (low.min(*rate), high.max(*rate)));
    assert!(
        low >= goal * (1.0 - tolerance) && high <= goal * (1.0 + tolerance),
        "{low:.0} to {high:.0} around {goal}"
    );
}

fn cpu(cpu: f64) -> Signals {
    Signals { cpu: Some(cpu.min(1.0)), ..Signals::default() }
}

#[test]
fn it_settles_at_a_cpu_target_despite_lag_and_noise() {
    for capacity in [2000.0, 5000.0, 11_000.0] {
        for (lag, noise) in [(0.0, 0.0), (0.7, 0.0), (0.0, 0.1), (0.5, 0.1)] {
            let (mut random, mut seen) = (fastrand::Rng::with_seed(7), 0.0);
            let run = simulate("cpu: 0.8", 600, |_, rate| {
                seen = lag * seen + (1.0 - lag) * (rate / capacity).min(1.0);
                cpu(seen * (1.0 + noise * (random.f64() - 0.5)))
            });
            assert!(
                run[20].0 <= capacity * 0.9,
                "it shrinks quickly: {capacity} {lag} {noise} {:?}",
                run[20]
            );
            assert_settled(&run[200..], capacity * 0.8, 0.05);
        }
    }
}

#[test]
fn it_settles_on_a_queue_that_sums_up_every_excess() {
    for (capacity, target) in [(2000.0, 200), (5000.0, 100), (5000.0, 5000), (9000.0, 1000)] {
        let mut queue = 0.0_f64;
        let run = simulate(&format!("queue: {target}"), 900, |_, rate| {
            queue = (queue + rate - capacity).clamp(0.0, 20_000.0);
            Signals { queue: Some(queue), ..Signals::default() }
        });
        assert_settled(&run[300..], capacity, 0.05);
        assert!(
            run[300..].iter().all(|(_, signals)| signals.queue.unwrap() < 1.5 * f64::from(target))
        );
    }
}

#[test]
fn it_follows_a_slower_backend_and_then_recovers_slowly() {
    let run = simulate("in-flight: 200", 900, |second, rate| {
        let latency = [0.04, 0.1, 0.01][second / 300];
        Signals { in_flight: Some(rate * latency), ..Signals::default() }
    });
    assert_settled(&run[60..300], 5000.0, 0.02);
    assert_settled(&run[320..600], 2000.0, 0.05);
    assert!(run.windows(2).all(|pair| pair[1].0 <= pair[0].0 * 1.051));
    assert_eq!(run[750].0, LIMIT);
}

#[test]
fn the_floor_holds_and_the_scale_reaches_the_limiters() {
    let (rules, clock) = rule("key: global, limit: 100/s, adaptive: {cpu: 80%, floor: 0.25}");
    rules.report(Signals { cpu: Some(f64::NAN), ..Signals::default() });
    for _ in 0..60 {
        clock.advance(secs(1));
        rules.report(cpu(1.0));
    }
    assert_eq!(rules.passes(100, user("a")), 25);
    rules.reload(config("rules: {r: {key: global, limit: 100/s}}")).unwrap();
    clock.advance(secs(2));
    assert_eq!(rules.passes(200, user("a")), 100);
}
