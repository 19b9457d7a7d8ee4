//! Deciding without Redis.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use floodweir::{Decision, Error};
use smallvec::{SmallVec, smallvec};

use crate::answer::Answers;
use crate::charge::{Ask, ENFORCING};
use crate::receipt::Charged;
use crate::{Answer, Receipt, Source, invalid};

/// When a client of a limiter that fails closed should try again.
const UNAVAILABLE_FOR: Duration = Duration::from_secs(1);

/// What a shared limiter does with a call that Redis does not answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    /// Decide on this node, against its share of the limit, starting from Redis's last answer for the key.
    #[default]
    Local,
    /// Allow it.
    Open,
    /// Refuse it, as [unavailable](Answer::is_unavailable).
    Closed,
}

impl FromStr for OnFailure {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let modes = [Self::Local, Self::Open, Self::Closed];
        let mode =
            modes.into_iter().find(|mode| mode.to_string().eq_ignore_ascii_case(text.trim()));
        mode.ok_or_else(|| {
            invalid(format!("on-failure must be local, open or closed, not {text:?}"))
        })
    }
}

impl fmt::Display for OnFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Local => "local",
            Self::Open => "open",
            Self::Closed => "closed",
        })
    }
}

/// The answer, where it does not depend on the local limiter.
#[inline]
fn foregone(ask: &Ask<'_>) -> Option<Answer> {
    let (tier, zero) = (ask.tier, Duration::ZERO);
    match tier.on_failure() {
        OnFailure::Local => {
            let left = ask.ban?.bans.as_ref()?.last_seen_ban(ask.id, tier.node.clock.now_ns())?;
            Some(Answer::banned(left, Source::Local))
        }
        OnFailure::Open => {
            let capacity = tier.local.limit().capacity();
            let decision = match capacity.checked_sub(ask.cost) {
                Some(remaining) => Decision::allowed(remaining, zero, zero),
                None => Decision::too_costly(capacity, zero),
            };
            Some(Answer::new(decision, Source::FailedOpen))
        }
        OnFailure::Closed => Some(Answer::new(
            Decision::denied(0, UNAVAILABLE_FOR, UNAVAILABLE_FOR),
            Source::FailedClosed,
        )),
    }
}

#[inline]
fn local_answer(ask: &Ask<'_>, decision: Decision) -> Answer {
    let mut answer = Answer::new(decision, Source::Local);
    if decision.receipt().to_words() != [0; 5] {
        answer.receipt = Receipt::new(ask.tier.owner, Charged::Locally(decision.receipt()));
    }
    answer
}

/// Decides a call of one enforcing charge.
#[inline]
pub(crate) fn decide_one(ask: &Ask<'_>, charging: bool) -> Answer {
    if ask.ban.is_some() || !ask.max_wait.is_zero() || !charging {
        return decide(&[*ask], &mut [None], charging)[0];
    }
    ask.tier.node.meters.degraded.add(1);
    foregone(ask).unwrap_or_else(|| {
        local_answer(ask, ask.tier.local.check_cost(ask.id.to_le_bytes(), ask.cost))
    })
}

/// Decides the asks that have no answer yet, all or nothing with those that have.
pub(crate) fn decide(asks: &[Ask<'_>], answers: &mut [Option<Answer>], charging: bool) -> Answers {
    if let Some(first) = answers.iter().position(Option::is_none) {
        asks[first].tier.node.meters.degraded.add(1);
        for (ask, answer) in asks.iter().zip(&mut *answers).filter(|(_, answer)| answer.is_none()) {
            *answer = foregone(ask);
        }
        decide_group(asks, answers, ENFORCING, charging);
        while let Some(undecided) = answers.iter().position(Option::is_none) {
            decide_group(asks, answers, asks[undecided].group, charging);
        }
    }
    answers.iter().flatten().copied().collect()
}

fn decide_group(asks: &[Ask<'_>], answers: &mut [Option<Answer>], group: u32, charging: bool) {
    let mut members: SmallVec<[(usize, [u8; 8]); 4]> = smallvec![];
    let mut refused = false;
    for (i, ask) in asks.iter().enumerate() {
        match &answers[i] {
            None if ask.group == group => members.push((i, ask.id.to_le_bytes())),
            Some(answer) if [ENFORCING, group].contains(&ask.group) => {
                refused |= !answer.is_allowed()
            }
            _ => {}
        }
    }
    let mut charges: SmallVec<[floodweir::Charge<'_>; 4]> = (members.iter())
        .map(|(i, id)| {
            floodweir::Charge::new(&asks[*i].tier.local, id, asks[*i].cost)
                .max_wait(asks[*i].max_wait)
        })
        .collect();
    let decide = if charging && !refused { floodweir::check_all } else { floodweir::peek_all };
    decide(&mut charges);
    for ((i, _), charge) in members.iter().zip(&charges) {
        answers[*i] = Some(local_answer(&asks[*i], charge.decision()));
    }

    let mut struck: SmallVec<[&Ask<'_>; 2]> = smallvec![];
    for ((i, _), charge) in members.iter().zip(&charges) {
        let ask = &asks[*i];
        let Some((ban, bans)) = ask.ban.and_then(|ban| Some((ban, ban.bans.as_ref()?))) else {
            continue;
        };
        if !charging
            || !ask.is_strike(&charge.decision())
            || struck.iter().any(|other| other.shares_ban_with(ask))
        {
            continue;
        }
        struck.push(ask);
        if let Some(length) = bans.strike_locally(&ban.local, ask.id, ban.node.clock.now_ns()) {
            for (j, _) in members.iter().filter(|(j, _)| asks[*j].shares_ban_with(ask)) {
                answers[*j] =
                    answers[*j].map(|own| Answer::banning(length, &own.decision, Source::Local));
            }
        }
    }
}
