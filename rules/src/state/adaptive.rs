//! Scales a rule's limits to its node's load.
//!
//! Load is the worst signal over its target, so 1 is the goal. Above it the scale shrinks by up to 30% a second, and
//! below it grows by up to 5%, in both cases less as the goal nears. A queue sums up past excess, and would make such a
//! controller swing. Two things stop that: it steers by where the load is heading, and each overshoot makes its steps
//! smaller. Steps grow again while the load stays on one side, so a real change is still followed.

use std::time::Duration;

use crate::config::AdaptiveSpec;

/// How loaded the application is. A signal that is `None` is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Signals {
    /// CPU use, from 0 to 1.
    pub cpu: Option<f64>,
    /// The length of the application's queue.
    pub queue: Option<f64>,
    /// Requests in flight.
    pub in_flight: Option<f64>,
}

const MOST_SHRINK: f64 = 0.3;
const MOST_GROWTH: f64 = 0.05;
const LEAST_GAIN: f64 = 1.0 / 32.0;
/// How many seconds ahead the load is foreseen.
const HORIZON: f64 = 3.0;
/// Reports that come sooner are passed over, so that their rate does not matter.
const LEAST_STEP: Duration = Duration::from_millis(750);

pub(super) struct Controller {
    scale: f64,
    gain: f64,
    shrinking: bool,
    last: Option<(Duration, f64)>,
}

impl Default for Controller {
    fn default() -> Self {
        Self { scale: 1.0, gain: 1.0, shrinking: false, last: None }
    }
}

impl Controller {
    pub fn scale(&self) -> f64 {
        self.scale
    }

    pub fn configure(&mut self, spec: Option<&AdaptiveSpec>) {
        self.scale = self.scale.max(spec.map_or(1.0, |spec| spec.floor));
    }

    pub fn observe(&mut self, spec: &AdaptiveSpec, signals: &Signals, now: Duration) {
        let pairs = [
            (signals.cpu, spec.cpu),
            (signals.queue, spec.queue),
            (signals.in_flight, spec.in_flight),
        ];
        let loads = pairs.into_iter().filter_map(|(signal, target)| Some(signal? / target?));
        let Some(load) = loads.filter(|load| load.is_finite() && *load >= 0.0).reduce(f64::max)
        else {
            return;
        };
        let (elapsed, before) = self.last.map_or((Duration::from_secs(1), load), |(then, load)| {
            (now.saturating_sub(then), load)
        });
        if elapsed < LEAST_STEP {
            return;
        }
        self.last = Some((now, load));
        let ahead = load + HORIZON * (load - before) / elapsed.as_secs_f64();
        let seconds = elapsed.as_secs_f64().min(2.0);
        let change = if load > 1.0 && ahead > 1.0 {
            self.gain = match (self.shrinking, self.scale < 1.0) {
                (false, true) => self.gain / 4.0,
                (false, false) => 1.0,
                (true, _) if load >= before => self.gain * 2.0,
                (true, _) => self.gain,
            };
            self.shrinking = true;
            -(1.0 - 1.0 / load).min(MOST_SHRINK)
        } else if load < 1.0 && ahead < 1.0 {
            self.gain *= 1.03_f64.powf(seconds);
            self.shrinking = false;
            ((1.0 - load.max(ahead)) / 4.0).min(MOST_GROWTH)
        } else {
            0.0
        };
        self.gain = self.gain.clamp(LEAST_GAIN, 1.0);
        self.scale = (self.scale * (1.0 + change * self.gain).powf(seconds)).clamp(spec.floor, 1.0);
    }
}
