//! What the I/O thread does with a script run's reply. A call is sent again only when Redis says that it did not run it.

use super::discovery::reached_from;
use super::link::Part;
use super::worker::{Step, Worker};
use crate::wire::Reports;

const MOST_REDIRECTS: u8 = 3;

impl Worker {
    pub fn take_step(&mut self, step: Step) {
        let (epoch, parts, reply) = match step {
            Step::Ran { epoch, parts, reply } => (epoch, parts, reply),
            Step::News(news) => return self.hear(news),
        };
        let link = self.links.iter().position(|link| link.epoch == epoch);
        if let Some(link) = link {
            self.links[link].runs_in_flight -= 1;
        }
        let failure = match reply {
            Some(Ok(reply)) => {
                match Reports::new(&reply, parts.iter().map(|part| part.items).sum()) {
                    Some(reports) => return self.deliver(link, &parts, reports),
                    None => Some("the script's reply is malformed".into()),
                }
            }
            Some(Err(error)) => match (error.code(), error.redirect_node(), link) {
                (code, Some((address, _)), Some(link)) if !self.slots.is_empty() => {
                    return self.redirect(link, parts, address, code == Some("ASK"));
                }
                // Nothing ran. Parts that were not split by slot have the slot 0.
                (Some("CROSSSLOT"), ..) if parts[0].slot == 0 => {
                    self.split_by_slot();
                    return parts.iter().for_each(|part| self.route(part.call));
                }
                // The keys of a slot that is moving are in two places. The server is well.
                (Some("TRYAGAIN"), ..) => None,
                _ => Some(error.to_string()),
            },
            None => Some(format!("no answer within {:?}", self.connector.patience)),
        };
        if let (Some(link), Some(failure)) = (link, failure) {
            self.fail(link, failure);
        }
        parts.iter().for_each(|part| self.end_part(part));
    }

    fn deliver(&mut self, link: Option<usize>, parts: &[Part], mut reports: Reports<'_>) {
        for part in parts {
            let mut reports = reports.split_off(part.items);
            // The reply to a call that has timed out is dropped.
            let Some(call) = self.call(part.call) else {
                continue;
            };
            for item in call.items.iter_mut().filter(|item| item.slot == part.slot) {
                item.report = reports.next(item.limit);
            }
            if let Some(link) = link {
                self.links[link].answered_in_time();
            }
            self.end_part(part);
        }
    }

    fn redirect(&mut self, from: usize, parts: Vec<Part>, address: &str, asking: bool) {
        let address = address.rsplit_once(':').zip(self.links[from].address.as_ref());
        let address = address
            .and_then(|((host, port), from)| Some(reached_from(from, host, port.parse().ok()?)));
        let link = address.and_then(|address| self.link_to(&address, parts[0].slot, asking));
        for part in parts {
            match link {
                Some(link) if part.redirects < MOST_REDIRECTS => {
                    self.queue_on(link, Part { redirects: part.redirects + 1, asking, ..part });
                }
                _ => self.end_part(&part),
            }
        }
    }
}
