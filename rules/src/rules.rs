//! The running rules, and the calls that an integration makes for each request.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::decide::{Evaluation, MAX_TARGET, Skip, Source, Stage};
use crate::persist::{self, Saver};
use crate::state::RuleSet;
use crate::{
    Call, Config, Error, Hit, Identity, Options, Reason, Request, Signals, Ticket, UnknownName,
    Verdict,
};

/// Running rules, with their state. Clones share it.
#[derive(Clone)]
pub struct Rules(Arc<Shared>);

struct Shared {
    current: ArcSwap<RuleSet>,
    options: Options,
    /// It is held through a reload, so that reloads take turns.
    life: Mutex<Life>,
}

struct Life {
    is_closed: bool,
    saver: Option<Saver>,
}

impl Rules {
    /// Starts the rules. It succeeds with Redis down.
    pub fn new(config: Config) -> Result<Self, Error> {
        Self::with_options(config, Options::default())
    }

    /// Starts the rules with the application's options.
    pub fn with_options(config: Config, options: Options) -> Result<Self, Error> {
        let file = persist::lock(&config, &options)?;
        let set = Arc::new(persist::load(config, &options, file.as_ref())?);
        let saver = file.map(|file| Saver::start(file, set.clone())).transpose()?;
        let life = Mutex::new(Life { is_closed: false, saver });
        Ok(Self(Arc::new(Shared { current: set.into(), options, life })))
    }

    /// Replaces the rules in one step. A rule keeps its state by name, and open tickets finish on the old rules.
    /// After an error, the old rules go on.
    pub fn reload(&self, config: Config) -> Result<(), Error> {
        let life = self.0.life.lock();
        let old = self.0.current.load_full();
        persist::check_reload(&old.config, &config, &self.0.options)?;
        let new = Arc::new(RuleSet::new(
            config,
            &self.0.options,
            old.runtime.clone(),
            (Some(&old), None),
        )?);
        if life.is_closed {
            new.connection.close();
        }
        self.0.current.store(new.clone());
        life.saver.iter().for_each(|saver| saver.follow(new.clone()));
        Ok(())
    }

    /// Saves and frees the state file, as dropping the last clone does. It also stops and joins the Redis thread, as
    /// dropping the last clone and ticket does. Later calls decide as in an outage.
    pub fn close(&self) {
        let mut life = self.0.life.lock();
        life.is_closed = true;
        let saver = life.saver.take();
        drop(life);
        drop(saver);
        self.current().connection.close();
    }

    /// After [`close`](Self::close), connects to Redis as a new node, and takes the state file again. Local rules keep
    /// their state.
    pub fn reopen(&self) -> Result<(), Error> {
        let mut life = self.0.life.lock();
        if life.is_closed {
            let old = self.0.current.load_full();
            let file = persist::lock(&old.config, &self.0.options)?;
            let mut new = RuleSet::new(
                old.config.clone(),
                &self.0.options,
                old.runtime.clone(),
                (Some(&old), None),
            )?;
            new.generation = old.generation;
            let new = Arc::new(new);
            self.0.current.store(new.clone());
            *life = Life {
                is_closed: false,
                saver: file.map(|file| Saver::start(file, new)).transpose()?,
            };
        }
        Ok(())
    }

    /// Saves the state file now, as after a grant that must not be lost. It does nothing if there is none.
    pub fn save(&self) -> Result<(), Error> {
        self.0.life.lock().saver.as_ref().map_or(Ok(()), Saver::save)
    }

    /// The number of reloads so far.
    pub fn generation(&self) -> u64 {
        self.current().generation
    }

    #[inline]
    pub(crate) fn current(&self) -> arc_swap::Guard<Arc<RuleSet>> {
        self.0.current.load()
    }

    /// Applies every rule to a request whose caller is known, or known to be anonymous.
    #[inline]
    pub fn check(&self, request: &Request, identity: &Identity) -> Ticket {
        self.current().check(request, identity)
    }

    /// Applies the rules that need no identity, and leaves the others to [`Ticket::identify`].
    ///
    /// If authentication answers the request itself, call [`Ticket::unauthenticated`] instead. While an address has
    /// used up its wrong passwords, a request from there that [has a password](Request::has_password) is refused here.
    #[inline]
    pub fn begin(&self, request: &Request) -> Ticket {
        self.current().start(request, &Identity::default(), Stage::Begin, None)
    }

