//! Has the rules decide the requests that a limit could refuse or delay.
//!
//! The first pass showed which clients need more than a limit allows. No other client is ever refused, so the requests
//! that have none of them cannot change an answer, and are left out. That does not hold where tables fill up or
//! requests wait, so then all are decided.

use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::Result;
use floodweir::DEFAULT_MAX_KEYS;
use floodweir_rules::{Config, Needs};

use super::answers::Answers;
use super::arrivals::Arrivals;
use super::belt::joined;
use super::ceiling::Ceilings;
use super::clients::{Clients, MAX_CLIENTS};
use super::hindered::Hindered;
use super::hits::Tracer;
use super::player::Player;
use super::spool::{Entry, Spool};
use super::timing::{Timing, Trial, second_of};

/// The bytes of entries that are worth sending to another thread.
const BATCH: usize = 256 << 10;

/// What the first pass leaves for the second.
pub struct Trials<'a> {
    pub config: &'a Config,
    pub needs: &'a Needs,
    pub tracer: &'a Tracer,
    pub arrivals: &'a Arrivals,
    pub clients: &'a Clients,
}

impl Trials<'_> {
    /// Returns the answers at the logged times, and then under any other timings.
    pub fn run(&self, spool: Spool) -> Result<Vec<Answers>> {
        let hindered = Hindered::new(self.clients);
        let is_entangled = self.config.sets_bounds()
            || self.clients.followed >= MAX_CLIENTS
            || self.needs.waits && !hindered.tiers.is_empty();
        // A table that is full by default refuses nobody, so one trial is enough to show what it forgets.
        let is_crowded = self.clients.most_keys() > DEFAULT_MAX_KEYS / 10 * 9;
        let takes_all = |timing| is_entangled || is_crowded && timing == Timing::Logged;
        let has_timings = self.arrivals.in_whole_seconds > 0 && !hindered.tiers.is_empty();
        let timings =
            &[Timing::Logged, Timing::Best, Timing::Worst][..if has_timings { 3 } else { 1 }];
        thread::scope(|scope| {
            let start = |&timing: &Timing| {
                let (sender, batches) = mpsc::sync_channel(8);
                let (hindered, takes_all) = (&hindered, takes_all(timing));
                (sender, scope.spawn(move || self.try_timing(timing, hindered, takes_all, batches)))
            };
            let (senders, workers): (Vec<_>, Vec<_>) = timings.iter().map(start).unzip();
            let send = |batch: Vec<u8>| {
                let batch = Arc::new(batch);
                // A worker that has failed says so when it is joined.
                senders.iter().for_each(|sender| drop(sender.send(batch.clone())));
            };
            let (mut batch, mut last_second, sends_all) =
                (Vec::new(), 0, takes_all(Timing::Logged));
            if sends_all || !hindered.tiers.is_empty() || self.arrivals.too_long > 0 {
                spool.read(|entry| {
                    if sends_all || hindered.has(entry) {
                        let second = second_of(entry);
                        if std::mem::replace(&mut last_second, second) < second
                            && batch.len() >= BATCH
                        {
                            send(std::mem::take(&mut batch));
                        }
                        batch.extend_from_slice(entry.0);
                    }
                })?;
            }
            send(batch);
            drop(senders);
            workers.into_iter().map(|worker| joined(worker.join())).collect()
        })
    }

    /// A batch has whole seconds.
    fn try_timing(
        &self,
        timing: Timing,
        hindered: &Hindered,
        takes_all: bool,
        batches: mpsc::Receiver<Arc<Vec<u8>>>,
    ) -> Result<Answers> {
        let player = Player::new(self.config, self.tracer, self.arrivals.timeline.clone(), None)?;
        let ceilings = (timing == Timing::Worst)
            .then(|| Ceilings::new(&self.config.describe(), self.clients, hindered));
        let mut trial = Trial::new(player, hindered, ceilings)?;
        for batch in batches {
            let entries: Vec<_> =
                Entry::all(&batch).filter(|&entry| takes_all || hindered.has(entry)).collect();
            for second in entries.chunk_by(|a, b| second_of(*a) == second_of(*b)) {
                trial.play_second(timing, second)?;
            }
        }
        trial.finish()
    }
}
