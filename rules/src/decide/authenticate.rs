//! What happens between a request's two steps: wrong passwords, and requests that authentication answers itself.

use std::time::Duration;

use super::check::{KeyCheck, Kind, PlanRef};
use super::{Evaluation, Progress, Stage};
use crate::key::{WRONG_PASSWORDS, starts_with_address};
use crate::state::RuleSet;
use crate::{Identity, Request};

const UNAUTHORIZED: u16 = 401;

/// What a host can tell an evaluation that waits for an identity. It borrows nothing, so it can wait its turn.
#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost each identified request an allocation"
)]
pub(crate) enum AuthenticationStep {
    FoundPassword,
    /// Authentication answers the request itself with this status.
    Unauthenticated(u16),
    Identified {
        /// The checks of the rules that need an identity.
        selected: Evaluation,
        is_known: bool,
        has_password: bool,
        /// Whether the host is sure that a password was checked, whatever the path.
        is_checked: bool,
    },
}

impl AuthenticationStep {
    pub fn identified(
        set: &RuleSet,
        request: &Request,
        identity: &Identity,
        is_checked: bool,
    ) -> Self {
        let mut selected = Evaluation::default();
        selected.select(set, request, identity, Stage::Identify);
        Self::Identified {
            selected,
            is_known: !identity.is_anonymous(),
            has_password: request.has_password,
            is_checked,
        }
    }
}

impl Evaluation {
    pub fn authenticate(&mut self, set: &RuleSet, step: AuthenticationStep) -> Progress {
        match step {
            AuthenticationStep::FoundPassword => self.add_password_checks(set),
            AuthenticationStep::Unauthenticated(status) => self.count_as_anonymous(set, status),
            AuthenticationStep::Identified { selected, is_known, has_password, is_checked } => {
                if has_password && !is_known {
                    // Authentication often skips excluded paths, to which a browser sends its right password too.
                    if !is_checked {
                        self.spare_excluded();
                    }
                    self.count_wrong_password(set, UNAUTHORIZED);
                }
                if is_known {
                    self.checks.retain(|check| check.kind != Kind::Preflight);
                }
                // Parallel guesses may have used up the count since the first look. The right one must not stand out then.
                self.start_second_step(|check| {
                    (is_known && check.kind == Kind::Password).then_some(Kind::Password)
                });
                let offset = self.keys.len();
                self.keys.append(&selected.keys);
                for check in selected.checks {
                    self.checks.push(KeyCheck {
                        key: offset + check.key.start..offset + check.key.end,
                        ..check
                    });
                }
            }
        }
        self.charge(set)
    }

    /// Adds a look at the address's wrong passwords, under each rule that waits for an identity.
    pub(super) fn add_password_checks(&mut self, set: &RuleSet) {
        if self.checks.iter().any(|check| check.kind == Kind::Password) {
            return;
        }
        for index in 0..self.checks.len() {
            let check = &self.checks[index];
            let spec = &check.rule(set).spec;
            let is_shared = || spec.has_shared_key() && !starts_with_address(self.key(check));
            // A rule for one customer must not set how many wrong passwords every address gets.
            if check.is_deferred() && !spec.conditions.name_callers() && !is_shared() {
                let key = [&[WRONG_PASSWORDS], self.key(check)].concat();
                let plan = PlanRef::Listed {
                    index: check.rule(set).wrong_passwords_plan() as u16,
                    is_customer: false,
                };
                let place = self.keys.len()..self.keys.len() + key.len();
                let look = KeyCheck { cost: 0, plan, key: place, ..check.again_as(Kind::Password) };
                self.keys.append(&key);
                self.checks.push(look);
            }
        }
    }

    fn count_wrong_password(&mut self, set: &RuleSet, status: u16) {
        self.settle_at(set, |check| check.kind == Kind::Password && check.counts(set, status), 1);
    }

    /// Earlier charges stay, even on a refusal, and only its permits are left to release afterwards.
    fn count_as_anonymous(&mut self, set: &RuleSet, status: u16) {
        self.end(set, status);
        // A CORS filter answers a browser's preflight itself, and that is no failure.
        if !(self.is_preflight && status / 100 == 2) {
            self.count_wrong_password(set, status);
        }
        if status != UNAUTHORIZED {
            self.spare_waived();
        }
        self.checks.iter_mut().for_each(|check| check.charged.clear());
        self.start_second_step(|check| {
            (check.kind == Kind::Anonymous && check.counts(set, status)).then_some(Kind::Plain)
        });
        (self.max_wait, self.has_ended) = (Some(Duration::ZERO), true);
    }

    /// Gives back the charges that `count-status` does not count, and counts a preflight that failed.
    pub fn end(&mut self, set: &RuleSet, status: u16) {
        self.count_failed_preflight(set, status);
        self.refund(set, |check| check.is_charge() && !check.counts(set, status));
    }

    /// Of the checks that are not the request's own charges, it asks again those to which `next` gives a kind.
    fn start_second_step(&mut self, next: impl Fn(&KeyCheck) -> Option<Kind>) {
        self.checks.retain(|check| {
            check.is_charge()
                || check.kind == Kind::Preflight
                || next(check).map(|kind| *check = check.again_as(kind)).is_some()
        });
    }
}
