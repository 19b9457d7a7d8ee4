//! Runs the built command as its users do.

mod formats;
mod manual;
mod order;
mod reports;
mod rules;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const FLOODWEIR: &str = env!("CARGO_BIN_EXE_floodweir");
/// 2027-01-02T00:00:00Z
const START: u64 = 1_798_848_000;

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
        self.write("log", log).replay(&["--json", "log"]).json().remove(0)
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
