//! The first pass over the logs. One thread reads them and puts them in order, a second finds the rules and keys that each
//! request meets, and a third follows the clients. No limit is asked until the [trials](super::trials).

use std::cell::Cell;
use std::io::{self, Read};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use floodweir_rules::{Config, Limit, Needs, Request, Rules};

use super::answers::Answers;
use super::arrivals::Arrivals;
use super::belt::{self, Loader, Unloader, joined};
use super::clients::{Clients, Visit};
use super::context::ContextPath;
use super::hits::{Logged, Tracer};
use super::player::{Listener, Player};
use super::spool::{self, Spool};
use super::timeline::Timeline;
use super::trials::Trials;
use crate::log::merge::{Report, Source, merge};
use crate::log::record::{Batch, Draft};

/// The bytes in a batch that is worth sending.
const BATCH: usize = 128 << 10;

pub struct Input<R> {
    pub sources: Vec<Source<R>>,
    pub disorder: Duration,
    pub context: ContextPath,
}

/// All that a replay found.
pub struct Outcome {
    pub report: Report,
    /// The requests that were not under the context path.
    pub outside: u64,
    pub arrivals: Arrivals,
    pub clients: Clients,
    /// The answers at the logged times, and then any under other timings within their seconds.
    pub answers: Vec<Answers>,
    pub needs: Needs,
}

/// What the second thread tells the third.
#[derive(Default)]
struct Journal {
    visits: Vec<Visit>,
    /// Entries for the spool.
    entries: Vec<u8>,
    preflight: Option<Vec<Limit>>,
}

/// A `listener` is told the verdict on every request while the logs are read. Its answers are the only ones, unless
/// `wants_trials`.
pub fn run(
    input: Input<impl Read + Send + 'static>,
    config: &Config,
    rules: &Rules,
    listener: Option<Listener>,
    wants_trials: bool,
) -> Result<Outcome> {
    let ((to_tracer, batches), (to_follower, journals)) = (belt::new(), belt::new());
    let (description, needs) = (rules.describe(), rules.needs());
    let (clients, file_rules) = (Clients::new(&description), description.rules.len());
    let reader = thread::Builder::new().spawn(move || read(input, &to_tracer))?;
    let follower = thread::Builder::new().spawn(move || follow(clients, file_rules, journals))?;

    let (mut tracer, mut arrivals, mut journal) =
        (Tracer::new(&description), Arrivals::new(&description), Journal::default());
    let start = |listener| Player::new(config, &tracer, Timeline::default(), Some(listener));
    let mut player = listener.map(start).transpose()?;
    let drained = batches.drain(|batch: &mut Batch| {
        for record in batch.iter() {
            let logged = Logged::new(record);
            let client = rules.find_client(&logged.request());
            // With the client as its peer, the request's hops are not walked again.
            let peer = if client.is_trusted { record.head.peer } else { client.address };
            tracer.hits.is_too_long = !tracer.trace(&logged, |request, identity, trace| {
                rules.trace(&Request { peer, ..*request }, identity, trace)
            });
            let (head, hits) = (logged.head(), &tracer.hits);
            arrivals.add(&logged, client, hits, rules);
            journal.visits.extend(hits.met.iter().map(|met| Visit {
                time: head.time,
                digest: met.digest,
                cost: met.cost,
                duration: head.duration,
                rule: met.rule,
                tier: met.tier,
                kept: met.kept,
                whole_second: head.whole_second,
                is_malformed: met.refused,
            }));
            if wants_trials && (hits.is_too_long || !hits.met.is_empty()) {
                spool::pack(record, hits, &mut journal.entries);
            }
            if let Some(player) = &mut player {
                player.play(&logged)?;
            }
        }
        batch.clear();
        journal.preflight.clone_from(&tracer.preflight);
        // A follower that has stopped says why when it is joined.
        if to_follower.send(&mut journal) {
            Ok(())
        } else {
            Err(io::Error::other("no clients are followed"))
        }
    });
    drop(to_follower);
    let (clients, spool) = joined(follower.join()).with_context(|| {
        let folder = std::env::temp_dir();
        format!(
            "cannot write a temporary file in {}; set TMPDIR to a folder with room",
            folder.display()
        )
    })?;
    drained?;
    let mut answers = Vec::from_iter(player.map(Player::finish).transpose()?);
    let (report, outside) = joined(reader.join())?;
    if wants_trials {
        answers = Trials {
            config,
            needs: &needs,
            tracer: &tracer,
            arrivals: &arrivals,
            clients: &clients,
        }
        .run(spool)?;
    }
    Ok(Outcome { report, outside, arrivals, clients, answers, needs })
}

/// Also returns how many requests were not under the context path.
fn read(input: Input<impl Read>, to_tracer: &Loader<Batch>) -> Result<(Report, u64)> {
    let (mut batch, mut draft, stop, mut outside) =
        (Batch::default(), Draft::default(), Cell::new(false), 0);
    let report = merge(input.sources, input.disorder, &stop, |record| {
        match input.context.strip(record, &mut draft) {
            Some(record) => batch.push(record),
            None => outside += 1,
        }
        if batch.size() >= BATCH {
            stop.set(!to_tracer.send(&mut batch));
        }
    });
    to_tracer.send(&mut batch);
    Ok((report?, outside))
}

fn follow(
    mut clients: Clients,
    file_rules: usize,
    journals: Unloader<Journal>,
) -> io::Result<(Clients, Spool)> {
    let mut spool = Spool::new();
    journals.drain(|journal| {
        if let Some(limits) =
            journal.preflight.as_ref().filter(|_| clients.rules.len() == file_rules)
        {
            clients.add_preflight(limits);
        }
        clients.add(&journal.visits);
        journal.visits.clear();
        spool.write(&journal.entries).map(|()| journal.entries.clear())
    })?;
    clients.finish();
    Ok((clients, spool))
}
