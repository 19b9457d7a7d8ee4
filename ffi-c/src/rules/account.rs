//! One key of running rules: naming it, looking at it, and changing it.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use ::floodweir_rules::{Account, AccountError, KeyState};

use super::request::with_identity;
use crate::clock::nanos;
use crate::confirm::confirm;
use crate::floodweir_result::{self, FLOODWEIR_INVALID_ARGUMENT};
use crate::pointer::{Growable, read_growable, required, text, utf8};
use crate::quota::pause_length;
use crate::result::{Fallible, fail, fence, release};
use crate::text::c_string;
use crate::{floodweir_identity, floodweir_rules, floodweir_str};

/// One key of a rule or limiter, and what you know of it. Get it from floodweir_rules_account, or
/// zero it and then set `size` and what you have. Empty means absent.
#[repr(C)]
#[derive(Default)]
pub struct floodweir_account {
    /// `sizeof(floodweir_account)`.
    pub size: usize,
    /// A rule's key as records show it, such as "tenant=acme", or a limiter's key.
    pub key: floodweir_str,
    /// A plan's name, or the customer's custom limits. By default, those that it last used.
    pub plan: floodweir_str,
    /// The customer's billing date. Without it, a window that is in use keeps its end.
    pub anchor: floodweir_str,
}

// SAFETY: integers and raw pointers of one size.
unsafe impl Growable for floodweir_account {}

/// The struct that C reads, then the text that it points into.
#[repr(C)]
struct OwnedAccount {
    account: floodweir_account,
    texts: [String; 3],
}

impl From<AccountError> for floodweir_result {
    fn from(error: AccountError) -> Self {
        match error {
            AccountError::UnknownName(error) => error.into(),
            error => fail(FLOODWEIR_INVALID_ARGUMENT, error),
        }
    }
}

unsafe fn read_account(account: *const floodweir_account) -> Fallible<Account> {
    required((!account.is_null()).then_some(()), "account")?;
    // SAFETY: the header's contract for pointers.
    let raw = unsafe { read_growable(account, "account") }?;
    // SAFETY: as above.
    let read =
        |text: floodweir_str, name| utf8(unsafe { text.read(name) }?, name).map(String::from);
    Ok(Account {
        key: read(raw.key, "account.key")?,
        plan: read(raw.plan, "account.plan")?,
        anchor: read(raw.anchor, "account.anchor")?,
    })
}

/// The account that a rule charges for this caller, with its plan and billing date. The rule's key
/// must have an alternative that the caller alone fills, such as `tenant`. Each string has a NUL
/// after it, and lives until floodweir_account_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_account(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    identity: *const floodweir_identity,
    account: Option<&mut MaybeUninit<*mut floodweir_account>>,
) -> floodweir_result {
    fence(|| {
        let (rules, out) = (&required(rules, "rules")?.0, required(account, "account")?);
        // SAFETY: the header's contract for pointers.
        let found = unsafe {
            let name = text(name, "name")?;
            with_identity(identity, |identity| rules.account(name, identity))??
        };
        let texts = [found.key, found.plan, found.anchor].map(|text| text + "\0");
        let [key, plan, anchor] = texts
            .each_ref()
            .map(|text| floodweir_str { data: text.as_ptr().cast(), len: text.len() - 1 });
        let account = floodweir_account { size: size_of::<floodweir_account>(), key, plan, anchor };
        out.write(Box::into_raw(Box::new(OwnedAccount { account, texts })).cast());
        Ok(())
    })
}

/// Frees an account that floodweir_rules_account made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_account_free(account: *mut floodweir_account) {
    if !account.is_null() {
        // SAFETY: it came from `floodweir_rules_account`, and the caller frees it once.
        release(unsafe { Box::from_raw(account.cast::<OwnedAccount>()) });
    }
}

