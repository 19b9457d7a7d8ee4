//! Counts what the rules answered, in all, by rule and by refused client.

use floodweir_rules::{Reason, Verdict};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::clients::MAX_CLIENTS;
use super::hits::Hits;
use super::permits::Peaks;
use super::timeline::Timeline;

#[derive(Default)]
pub struct Answers {
    pub blocked: u64,
    pub malformed: u64,
    pub delayed: u64,
    pub rules: Vec<RuleAnswers>,
    /// By digest.
    pub refused: HashMap<u64, RefusedClient>,
    pub timeline: Timeline,
    /// The rules that had to forget keys, and how many.
    pub evicted: Vec<(String, u64)>,
    pub peaks: Peaks,
    /// Whether a request held permits while it waited for its turn under a rate.
    pub slept_with_permits: bool,
}

#[derive(Clone, Default)]
pub struct RuleAnswers {
    pub refused: u64,
    pub banned: u64,
    pub clients_refused: u64,
}

pub struct RefusedClient {
    pub rule: u16,
    pub tier: u16,
    pub key: SmallVec<[u8; 16]>,
    pub refused: u64,
}

impl Answers {
    pub fn new(rules: usize, timeline: Timeline) -> Answers {
        Answers { rules: vec![RuleAnswers::default(); rules], timeline, ..Answers::default() }
    }

    /// Counts the answer to a request that arrived at `time`.
    #[inline]
    pub fn add(&mut self, time: u64, verdict: &Verdict, hits: &Hits) {
        if verdict.is_allowed() {
            self.delayed += u64::from(!verdict.waited().is_zero());
        } else {
            self.blocked += 1;
            self.malformed += u64::from(verdict.reason() == Reason::Malformed);
            self.timeline.count(Timeline::BLOCKED, time);
        }
        let mut last_rule = None;
        for met in hits.met.iter().filter(|met| met.refused) {
            let rule = &mut self.rules[usize::from(met.rule)];
            // A repeated header or parameter meets a rule once for each value.
            if last_rule.replace(met.rule) != Some(met.rule) {
                rule.refused += 1;
                rule.banned += u64::from(met.enforced && verdict.reason() == Reason::Banned);
                self.timeline.count(Timeline::RULES + usize::from(met.rule), time);
            }
            if let Some(client) = self.refused.get_mut(&met.digest) {
                client.refused += 1;
            } else if self.refused.len() < MAX_CLIENTS {
                rule.clients_refused += 1;
                let key = hits.key(met).into();
                self.refused.insert(
                    met.digest,
                    RefusedClient { rule: met.rule, tier: met.tier, key, refused: 1 },
                );
            }
        }
    }
}
