//! The examples in docs/cli.md.

use crate::*;

const MANUAL: &str = include_str!("../manual/cli.md");
const RULES: &str = include_str!("../../sample/rules.yml");

fn blocks(language: &str) -> Vec<&'static str> {
    let blocks: Vec<_> = MANUAL
        .split("```")
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect();
    assert!(!blocks.is_empty());
    blocks
}

#[test]
fn the_manual_shows_what_the_commands_print() {
    assert_eq!(blocks("yaml"), [RULES]);
    let folder = Folder::new("");
    folder.write("rules.yml", RULES).write("access.log", include_str!("../../sample/access.log"));
    for example in blocks("console").iter().flat_map(|block| block[2..].split("\n$ ")) {
        let (command, printed) = example.split_once('\n').unwrap_or((example, ""));
        assert_eq!(
            folder.shell(&format!("exec 2>&1; {command}")).out.trim_end(),
            printed.trim_end(),
            "{command}"
        );
    }
}

#[test]
fn the_manual_s_log_lines_are_read() {
    let log = [blocks("log"), blocks("json")].concat().concat();
    let summary = Folder::with_rule("limit: 9/s").summary(&log);
    assert_eq!([&summary["requests"], &summary["skipped"]], [log.lines().count(), 0]);
}
