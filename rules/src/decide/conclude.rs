//! Reads the lines' answers: whether to wait, what to tell the client, and what to count.

use std::cmp::Reverse;
use std::time::Duration;

use floodweir::Limit;

use super::{Case, Kind, Line, Progress, TierRef};
use crate::state::RuleSet;
use crate::verdict::Detail;
use crate::{Hit, Mode, Quota, Reason, Refusal, Verdict, key_label};

/// Keeps a request from spinning on a window that is about to open.
const LEAST_SLEEP: Duration = Duration::from_millis(1);

impl Line {
    #[inline]
    fn blocks(&self) -> bool {
        self.mode == Mode::Enforce && self.answer.refuses()
    }

    #[inline]
    fn limit(&self, set: &RuleSet) -> Option<Limit> {
        self.answer.limit.map(|limit| self.tier(set).limits[usize::from(limit)])
    }
}

impl Case {
    /// What follows once every line of the step has answered.
    #[inline]
    pub(super) fn next(&mut self, set: &RuleSet) -> Progress {
        let (mut refused, mut delay) = (false, 0);
        for line in &self.lines[self.first..] {
            refused |= line.answer.refuses();
            if line.mode == Mode::Enforce && line.kind == Kind::Plain {
                delay = line.answer.delay_ns.max(delay);
            }
        }
        match refused.then(|| self.after_refusal(set)).flatten() {
            Some(progress) => progress,
            None if delay > 0 => Progress::Turn(Duration::from_nanos(delay)),
            None => Progress::Done,
        }
    }

    fn could_wait(&self, set: &RuleSet, line: &Line) -> bool {
        line.answer.reason == Reason::Limited
            && Duration::from_nanos(line.answer.retry_ns) <= self.max_wait(set, line)
    }

    /// `None` if only soft and shadow rules refused.
    fn after_refusal(&mut self, set: &RuleSet) -> Option<Progress> {
        let blockers = || self.lines[self.first..].iter().filter(|line| line.blocks());
        let wait = blockers().map(|line| line.answer.retry_ns).max();
        if let Some(wait) = wait.filter(|_| blockers().all(|line| self.could_wait(set, line))) {
            let first = self.first;
            self.refund(set, |i, _| i >= first);
            return Some(Progress::Retry(Duration::from_nanos(wait).max(LEAST_SLEEP)));
        }
        for i in self.first..self.lines.len() {
            let line = &self.lines[i];
            if line.mode != Mode::Enforce && self.could_wait(set, line) {
                self.lines[i].answer.reason = Reason::Allowed;
            } else if let (Kind::Plain, Reason::Limited | Reason::TooCostly) =
                (line.kind, line.answer.reason)
                && let policy = line.policy(set)
                && let Some(length) =
                    policy.bans.as_ref().and_then(|bans| bans.strike(self.key(line), self.now))
            {
                policy.counts.count_ban();
                self.lines[i].answer.ban(length);
            }
        }
        wait?;
        self.refund(set, |_, _| true);
        (self.needs_identity, self.needs_end) = (false, false);
        Some(Progress::Done)
    }

    /// The line that the client hears about: ties go to the first in the file.
    #[inline]
    fn decisive(&self) -> Option<&Line> {
        let visible = self.lines.iter().filter(|line| line.mode != Mode::Shadow);
        visible.min_by_key(|line| (!line.blocks(), Reverse(line.answer.weight()), line.policy))
    }

    /// Gives the verdict of a finished step, and counts the request unless a second step is to come.
    #[inline]
    pub fn conclude(&self, set: &RuleSet) -> Verdict {
        let decisive = self.decisive();
        if !self.needs_identity {
            self.count(set, decisive.filter(|line| line.blocks()));
        }
        let mut verdict = Verdict::default();
        let Some(line) = decisive else { return verdict };
        let (answer, limit) = (&line.answer, line.limit(set));
        verdict.legacy_headers = set.config.legacy_headers;
        verdict.degraded = self.degraded;
        verdict.waited = self.waited;
        verdict.quota = limit.map(|limit| Quota {
            limit: limit.capacity(),
            remaining: answer.remaining,
            reset: self.now.saturating_add(answer.reset_ns).div_ceil(1_000_000_000),
            reset_after: Duration::from_nanos(answer.reset_ns),
        });
        if answer.refuses() || set.config.ietf_headers {
            self.add_detail(set, line, &mut verdict);
        }
        verdict
    }