    /// Like [`check`](Self::check), and reports each rule and key that applied. Shared rules have not answered by then.
    #[inline]
    pub fn check_traced(
        &self,
        request: &Request,
        identity: &Identity,
        trace: &mut dyn FnMut(&Hit),
    ) -> Ticket {
        self.current().start(request, identity, Stage::All, Some(trace))
    }

    /// Reports each rule and key that a request matches, and asks no limit. Returns false if its target is too long for
    /// that.
    #[inline]
    pub fn trace(
        &self,
        request: &Request,
        identity: &Identity,
        trace: &mut dyn FnMut(&Hit),
    ) -> bool {
        let (set, mut evaluation) = (self.current(), Evaluation::default());
        let skip = evaluation.select(&set, request, identity, Stage::All);
        evaluation.trace(&set, &mut |_, hit| trace(hit));
        skip != Some(Skip::TooLong)
    }

    /// Calls one of the named `limiters`.
    pub fn acquire(&self, limiter: &str, call: &Call) -> Result<Ticket, UnknownName> {
        let set = self.current();
        let known = || set.config.limiters.iter().map(|spec| &*spec.name);
        let index = set
            .limiters
            .get(limiter)
            .ok_or_else(|| UnknownName::new("limiter", limiter, known()))?;
        let mut evaluation = Evaluation::default();
        evaluation.select_call(&set, *index, call);
        let progress = evaluation.charge(&set);
        Ok(Ticket::new(&set, &mut evaluation, progress))
    }

    /// Whether `limiters` has this name.
    pub fn has_limiter(&self, name: &str) -> bool {
        self.current().limiters.contains_key(name)
    }

    /// Whether a field of such a request's form matters, so that the form has to be read.
    pub fn reads_form(&self, method: &[u8], target: &[u8]) -> bool {
        self.reads(method, target, |_| true)
    }

    /// Whether this field of such a request's form matters: as a `param:` key or test, or as the `_method` of a POST.
    pub fn reads_field(&self, method: &[u8], target: &[u8], name: &str) -> bool {
        self.reads(method, target, |field| field == name)
    }

    fn reads(&self, method: &[u8], target: &[u8], wanted: impl Fn(&str) -> bool) -> bool {
        let set = self.current();
        target.len() <= MAX_TARGET && set.router.reads_form(&set.config, method, target, wanted)
    }

    /// The client as an `ip` key has it, for use as a named limiter's key: `192.0.2.1`, `2001:db8::/64`, `unix` or `none`.
    pub fn client_address(&self, request: &Request) -> String {
        self.current().config.proxies.client_text(request)
    }

    /// Shows the key of a [`Hit`] as these rules' records do, with secrets masked.
    pub fn key_label(&self, key: &[u8]) -> String {
        self.current().runtime.mask.label(key)
    }

    /// Tells adaptive rules how loaded this node is. Call it about once a second.
    pub fn report(&self, signals: Signals) {
        let set = self.current();
        let now = set.runtime.clock.now();
        set.rules.iter().for_each(|rule| rule.adapt(&signals, now));
    }
}

impl RuleSet {
    pub fn check(self: &Arc<Self>, request: &Request, identity: &Identity) -> Ticket {
        let source = self.source(request, identity, Stage::All);
        match source.as_ref().ok().and_then(|source| self.admit(source, Stage::All)) {
            Some(verdict) => Ticket::closed(verdict),
            None => self.evaluate(&source, Stage::All, None),
        }
    }

    fn start(
        self: &Arc<Self>,
        request: &Request,
        identity: &Identity,
        stage: Stage,
        trace: Option<&mut dyn FnMut(&Hit)>,
    ) -> Ticket {
        self.evaluate(&self.source(request, identity, stage), stage, trace)
    }

    #[inline(never)]
    fn evaluate(
        self: &Arc<Self>,
        source: &Result<Source, Skip>,
        stage: Stage,
        trace: Option<&mut dyn FnMut(&Hit)>,
    ) -> Ticket {
        let mut evaluation = Evaluation::default();
        match source {
            Ok(source) => _ = evaluation.select_from(self, source, stage),
            Err(Skip::TooLong) if self.enforces => {
                self.runtime.count_request(false);
                return Ticket::closed(Verdict { reason: Reason::Malformed, ..Verdict::default() });
            }
            Err(_) => {}
        }
        let progress = evaluation.charge(self);
        if let Some(trace) = trace {
            evaluation.trace(self, &mut |_, hit| trace(hit));
        }
        Ticket::new(self, &mut evaluation, progress)
    }
}

impl std::fmt::Debug for Rules {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rules").field("generation", &self.generation()).finish_non_exhaustive()
    }
}
