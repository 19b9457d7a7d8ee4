//! What a replay found. `--json` prints this, and the text and the page are made from it.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use super::addresses::Sources;
use super::answers::Answers;
use super::bounds::Bounds;
use super::demand::{Need, Shape};

#[derive(Serialize)]
pub struct Summary {
    pub requests: u64,
    #[serde(flatten)]
    pub allowed: Count,
    #[serde(flatten)]
    pub blocked: Count,
    pub skipped: u64,
    #[serde(flatten)]
    pub delayed: Count,
    pub malformed: u64,
    pub late: u64,
    pub outside: u64,
    pub whole_seconds: u64,
    pub from: String,
    pub to: String,
    pub rules_file: String,
    pub logs: Vec<String>,
    pub formats: Vec<FormatSummary>,
    pub client_address: Sources,
    pub context_path: Option<String>,
    pub rules: Vec<RuleSummary>,
    pub clients: Vec<ClientSummary>,
    pub warnings: Vec<String>,
}

/// A count at the logged times, and its bounds over all timings. In JSON it is `NAME`, with `NAME_min` and
/// `NAME_max` if those differ.
#[derive(Clone, Copy)]
pub struct Count {
    name: &'static str,
    pub logged: u64,
    pub bounds: Bounds<u64>,
}

impl Count {
    pub(super) fn new(
        name: &'static str,
        answers: &[Answers],
        count: impl Fn(&Answers) -> u64,
    ) -> Count {
        Count { name, logged: count(&answers[0]), bounds: Bounds::of(answers.iter().map(&count)) }
    }
}

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.name, &self.logged)?;
        serialize_bounds(&mut map, self.name, &self.bounds)?;
        map.end()
    }
}

#[derive(Serialize)]
pub struct FormatSummary {
    pub format: &'static str,
    pub inside: Vec<&'static str>,
    pub requests: u64,
    /// The zone that its times were taken to be in, if they have none.
    pub zone: Option<String>,
}

#[derive(Serialize)]
pub struct RuleSummary {
    pub name: String,
    pub mode: &'static str,
    pub matched: u64,
    #[serde(flatten)]
    pub refused: Count,
    #[serde(flatten)]
    pub banned: Count,
    pub clients: u64,
    #[serde(flatten)]
    pub clients_refused: Count,
    /// The most permits that all its clients held at once, if it has `concurrent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_permits: Option<u64>,
    pub limits: Vec<LimitSummary>,
}

/// A limit, and the least that it could be for a share of its clients never to be refused.
#[derive(Serialize)]
pub struct LimitSummary {
    pub plan: Option<String>,
    pub limit: String,
    pub clients: u64,
    /// For `concurrent`, the most permits that one client held at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_permits: Option<u64>,
    /// Left out where the log cannot tell.
    #[serde(flatten)]
    pub advice: Option<Advice>,
}

#[derive(Serialize)]
pub struct Advice {
    #[serde(flatten)]
    pub spares_99: Suggestion,
    #[serde(flatten)]
    pub spares_99_9: Suggestion,
    #[serde(flatten)]
    pub spares_all: Suggestion,
}

/// A limit that spares some clients. In JSON it is as a [`Count`], but `NAME` is null if the bounds are far apart.
pub struct Suggestion {
    name: &'static str,
    pub bounds: Bounds<String>,
    is_close: bool,
    /// Whether the upper bound is twice the lower, or more.
    pub is_wide: bool,
}

impl Suggestion {
    pub(super) fn new(name: &'static str, shape: &Shape, need: Bounds<Need>) -> Suggestion {
        let is_close = |min: u64, max: u64| max.saturating_sub(min) <= (min / 10).max(1);
        let is_close = is_close(need.min.amount, need.max.amount)
            && is_close(need.min.capacity, need.max.capacity);
        Suggestion {
            name,
            bounds: need.map(|need| shape.spell(need)),
            is_close,
            is_wide: need.max.capacity >= 2 * need.min.capacity && !is_close,
        }
    }
}

impl Serialize for Suggestion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.name, &self.is_close.then_some(&self.bounds.max))?;
        serialize_bounds(&mut map, self.name, &self.bounds)?;
        map.end()
    }
}

fn serialize_bounds<M: SerializeMap, T: Serialize + PartialEq>(
    map: &mut M,
    name: &str,
    Bounds { min, max }: &Bounds<T>,
) -> Result<(), M::Error> {
    if min != max {
        map.serialize_entry(&format!("{name}_min"), min)?;
        map.serialize_entry(&format!("{name}_max"), max)?;
    }
    Ok(())
}

#[derive(Serialize)]
pub struct ClientSummary {
    pub client: String,
    pub rule: String,
    pub mode: &'static str,
    pub requests: u64,
    #[serde(flatten)]
    pub refused: Count,
}
