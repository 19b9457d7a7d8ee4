//! The script's reply, as the engine's own records.

use floodweir::Limit;
use floodweir::backend::{Answer, BanState, Check, Origin, Record, Status, Wants};
use smallvec::SmallVec;

use super::encode::encoded;
use super::state::{LIMIT_BYTES, limit_in, number_in, state_of};
use super::{Item, Operation};

/// What the script said of one item.
#[derive(Default)]
pub(crate) struct Report {
    /// The value's time, in nanoseconds.
    pub now: u64,
    pub charged: bool,
    pub ban_began: bool,
    /// Whether a refusal may end as soon as other nodes return their leases.
    pub leases_out: bool,
    /// One for each limit, from before any charge.
    pub limits: SmallVec<[LimitReport; 1]>,
    pub ban: Option<BanState>,
    /// The nanoseconds left of the key's pause.
    pub pause: Option<u64>,
    /// How much more was leased, and for how many nanoseconds.
    pub lease: (u64, u64),
    pub limits_in_use: Vec<(Option<u32>, Limit)>,
}

#[derive(Clone)]
pub(crate) struct LimitReport {
    pub record: Record,
    pub fits: bool,
    /// Whether the record is another limit's, which the key has stayed under.
    pub is_foreign: bool,
}

impl LimitReport {
    /// The engine's answer to a check on this record, which it charges as Redis did.
    pub fn answer(
        &mut self,
        limit: Limit,
        check: Check,
        digest: u64,
        now: u64,
        wants: Wants,
    ) -> Answer {
        let decision = match self.is_foreign {
            true => self.record.check_under(limit, check, digest, now),
            false => self.record.check(check, digest, now),
        };
        let mut answer = Answer::new(decision, Origin::Holder);
        match wants {
            Wants::MoreAfter if !self.is_foreign => {
                let more =
                    Check { anchor: check.anchor, ..Check::new(decision.remaining() + 1).peek() };
                answer.more_after = self.record.check(more, digest, now).retry_after_ns();
            }
            Wants::Usage => answer.set_usage(self.record.measure_under(limit, check.anchor, now)),
            _ => {}
        }
        answer
    }

    /// Whether the engine has come to the same outcome as the script.
    pub fn agrees_with(&self, answer: &Answer) -> bool {
        self.fits == (answer.status == Status::Allowed)
    }
}

/// What is left to read of a run's reply.
pub(crate) struct Reports<'a>(pub &'a [u8]);

impl Reports<'_> {
    fn take<const N: usize>(&mut self) -> Option<&[u8; N]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(first)
    }

    fn numbers<const N: usize>(&mut self) -> Option<[u64; N]> {
        let bytes = self.0.split_off(..8 * N)?;
        Some(std::array::from_fn(|index| number_in(&bytes[8 * index..])))
    }

    /// The report on the next item, unless the reply is malformed.
    pub fn next(&mut self, item: &Item) -> Option<Report> {
        let ([flags], [now]) = (*self.take()?, self.numbers()?);
        let [charged, ban_began, leases_out, is_paused] =
            [1, 2, 4, 8].map(|flag| flags & flag != 0);
        let mut report =
            Report { now: now * 1000, charged, ban_began, leases_out, ..Report::default() };
        match item.operation {
            Operation::Reset | Operation::Lift | Operation::Report => return Some(report),
            Operation::List => {
                for _ in 0..u32::from_le_bytes(*self.take()?) {
                    report.limits_in_use.extend(limit_in(self.take()?));
                }
                return Some(report);
            }
            _ => {}
        }
        let limits = if matches!(item.operation, Operation::Pause(_)) {
            0
        } else {
            item.plan.limits().len()
        };
        for index in 0..limits {
            report.limits.push(self.limit(item, index)?);
        }
        match item.operation {
            Operation::Guard { .. } => {
                let [ends, count, forgotten] = self.numbers()?;
                let state = BanState {
                    ends: ends * 1000,
                    count: count as u32,
                    forgotten: forgotten * 1000,
                };
                report.ban = (count > 0).then_some(state);
            }
            Operation::Renew { .. } => {
                let [more, length] = self.numbers()?;
                report.lease = (more, length * 1000);
            }
            _ if is_paused => {
                report.pause = Some((self.numbers::<1>()?[0] * 1000).saturating_sub(report.now))
            }
            _ => {}
        }
        Some(report)
    }

    fn limit(&mut self, item: &Item, index: usize) -> Option<LimitReport> {
        let ([status], fields, limit) = (*self.take()?, self.numbers()?, item.plan.limits()[index]);
        let level = match item.operation {
            Operation::Check { check, .. } => limit.capacity().checked_sub(check.need),
            _ => None,
        };
        let (fits, is_foreign, level) =
            (status & 1 == 0, status & 2 != 0, level.unwrap_or(u64::MAX));
        let record = if is_foreign {
            let (_, other) = limit_in(self.take::<LIMIT_BYTES>()?)?;
            Record::new(other).with_state(other, &state_of(other, fields, level))
        } else {
            let empty = &encoded(&item.plan, item.ban.as_deref()).empty_records[index];
            empty.with_state(limit, &state_of(limit, fields, level))
        };
        Some(LimitReport { record: record.with_anchor(item.anchor), fits, is_foreign })
    }
}
