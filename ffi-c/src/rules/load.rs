//! Loading and reloading rules.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use ::floodweir_rules::{Config, Options, Rules, UnknownName};

use crate::floodweir_result::{
    self, FLOODWEIR_INVALID_RULES, FLOODWEIR_STATE_FILE_ERROR, FLOODWEIR_UNKNOWN_NAME,
};
use crate::pointer::{Growable, bytes, file_path, invalid, read_growable, required};
use crate::result::{Fallible, fail, fence, release};
use crate::{floodweir_clock, floodweir_credentials_provider};

/// A `floodweir:` block and the state of its rules.
pub struct floodweir_rules(pub(crate) Rules);

/// A flag of the rules' options: neither load nor save, whatever `state-file` says.
pub const FLOODWEIR_RULES_IGNORE_STATE_FILE: usize = 1;
/// For this project's tests, and so not in the header: Redis decides on the manual clock too.
const REDIS_USES_CLOCK: usize = 1 << 30;

/// What a rules file cannot say. Zero it, then set `size`.
#[repr(C)]
#[derive(Default)]
pub struct floodweir_rules_options {
    /// `sizeof(floodweir_rules_options)`.
    pub size: usize,
    /// A manual clock, or NULL for the system's.
    pub clock: *mut floodweir_clock,
    /// Gives the credentials for each new connection to Redis, or NULL.
    pub credentials: *mut floodweir_credentials_provider,
    /// 0 or FLOODWEIR_RULES_IGNORE_STATE_FILE.
    pub flags: usize,
}

// SAFETY: integers and raw pointers of one size.
unsafe impl Growable for floodweir_rules_options {
    const MIN_SIZE: usize = std::mem::offset_of!(Self, credentials);
}

impl From<::floodweir_rules::Error> for floodweir_result {
    fn from(error: ::floodweir_rules::Error) -> Self {
        fail(FLOODWEIR_INVALID_RULES, error)
    }
}

impl From<UnknownName> for floodweir_result {
    fn from(error: UnknownName) -> Self {
        fail(FLOODWEIR_UNKNOWN_NAME, error)
    }
}

unsafe fn read_file(path: *const c_char) -> Fallible<Config> {
    // SAFETY: the header's contract for pointers.
    Ok(Config::from_file(unsafe { file_path(path) }?)?)
}

unsafe fn read_yaml(yaml: *const c_char, len: usize) -> Fallible<Config> {
    // SAFETY: the header's contract for pointers.
    let yaml = unsafe { bytes(yaml.cast(), len, "yaml") }?;
    Ok(Config::from_yaml(yaml, "yaml")?)
}

unsafe fn start(
    config: Config,
    options: *const floodweir_rules_options,
) -> Fallible<Box<floodweir_rules>> {
    // SAFETY: the header's contract for pointers.
    let (clock, provider, flags) = unsafe {
        let options = read_growable(options, "options")?;
        (options.clock.as_ref(), options.credentials.as_ref(), options.flags)
    };
    if flags & !(FLOODWEIR_RULES_IGNORE_STATE_FILE | REDIS_USES_CLOCK) != 0 {
        return Err(invalid("options.flags", "has an unknown flag"));
    }
    let options = Options {
        clock: floodweir_clock::or_system(clock),
        credentials: provider.map(|provider| provider.0.clone()),
        ignore_state_file: flags & FLOODWEIR_RULES_IGNORE_STATE_FILE != 0,
        redis_uses_clock: flags & REDIS_USES_CLOCK != 0,
        ..Options::default()
    };
    let rules = Rules::with_options(config, options)?;
    Ok(Box::new(floodweir_rules(rules)))
}

/// Loads the `floodweir:` block of a YAML file. `options` may be NULL. It works with Redis down.
/// For a bad file, floodweir_last_error() has a line for each mistake, with its place and fix.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_from_file(
    path: *const c_char,
    options: *const floodweir_rules_options,
    rules: Option<&mut MaybeUninit<Box<floodweir_rules>>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        required(rules, "rules")?.write(unsafe { start(read_file(path)?, options) }?);
        Ok(())
    })
}

/// As floodweir_rules_from_file, from text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_from_yaml(
    yaml: *const c_char,
    yaml_len: usize,
    options: *const floodweir_rules_options,
    rules: Option<&mut MaybeUninit<Box<floodweir_rules>>>,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        required(rules, "rules")?.write(unsafe { start(read_yaml(yaml, yaml_len)?, options) }?);
        Ok(())
    })
}

/// Replaces the rules in one step, while other threads use them. A rule keeps its state by name,
/// and a bad file leaves the old rules running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_reload_file(
    rules: Option<&floodweir_rules>,
    path: *const c_char,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let config = unsafe { read_file(path) }?;
        Ok(required(rules, "rules")?.0.reload(config)?)
    })
}

/// As floodweir_rules_reload_file, from text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_rules_reload_yaml(
    rules: Option<&floodweir_rules>,
    yaml: *const c_char,
    yaml_len: usize,
) -> floodweir_result {
    fence(|| {
        // SAFETY: the header's contract for pointers.
        let config = unsafe { read_yaml(yaml, yaml_len) }?;
        Ok(required(rules, "rules")?.0.reload(config)?)
    })
}

/// Saves the `state-file` now, as after a grant that must not be lost, and blocks until it is on
/// disk. It does nothing if the rules have none.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_rules_save(rules: Option<&floodweir_rules>) -> floodweir_result {
    fence(|| {
        required(rules, "rules")?.0.save().map_err(|error| fail(FLOODWEIR_STATE_FILE_ERROR, error))
    })
}

/// Frees the rules, and saves their `state-file`. Their Redis thread is joined once their tickets
/// are freed too.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_rules_free(rules: Option<Box<floodweir_rules>>) {
    release(rules);
}
