//! `state-file`: loading the local state at start, and saving it at intervals and at the end.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Instant;

use floodweir::backend::{Saved, StateFile, spawn};
use parking_lot::Mutex;

use crate::state::{MASK_PART, RuleSet, Runtime};
use crate::{Config, Error, Event, Options};

/// What the file says that it is for.
const KIND: &str = "rules";

fn setting_error(error: impl ToString) -> Error {
    Error::new("", "floodweir.state-file", error.to_string())
}

fn path_of<'c>(config: &'c Config, options: &Options) -> Option<&'c Path> {
    config.state_file.as_deref().filter(|_| !options.ignore_state_file)
}

/// Takes the lock of the rules' state file, if they have one.
pub(crate) fn lock(config: &Config, options: &Options) -> Result<Option<StateFile>, Error> {
    path_of(config, options).map(StateFile::lock).transpose().map_err(setting_error)
}

/// The secret of the digests comes from the file, so it cannot change under running rules.
pub(crate) fn check_reload(old: &Config, new: &Config, options: &Options) -> Result<(), Error> {
    match path_of(old, options) == path_of(new, options) {
        true => Ok(()),
        false => {
            Err(setting_error("this is read only at start; restart to add, change or remove it"))
        }
    }
}

/// Starts the rules from what the file holds. A damaged one is set aside.
pub(crate) fn load(
    config: Config,
    options: &Options,
    file: Option<&StateFile>,
) -> Result<RuleSet, Error> {
    let start = |config: Config, saved: Option<&Saved>| {
        let runtime = Arc::new(Runtime::new(options, config.max_memory, saved));
        RuleSet::new(config, options, runtime, (None, saved))
    };
    let Some(file) = file else { return start(config, None) };
    let damage = match StateFile::read(file.path(), KIND, &options.clock) {
        Ok(None) => return start(config, None),
        Ok(Some(saved)) => match start(config.clone(), Some(&saved)) {
            Ok(set) => return Ok(set),
            Err(error) => error.to_string(),
        },
        Err(error @ floodweir::Error::DamagedState(_)) => error.to_string(),
        Err(error) => return Err(setting_error(error)),
    };
    // If the rules do not start without the file either, it was not at fault.
    let set = start(config, None)?;
    let aside = file.set_aside().map_err(setting_error)?;
    let error =
        format!("{damage}; it is now {}, and every local count starts over", aside.display());
    set.runtime.events.emit(Event::StateFileError { error });
    Ok(set)
}

/// The thread that saves. Dropping this saves once more, and frees the file.
pub(crate) struct Saver {
    target: Arc<Mutex<Target>>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
    process: u32,
}

struct Target {
    file: StateFile,
    set: Arc<RuleSet>,
    /// The error that was last reported, so that a full disk is not at every interval.
    failure: Option<String>,
}

impl Target {
    fn save(&mut self) -> Result<(), floodweir::Error> {
        let Runtime { secret, clock, mask, state_errors, .. } = &*self.set.runtime;
        let saved = self.file.write(KIND, *secret, clock, |out| {
            out.write_block(MASK_PART, &[&mask.0])?;
            self.set.rules.iter().try_for_each(|rule| rule.save(out))
        });
        state_errors.fetch_add(saved.is_err().into(), Relaxed);
        saved
    }

    fn save_or_report(target: &Mutex<Self>) {
        let mut target = target.lock();
        let failure = target.save().err().map(|error| error.to_string());
        let is_news = std::mem::replace(&mut target.failure, failure.clone()) != failure;
        let events = target.set.runtime.events.clone();
        drop(target);
        if let Some(error) = failure.filter(|_| is_news) {
            events.emit(Event::StateFileError { error });
        }
    }
}

impl Saver {
    pub fn start(file: StateFile, set: Arc<RuleSet>) -> Result<Self, Error> {
        let (target, (wake, woken)) =
            (Arc::new(Mutex::new(Target { file, set, failure: None })), channel());
        let shared = target.clone();
        let work = move || {
            let mut last = Instant::now();
            loop {
                let due = last + shared.lock().set.config.state_interval;
                match woken.recv_timeout(due.saturating_duration_since(Instant::now())) {
                    Ok(()) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => {
                        last = Instant::now();
                        Target::save_or_report(&shared);
                    }
                }
            }
        };
        let thread = spawn("floodweir-state", work).map_err(setting_error)?;
        Ok(Self { target, running: Some((wake, thread)), process: std::process::id() })
    }

    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// Goes on with reloaded rules, and their interval.
    pub fn follow(&self, set: Arc<RuleSet>) {
        if let Some((wake, _)) = self.running.as_ref().filter(|_| !self.is_inherited()) {
            self.target.lock().set = set;
            let _ = wake.send(());
        }
    }

    pub fn save(&self) -> Result<(), Error> {
        match self.is_inherited() {
            true => Err(setting_error(
                "a forked process cannot save its parent's rules; load them after the fork, with a file for each process",
            )),
            false => self.target.lock().save().map_err(setting_error),
        }
    }
}

impl Drop for Saver {
    fn drop(&mut self) {
        let Some((wake, thread)) = self.running.take() else { return };
        if self.is_inherited() {
            log::error!(target: "floodweir", "{}", self.save().err().map(|error| error.to_string()).unwrap_or_default());
            return std::mem::forget((wake, thread));
        }
        drop(wake);
        // An event's subscriber may drop the rules, and a thread cannot join itself.
        if thread.thread().id() != std::thread::current().id() {
            let _ = thread.join();
        }
        Target::save_or_report(&self.target);
    }
}
