//! The names of keys in Redis.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use floodweir::backend::{Plan, PlanName};

use crate::options::Options;

pub(crate) const SLOTS: u16 = 16_384;

/// What every key starts with, up to its hash tag.
pub(crate) fn namespace(options: &Options) -> String {
    format!("{}:{}:v2:", options.prefix, options.application)
}

/// The same in format 1, which is as long.
pub(super) fn format_1_namespace(namespace: &str) -> String {
    format!("{}1:", namespace.trim_end_matches("2:"))
}

/// The hash tag of all of one client's keys. No text of the client's is in it, so none can choose a slot.
pub(crate) fn tag_of(digest: u128) -> [u8; 22] {
    let mut tag = [0; 22];
    URL_SAFE_NO_PAD
        .encode_slice(digest.to_be_bytes(), &mut tag)
        .expect("16 bytes make 22 characters");
    tag
}

pub(crate) fn slot_of(tag: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag) % SLOTS
}

/// The ends of the keys under which format 1 may have one limit's usage, the plan's own first.
pub(super) fn format_1_names(plan: &Plan, index: usize) -> Vec<String> {
    let (rule, limit) = (&plan.keyspace().spec().name, plan.limits()[index]);
    if plan.has_permits() {
        return Vec::new();
    }
    let period =
        format!("{}{}", show_period(limit.period()), "+".repeat(plan.slots()[index].twin.into()));
    let name_of = |name: &PlanName| match name {
        PlanName::Sole => format!(":l:{rule}"),
        PlanName::Default => format!(":l:{rule}/limit/{period}"),
        PlanName::Named(plan) => format!(":l:{rule}/plan/{plan}/{period}"),
        PlanName::Own => format!(":l:{rule}/own/{limit}"),
    };
    let pooled =
        plan.spec().pooled_with.iter().flat_map(|plans| {
            plans.iter().cloned().map(PlanName::Named).chain([PlanName::Default])
        });
    let others = pooled.filter(|name| *name != plan.spec().name);
    [plan.spec().name.clone()].into_iter().chain(others).map(|name| name_of(&name)).collect()
}

/// The ends of the keys under which format 1 has a ban's refusals, and the ban.
pub(super) fn format_1_ban_names(refusals: &Plan) -> [Vec<String>; 2] {
    let suffix = if refusals.spec().name == PlanName::Sole { "" } else { "/ban" };
    ["s", "b"].map(|role| vec![format!(":{role}:{}{suffix}", refusals.keyspace().spec().name)])
}

fn show_period(period: Duration) -> String {
    let millis = period.as_millis();
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) =
        units.into_iter().find(|&(size, _)| millis.is_multiple_of(size)).unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}