/// Where a key stands with one limit. It and its string are valid only during the callback.
#[repr(C)]
pub struct floodweir_key_state {
    /// The limit.
    pub limit: *const c_char,
    /// The largest cost that it would pass now.
    pub remaining: u64,
    /// The wait until all of it is available again.
    pub reset_after_ns: u64,
    /// What is left of the key's ban; 0 if it has none.
    pub banned_for_ns: u64,
    /// Whether the figures come from Redis.
    pub shared: bool,
    /// Whether they should have, and are only this node's.
    pub degraded: bool,
    /// The cost that counts against it, debt included. For `concurrent`, the permits that are held.
    pub used: u64,
    /// What has been added to the current window.
    pub granted: u64,
    /// When `reset_after_ns` is over, in Unix time.
    pub resets_at_ns: u64,
    /// What is left of the key's pause; 0 if it has none.
    pub paused_for_ns: u64,
}

fn show(
    key: KeyState,
    visit: extern "C" fn(*mut c_void, &floodweir_key_state),
    context: *mut c_void,
) {
    for state in key.limits {
        let limit = c_string(state.limit);
        let state = floodweir_key_state {
            limit: limit.as_ptr(),
            remaining: state.remaining,
            reset_after_ns: nanos(state.reset_after),
            banned_for_ns: key.banned_for.map_or(0, nanos),
            shared: key.shared,
            degraded: state.degraded,
            used: state.used,
            granted: state.granted,
            resets_at_ns: nanos(state.resets_at),
            paused_for_ns: key.paused_for.map_or(0, nanos),
        };
        visit(context, &state);
    }
}

/// Shows where an account stands with each limit of a rule or limiter. It charges nothing, and
/// blocks while Redis answers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_usage(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    account: *const floodweir_account,
    visit: Option<extern "C" fn(context: *mut c_void, state: &floodweir_key_state)>,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let (rules, visit) = (&required(rules, "rules")?.0, required(visit, "visit")?);
        // SAFETY: the header's contract for pointers.
        let (name, account) = unsafe { (text(name, "name")?, read_account(account)?) };
        show(rules.usage(name, &account)?.wait(), visit, context);
        Ok(())
    })
}

/// floodweir_rules_usage for a key with no billing date. `key` is as records show it
/// ("ip=192.0.2.1"), or a limiter's key. `plan` may be "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_peek(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    key: *const c_char,
    plan: *const c_char,
    visit: Option<extern "C" fn(context: *mut c_void, state: &floodweir_key_state)>,
    context: *mut c_void,
) -> floodweir_result {
    fence(|| {
        let (rules, visit) = (&required(rules, "rules")?.0, required(visit, "visit")?);
        // SAFETY: the header's contract for pointers.
        let reply =
            unsafe { rules.peek(text(name, "name")?, text(key, "key")?, text(plan, "plan")?) };
        show(reply?.wait(), visit, context);
        Ok(())
    })
}

/// Adds `amount` to the current window of an account's longest calendar or fixed window, even past
/// the capacity. If `applied` is not NULL, it blocks to say whether there was room and Redis
/// confirmed. After false it may still have been made, so read the usage before you try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_grant(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    account: *const floodweir_account,
    amount: u64,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let (name, account) = unsafe { (text(name, "name")?, read_account(account)?) };
        confirm(required(rules, "rules")?.0.grant(name, &account, amount)?, applied);
        Ok(())
    })
}

/// Holds a key's calls, waiting ones included, for up to 366 days. `key` is as for
/// floodweir_rules_peek. If `applied` is not NULL, it blocks to say whether Redis confirmed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_pause(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    key: *const c_char,
    length_ns: u64,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let (name, key) = unsafe { (text(name, "name")?, text(key, "key")?) };
        confirm(required(rules, "rules")?.0.pause(name, key, pause_length(length_ns)?)?, applied);
        Ok(())
    })
}

/// Gives a key its whole capacity back under a rule or limiter, drops its grant, and lifts its ban
/// and its pause. If `applied` is not NULL, it blocks to say whether Redis confirmed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_reset(
    rules: Option<&floodweir_rules>,
    name: *const c_char,
    key: *const c_char,
    applied: Option<&mut MaybeUninit<bool>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let (name, key) = unsafe { (text(name, "name")?, text(key, "key")?) };
        let reply = required(rules, "rules")?.0.reset(name, key)?;
        confirm(reply, applied);
        Ok(())
    })
}
