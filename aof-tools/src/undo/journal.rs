//! What an undo leaves in the log of itself, so that a later one can tell its writes from others.
//!
//! Each of its transactions begins by setting and deleting a marker key. That works on any server,
//! and reaches replicas. `docs/formats.md` has the form of its value.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use amber_aof::Kind;
use amber_cli::Failure;
use amber_commands::logged;

use crate::{CommandId, Entry, Player, Selected};

/// In a cluster, a hash tag follows.
pub(super) const MARKER_KEY: &str = "aof-tools:undo";
const VERSION: &str = "1";
/// A longer list of commands is not recorded.
const MAX_RECORD_LEN: usize = 32 << 20;

/// The commands that a run took back.
#[derive(Clone)]
pub(super) struct Record {
    pub(super) selected: Selected,
    /// A filter of keys may have left parts of them in force.
    pub(super) is_partial: bool,
}

/// One `undo --apply`, as the log shows it.
pub(super) struct Run {
    pub(super) id: String,
    pub(super) record: Option<Record>,
    pub(super) writes: Selected,
    key_hashes: HashSet<u64>,
}

impl Run {
    pub(super) fn has_written(&self, key: &[u8]) -> bool {
        self.key_hashes.contains(&hash(key))
    }
}

fn hash(key: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(key)
}

/// The marker's value.
pub(super) fn marker(run: &str, record: Option<&Record>) -> String {
    let short = format!("{VERSION} {run}");
    let Some(record) = record else { return short };
    let mut text = format!("{short} {}", if record.is_partial { "part" } else { "whole" });
    let mut last = None::<CommandId>;
    for id in record.selected.ids() {
        match last.filter(|last| last.file == id.file && last.offset < id.offset) {
            Some(last) => write!(text, ",{}", id.offset - last.offset),
            None => write!(text, " {}", id.to_string().replace('-', ":")),
        }
        .expect("it is text");
        if text.len() > MAX_RECORD_LEN {
            return short;
        }
        last = Some(id);
    }
    text
}

fn parse_record(text: &str) -> Option<Record> {
    let mut words = text.split(' ');
    let is_partial = words.next()? == "part";
    let mut selected = Selected::default();
    for word in words {
        let mut numbers = word.split(',');
        let mut id: CommandId = numbers.next()?.replace(':', "-").parse().ok()?;
        selected.insert(id);
        for distance in numbers {
            id.offset = id.offset.checked_add(distance.parse().ok()?)?;
            selected.insert(id);
        }
    }
    Some(Record { selected, is_partial })
}

/// Whether the command sets or deletes a marker.
pub(super) fn is_marker(entry: &Entry<'_>) -> bool {
    let rest = entry.args.get(1).and_then(|key| key.strip_prefix(MARKER_KEY.as_bytes()));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b":{"))
        && matches!(entry.args.len(), 2 | 3)
        && entry.is(if entry.args.len() == 2 { "DEL" } else { "SET" })
}

/// If the command begins a transaction of an undo: the run, and the text of its record.
pub(super) fn run_begun_by<'a>(entry: &Entry<'a>) -> Option<(&'a str, &'a str)> {
    let value = entry.args.get(2).filter(|_| is_marker(entry))?;
    let rest = str::from_utf8(value).ok()?.strip_prefix(VERSION)?.strip_prefix(' ')?;
    Some(rest.split_once(' ').unwrap_or((rest, "")))
}

/// Collects the runs of a log.
#[derive(Default)]
pub(super) struct Journal {
    /// In the order in which they began.
    pub(super) runs: Vec<Run>,
    /// Whose transaction is being read.
    current: Option<usize>,
}

impl Journal {
    fn index_of(&mut self, id: &str) -> usize {
        self.runs.iter().rposition(|run| run.id == id).unwrap_or_else(|| {
            let (writes, key_hashes) = Default::default();
            self.runs.push(Run { id: id.to_owned(), record: None, writes, key_hashes });
            self.runs.len() - 1
        })
    }
}

impl Player for Journal {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        for entry in entries {
            if entry.kind != Kind::Other {
                self.current = None;
            } else if let Some((id, record)) = run_begun_by(entry) {
                let index = self.index_of(id);
                self.current = Some(index);
                if !record.is_empty() {
                    self.runs[index].record = parse_record(record);
                }
            } else if let Some(index) = self.current.filter(|_| !is_marker(entry)) {
                let run = &mut self.runs[index];
                run.writes.insert(entry.id);
                run.key_hashes.extend(logged::written_keys(entry.args).map(hash));
            }
        }
        // Transactions come whole, so a marker outside one marks nothing.
        self.current = None;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_is_read_and_written() {
        let text = "part 3f9a01c2:18734,40,1200";
        let record = parse_record(text).unwrap();
        let ids = Vec::from_iter(record.selected.ids().map(|id| id.to_string()));
        assert_eq!(ids, ["3f9a01c2-18734", "3f9a01c2-18774", "3f9a01c2-19974"]);
        assert!(record.is_partial);
        assert_eq!(marker("5e1f07aa", Some(&record)), format!("1 5e1f07aa {text}"));
    }
}