    fn add_detail(&self, set: &RuleSet, line: &Line, verdict: &mut Verdict) {
        let mut detail = Detail {
            rule: line.policy(set).name.clone(),
            ietf: line.limit(set).filter(|_| set.config.ietf_headers),
            warning: None,
        };
        if line.blocks() {
            verdict.reason = line.answer.reason;
            if !matches!(verdict.reason, Reason::TooCostly | Reason::Malformed) {
                let jitter = set.config.retry_jitter.as_nanos() as u64;
                let jitter = if jitter > 0 { fastrand::u64(..=jitter) } else { 0 };
                verdict.retry_ns = line.answer.retry_ns.saturating_add(jitter).max(1);
            }
        } else {
            let warned =
                self.once_a_rule().filter(|line| line.mode == Mode::Soft && line.answer.refuses());
            let names: Vec<_> = warned.map(|line| &*line.policy(set).name).collect();
            detail.warning = (!names.is_empty()).then(|| names.join(", ").into());
        }
        verdict.detail = Some(detail);
    }

    /// Each rule's weightiest line.
    #[inline]
    fn once_a_rule(&self) -> impl Iterator<Item = &Line> {
        let outweighed = |i: usize, line: &Line| {
            let mut others = self
                .lines
                .iter()
                .enumerate()
                .filter(|(j, other)| other.policy == line.policy && *j != i);
            others.any(|(j, other)| {
                (other.answer.weight(), Reverse(j)) > (line.answer.weight(), Reverse(i))
            })
        };
        self.lines
            .iter()
            .enumerate()
            .filter(move |(i, line)| !self.repeats || !outweighed(*i, line))
            .map(|(_, line)| line)
    }

    #[inline]
    pub fn count(&self, set: &RuleSet, blocker: Option<&Line>) {
        if !self.is_call {
            set.ledger.count_request(blocker.is_none());
        }
        for line in self.once_a_rule().filter(|line| line.kind != Kind::Dormant) {
            if line.mode != Mode::Enforce && line.answer.refuses() {
                self.record(set, line);
            } else if blocker.is_none() {
                line.policy(set).endpoints[line.pattern as usize].allowed.add(1);
            }
        }
        if let Some(line) = blocker {
            self.record(set, line);
        }
    }

    fn record(&self, set: &RuleSet, line: &Line) {
        let (policy, answer) = (line.policy(set), &line.answer);
        let endpoint = &policy.endpoints[line.pattern as usize];
        endpoint.count_refusal(line.mode);
        if set.ledger.quiet {
            return;
        }
        if line.blocks() && answer.reason != Reason::Unavailable {
            set.ledger
                .offenders
                .record(|| format!("{} {}", policy.name, key_label(self.key(line))));
        }
        let Some(suppressed) = set.admit_record() else { return };
        let limit = line.limit(set);
        set.ledger.events.emit(crate::Event::Refusal(Refusal {
            time: Duration::from_nanos(self.now),
            identity: key_label(self.key(line)),
            rule: policy.name.to_string(),
            endpoint: endpoint.label.clone(),
            limit,
            window: limit.map_or(Duration::ZERO, |limit| limit.period()),
            used: limit.map_or(0, |limit| limit.capacity().saturating_sub(answer.remaining)),
            cost: line.cost,
            mode: line.mode,
            decision: answer.reason,
            retry_after: (answer.retry_ns > 0).then(|| Duration::from_nanos(answer.retry_ns)),
            suppressed,
        }));
    }

    /// With `waiting`, the refusals are not final.
    pub fn trace(&self, set: &RuleSet, waiting: bool, visit: &mut dyn FnMut(&Hit)) {
        for line in &self.lines {
            let spec = &line.policy(set).spec;
            let tier = if let TierRef::Plan(tier) = line.tier { tier.into() } else { usize::MAX };
            visit(&Hit {
                rule: line.policy as usize,
                name: &spec.name,
                mode: line.mode,
                key: self.key(line),
                tier,
                plan: spec.plans.get(tier.wrapping_sub(1)).map(|(plan, _)| &**plan),
                limits: &line.tier(set).limits,
                cost: line.cost,
                reason: if waiting && line.blocks() { Reason::Allowed } else { line.answer.reason },
            });
        }
    }
}
