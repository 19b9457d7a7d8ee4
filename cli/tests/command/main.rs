//! Runs the built command as its users do.

mod addresses;
mod context;
mod files;
mod formats;
mod manual;
mod order;
mod patterns;
mod quotas;
mod reports;
mod rules;
mod servers;
mod timing;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use floodweir_cli::log::format::{Formats, Options};
use floodweir_cli::log::record::Field;
use floodweir_cli::log::{Parser, Unreadable, time};
use floodweir_rules::Peer;
use serde_json::Value;
use tempfile::TempDir;

const FLOODWEIR: &str = env!("CARGO_BIN_EXE_floodweir");
/// 2027-01-02T00:00:00Z
const START: u64 = 1_798_848_000;

const LINE: &str = r#"192.0.2.1 - - [02/Jan/2027:00:00:00 +0000] "GET / HTTP/1.1" 200 5"#;

/// A folder with `rules.yml` in it.
struct Folder(TempDir);

struct Run {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Folder {
    /// `block` is the value of `floodweir:`.
    fn new(block: &str) -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        folder.write("rules.yml", format!("floodweir: {block}\n"));
        folder
    }

    /// One rule, named `r`.
    fn with_rule(fields: &str) -> Folder {
        Folder::new(&format!("{{rules: {{r: {{{fields}}}}}}}"))
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path().join(name), content).unwrap();
        self
    }

    fn run(&self, args: &[&str]) -> Run {
        Run::of(Command::new(FLOODWEIR).args(args).current_dir(self.path()))
    }

    /// Runs a shell command that has `floodweir` on its path.
    fn shell(&self, script: &str) -> Run {
        let path = format!(
            "{}:{}",
            Path::new(FLOODWEIR).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        Run::of(
            Command::new("bash").args(["-c", script]).env("PATH", path).current_dir(self.path()),
        )
    }

    fn replay(&self, args: &[&str]) -> Run {
        self.run(&[&["replay", "--rules", "rules.yml"], args].concat())
    }

    fn summary(&self, log: impl AsRef<[u8]>) -> Value {
        self.summary_with(&[], log)
    }

    fn summary_with(&self, options: &[&str], log: impl AsRef<[u8]>) -> Value {
        self.write("log", log).replay(&[options, &["--json", "log"]].concat()).json().remove(0)
    }

    fn each(&self, log: impl AsRef<[u8]>) -> Vec<Value> {
        self.write("log", log).replay(&["--each", "log"]).json()
    }
}

impl Run {
    fn of(command: &mut Command) -> Run {
        let output = command.stdin(Stdio::null()).output().unwrap();
        Run {
            code: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn succeeds(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.err);
        self.out
    }

    #[track_caller]
    fn fails_with(self, words: &[&str]) {
        assert!(matches!(self.code, Some(1 | 2)), "{:?}: {}", self.code, self.err);
        assert!(words.iter().all(|word| self.err.contains(word)), "{words:?} not in {}", self.err);
    }

    #[track_caller]
    fn json(self) -> Vec<Value> {
        self.succeeds().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// JSON Lines from one peer, at these seconds after `START`.
fn at(seconds: impl IntoIterator<Item = u64>) -> String {
    seconds
        .into_iter()
        .map(|second| format!("{{\"time\":{},\"peer\":\"192.0.2.1\"}}\n", START + second))
        .collect()
}

fn numbers(objects: &[Value], field: &str) -> Vec<u64> {
    objects.iter().map(|object| object[field].as_u64().unwrap()).collect()
}

/// A parser for rules that read `Referer` and `User-Agent`.
fn parser(options: Options) -> Parser {
    let headers = ["referer", "user-agent"].map(String::from).into();
    Parser::new(Arc::new(Formats::new(Options { headers, ..options }).unwrap()))
}

/// A line's time, duration, peer, status and fields, in one string.
fn read_with(parser: &mut Parser, line: impl AsRef<[u8]>) -> Result<String, Unreadable> {
    let (record, _) = parser.parse(line.as_ref())?.unwrap();
    let head = record.head;
    let mut parts = vec![time::format(head.time).replace("2027-01-02T", "")];
    parts.extend(
        (head.duration > 0)
            .then(|| format!("{:?}", std::time::Duration::from_nanos(head.duration))),
    );
    if let Peer::Ip(address) = head.peer {
        parts.push(address.to_string());
    }
    parts.extend(head.status.map(|status| status.to_string()));
    let mut fields = Vec::<(Field, String)>::new();
    for (field, text) in record.fields() {
        let text = String::from_utf8_lossy(text);
        match field {
            Field::Method | Field::Path | Field::Header => fields.push((field, text.into())),
            Field::Value => fields.last_mut().unwrap().1 += &format!(": {text}"),
            _ => fields.push((field, format!("{field:?}={text}"))),
        }
    }
    fields.sort_by_key(|(field, _)| *field as u8);
    parts.extend(fields.into_iter().map(|(_, text)| text));
    Ok(parts.join("|"))
}

fn read(line: impl AsRef<[u8]>) -> Result<String, Unreadable> {
    read_with(&mut parser(Options::default()), line)
}

#[track_caller]
fn assert_warns(summary: &Value, words: &[&str]) {
    let mut warnings =
        summary["warnings"].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
    assert!(
        warnings.any(|text| words.iter().all(|word| text.contains(word))),
        "{words:?} not in {}",
        summary["warnings"]
    );
}
