//! Puts logged requests to the rules, on the log's own clock.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use floodweir_rules::{Fields, Identity, ManualClock, Peer, Request, Rules, State, Ticket};

use super::belt::Loader;
use super::each::Each;
use super::journal::{Answer, Arrival, Entry, Journal, Met, blame};
use crate::log::record::{Field, Head, Record};

/// What a request is taken to have been answered, where the log does not say.
pub const USUAL_STATUS: u16 = 200;
/// The entries in a journal that is worth sending.
const JOURNAL: usize = 1024;

pub struct Player<'a, W> {
    rules: &'a Rules,
    names: Vec<String>,
    clock: ManualClock,
    each: Option<Each<'a, W>>,
    journal: Journal,
    outgoing: Journal,
    to_tally: Loader<Journal>,
    played: u64,
    /// Requests that wait for their turn, by the time at which they wake and their number.
    asleep: BTreeMap<(u64, u64), (Head, Vec<Met>, Ticket)>,
}

impl<'a, W: Write> Player<'a, W> {
    pub fn new(
        rules: &'a Rules,
        clock: ManualClock,
        each: Option<Each<'a, W>>,
        to_tally: Loader<Journal>,
    ) -> Self {
        let names = rules
            .describe()
            .rules
            .into_iter()
            .map(|rule| rule.name)
            .chain(["preflight".into()])
            .collect();
        Player {
            rules,
            names,
            clock,
            each,
            journal: Journal::default(),
            outgoing: Journal::default(),
            to_tally,
            played: 0,
            asleep: BTreeMap::new(),
        }
    }

    /// Decides a request, which is no earlier than the last.
    pub fn play(&mut self, record: Record) -> io::Result<()> {
        let head = record.head;
        if !self.asleep.is_empty() {
            self.wake(head.time)?;
        }
        self.clock.set(Duration::from_nanos(head.time));

        let (headers, attrs) = (Named(Field::Header, record), Named(Field::Attr, record));
        let mut request = Request { peer: head.peer, headers: &headers, ..Request::default() };
        let mut identity = Identity { attrs: &attrs, ..Identity::default() };
        for (field, text) in record.fields() {
            match field {
                Field::Method => request.method = text,
                Field::Path => request.target = text,
                Field::PeerName => request.peer_name = text,
                Field::User => identity.user = text,
                Field::ApiKey => identity.api_key = text,
                Field::Tenant => identity.tenant = text,
                Field::Plan => identity.plan = text,
                Field::Header | Field::Attr | Field::Value => break,
            }
        }
        let has_method_and_path = !request.method.is_empty() && !request.target.is_empty();
        if request.method.is_empty() {
            request.method = b"GET";
        }
        if request.target.is_empty() {
            request.target = b"/";
        }
        let first = self.journal.hits.len();
        let mut ticket = self
            .rules
            .check_traced(&request, &identity, &mut |hit| self.journal.add_hit(first, hit));
        self.played += 1;
        let has_peer = head.peer != Peer::None || !request.peer_name.is_empty();
        let arrival = Some(Arrival { status: head.status, has_peer, has_method_and_path });
        if let State::Sleep(delay) = ticket.state() {
            let hits = self.journal.hits[first..].to_vec();
            self.note(head.time, first, arrival, None);
            self.asleep.insert((after(head.time, delay), self.played), (head, hits, ticket));
            return Ok(());
        }
        self.end(self.played, &head, first, arrival, ticket)
    }

    /// Lets the requests that still wait have their turn.
    pub fn finish(mut self) -> io::Result<()> {
        self.wake(u64::MAX)?;
        self.send();
        Ok(())
    }

    fn wake(&mut self, until: u64) -> io::Result<()> {
        while let Some(next) = self.asleep.first_entry().filter(|next| next.key().0 <= until) {
            let ((now, number), (head, hits, mut ticket)) = next.remove_entry();
            self.clock.set(Duration::from_nanos(now));
            if let State::Sleep(delay) = ticket.resume() {
                self.asleep.insert((after(now, delay), number), (head, hits, ticket));
            } else {
                let first = self.journal.hits.len();
                self.journal.hits.extend(hits);
                self.end(number, &head, first, None, ticket)?;
            }
        }
        Ok(())
    }

    /// Ends a request whose hits are in the journal from `first` on.
    #[inline(always)]
    fn end(
        &mut self,
        number: u64,
        head: &Head,
        first: usize,
        arrival: Option<Arrival>,
        ticket: Ticket,
    ) -> io::Result<()> {
        let verdict = ticket.verdict();
        if !verdict.is_allowed() {
            blame(&mut self.journal.hits[first..], |rule| {
                verdict.rule() == Some(&self.names[rule])
            });
        }
        let answer = Answer { reason: verdict.reason(), delayed: !verdict.waited().is_zero() };
        self.note(head.time, first, arrival, Some(answer));
        if let Some(each) = &mut self.each {
            each.print(number, head, verdict)?;
        }
        if ticket.is_open() {
            ticket.end(head.status.unwrap_or(USUAL_STATUS), None);
        }
        Ok(())
    }

    #[inline]
    fn note(&mut self, time: u64, first: usize, arrival: Option<Arrival>, answer: Option<Answer>) {
        self.journal.entries.push(Entry {
            time,
            hits: self.journal.hits.len() - first,
            arrival,
            answer,
        });
        if self.journal.entries.len() >= JOURNAL {
            self.send();
        }
    }

    /// Copies in bulk, since a write straight to memory that another core has read stalls the engine's next atomic.
    fn send(&mut self) {
        self.outgoing.entries.append(&mut self.journal.entries);
        self.outgoing.hits.append(&mut self.journal.hits);
        self.outgoing.preflight.clone_from(&self.journal.preflight);
        self.to_tally.send(&mut self.outgoing);
    }
}

fn after(time: u64, delay: Duration) -> u64 {
    time.saturating_add(delay.as_nanos() as u64)
}

/// A record's headers or attributes.
struct Named<'a>(Field, Record<'a>);

impl Fields for Named<'_> {
    fn each<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8])) {
        let mut wanted = false;
        for (field, text) in self.1.fields() {
            if wanted {
                visit(text);
            }
            wanted = field == self.0 && text.eq_ignore_ascii_case(name.as_bytes());
        }
    }
}
