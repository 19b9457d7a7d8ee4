//! The IETF's `RateLimit-Policy` and `RateLimit` fields, which list every limit of one rule.

use std::fmt::Write;
use std::time::Duration;

use floodweir::{Algorithm, CalendarUnit, Limit};

use crate::words::show_duration;

/// Where a key stands against one limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    pub limit: Limit,
    pub remaining: u64,
    /// Until the request would pass if this limit refused it, and else until more is available.
    pub wait_ns: u64,
    pub refuses: bool,
}

/// The values of the two fields, and the names of the limits that refused.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields {
    pub policy: String,
    pub state: String,
    pub violated: Vec<String>,
}

fn seconds(time: Duration) -> u128 {
    time.as_nanos().div_ceil(1_000_000_000)
}

/// A rule's only limit has its name. Several are told apart by their periods.
fn name_of(rule: &str, all: &[Standing], index: usize) -> String {
    let label = |Standing { limit, .. }: &Standing| match (limit.algorithm(), limit.calendar_unit())
    {
        (Algorithm::Concurrent, _) => "concurrent".into(),
        (_, Some(unit)) => unit.as_str().into(),
        _ => show_duration(limit.period()),
    };
    let own = label(&all[index]);
    match all[..index].iter().filter(|other| label(other) == own).count() {
        _ if all.len() == 1 => rule.into(),
        0 => format!("{rule}/{own}"),
        twins => format!("{rule}/{own}/{}", twins + 1),
    }
}

impl Fields {
    /// A rule's name needs no escaping.
    pub fn new(rule: &str, all: &[Standing]) -> Self {
        let mut fields = Self::default();
        for (index, &Standing { limit, remaining, wait_ns, refuses }) in all.iter().enumerate() {
            let (name, comma) = (name_of(rule, all, index), if index == 0 { "" } else { ", " });
            let Self { policy, state, violated } = &mut fields;
            let (amount, window) = (u128::from(limit.amount()), seconds(limit.period()));
            let _ = match (limit.algorithm(), limit.calendar_unit()) {
                (Algorithm::Concurrent, _) => {
                    write!(policy, "{comma}\"{name}\";q={amount};qu=\"concurrent-requests\"")
                }
                // These have no one length.
                (_, Some(CalendarUnit::Month | CalendarUnit::Year)) => {
                    write!(policy, "{comma}\"{name}\";q={amount}")
                }
                // The draft has whole seconds only, and at most 15 digits.
                _ => {
                    let amount = (amount * window * 1_000_000_000 / limit.period().as_nanos())
                        .min(999_999_999_999_999);
                    write!(policy, "{comma}\"{name}\";q={amount};w={window}")
                }
            };
            let _ = write!(state, "{comma}\"{name}\";r={remaining}");
            if refuses || limit.algorithm() != Algorithm::Concurrent {
                let _ = write!(state, ";t={}", seconds(Duration::from_nanos(wait_ns)));
            }
            violated.extend(refuses.then_some(name));
        }
        fields
    }
}
