//! The lines of `--each`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use floodweir_rules::Verdict;
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use crate::log::record::Head;
use crate::log::time;

/// Prints verdicts in the order in which their requests arrived, though one that waits is decided later.
pub struct Each<'a, W> {
    files: &'a [String],
    out: W,
    printed: u64,
    early: BTreeMap<u64, Vec<u8>>,
}

#[derive(Serialize)]
struct Line<'a> {
    status: u16,
    rule: Option<&'a str>,
    #[serde(serialize_with = "headers")]
    headers: &'a Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited: Option<f64>,
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    line: u64,
}

fn headers<S: Serializer>(verdict: &Verdict, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(None)?;
    let mut result = Ok(());
    verdict.headers(|header, value| {
        if result.is_ok() {
            result = map.serialize_entry(header.name(), value);
        }
    });
    result.and_then(|()| map.end())
}

impl Line<'_> {
    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, self)?;
        out.write_all(b"\n")
    }
}

impl<'a, W: Write> Each<'a, W> {
    pub fn new(files: &'a [String], out: W) -> Self {
        Each { files, out, printed: 0, early: BTreeMap::new() }
    }

    /// `number` counts arrivals, from 1.
    pub fn print(&mut self, number: u64, head: &Head, verdict: &Verdict) -> io::Result<()> {
        let line = Line {
            status: verdict.status(),
            rule: verdict.rule(),
            headers: verdict,
            reason: (!verdict.is_allowed()).then(|| verdict.reason().as_str()),
            waited: Some(verdict.waited().as_secs_f64()).filter(|&seconds| seconds > 0.0),
            time: time::format(head.time),
            file: (self.files.len() > 1).then(|| self.files[head.file as usize].as_str()),
            line: head.line,
        };
        if number != self.printed + 1 {
            return line.write(self.early.entry(number).or_default());
        }
        line.write(&mut self.out)?;
        self.printed += 1;
        while let Some(line) = self.early.remove(&(self.printed + 1)) {
            self.out.write_all(&line)?;
            self.printed += 1;
        }
        Ok(())
    }
}
