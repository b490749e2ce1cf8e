//! How a primary tells its replicas of moving slots, in its stream and in its snapshots.
//!
//! Valkey sends `CLUSTER SETSLOT`, which a Redis replica takes for a grave error. Where one may be
//! listening, AmberKV sends the same words as the argument of a `PING`, which harms no server.

use amber_cluster::{Cluster, NodeId, Notice, Slot, SlotSet, Step, parse_slot};
use amber_rdb::{Reader, Record};
use amber_resp::{SLOTS, write_command};
use bstr::ByteSlice;

use crate::args::{Args, Keyword};

/// Valkey's aux field, with items such as `7>ID,` for a slot that leaves and `8<ID,` for one that comes.
const OPEN_SLOTS_FIELD: &str = "cluster-slot-states";
/// Redis's aux field, with the text of [`read_task`].
const TASK_FIELD: &str = "cluster-asm-task";
/// Only AmberKV knows this one.
const RESET: &str = "CLUSTER SETSLOT ALL STABLE";

/// Which replicas are to understand the notices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    AmberKv,
    ValkeyToo,
}

/// The commands for the stream. They are one transaction, so that no replica stops between them.
pub(crate) fn write(notices: &[Notice], audience: Audience) -> Vec<u8> {
    let mut commands = Vec::new();
    let is_transaction = notices.len() > 1;
    if is_transaction {
        write_command(&mut commands, &["MULTI"]);
    }
    for notice in notices {
        match (notice, audience) {
            (&Notice::Step(slot, step), Audience::ValkeyToo) => {
                let text = text_of(slot, step);
                write_command(&mut commands, &text.split(' ').collect::<Vec<_>>());
            }
            (&Notice::Step(slot, step), Audience::AmberKv) => {
                write_command(&mut commands, &["PING", &text_of(slot, step)]);
            }
            (Notice::Reset, _) => write_command(&mut commands, &["PING", RESET]),
            _ => unreachable!("AmberKV begins no atomic migration"),
        }
    }
    if is_transaction {
        write_command(&mut commands, &["EXEC"]);
    }
    commands
}

fn text_of(slot: Slot, step: Step) -> String {
    match step {
        Step::Migrating(target) => format!("CLUSTER SETSLOT {slot} MIGRATING {target}"),
        Step::Importing(source) => format!("CLUSTER SETSLOT {slot} IMPORTING {source}"),
        Step::Node(owner) => format!("CLUSTER SETSLOT {slot} NODE {owner}"),
        Step::Stable => format!("CLUSTER SETSLOT {slot} STABLE"),
    }
}

/// What a command of the stream tells. Most of those of an atomic migration tell a replica nothing.
pub(crate) fn read(args: Args<'_>) -> Option<Notice> {
    let [name, first, rest @ ..] = args else { return None };
    if name.eq_ignore_ascii_case(b"PING") {
        if *first == RESET.as_bytes() {
            return Some(Notice::Reset);
        }
        let words: Vec<_> = first.strip_prefix(b"CLUSTER SETSLOT ")?.split_str(" ").collect();
        return read_step(&words);
    }
    match Keyword::new(first).as_bytes() {
        b"SETSLOT" => read_step(rest),
        b"SYNCSLOTS" => read_atomic(rest),
        _ => None,
    }
}

fn read_step(words: Args<'_>) -> Option<Notice> {
    let [slot, action, rest @ ..] = words else { return None };
    let node = || NodeId::parse(rest.first()?);
    let step = match Keyword::new(action).as_bytes() {
        b"MIGRATING" => Step::Migrating(node()?),
        b"IMPORTING" => Step::Importing(node()?),
        b"NODE" => Step::Node(node()?),
        b"STABLE" => Step::Stable,
        _ => return None,
    };
    Some(Notice::Step(slot_of(slot)?, step))
}

/// The words after `CLUSTER SYNCSLOTS`. Redis sends `CONF`, and Valkey the others.
fn read_atomic(words: Args<'_>) -> Option<Notice> {
    let (action, options) = words.split_first()?;
    let after = |name: &str| {
        let place = options.iter().position(|word| word.eq_ignore_ascii_case(name.as_bytes()))?;
        Some(&options[place + 1..])
    };
    let job = || NodeId::parse(after("NAME")?.first()?);
    match Keyword::new(action).as_bytes() {
        b"CONF" => read_task(after("ASM-TASK")?.first()?),
        b"ESTABLISH" => {
            let ends = after("SLOTSRANGE")?.iter().map_while(|word| slot_of(word));
            let ends: Vec<_> = ends.collect();
            let slots = ends.as_chunks().0.iter().flat_map(|&[first, last]| first..=last);
            Some(Notice::ImportRunning { job: job()?, slots: slots.collect() })
        }
        b"FINISH" => {
            let has_succeeded = after("STATE")?.first()?.eq_ignore_ascii_case(b"SUCCESS");
            Some(Notice::ImportEnded { job: job()?, has_succeeded })
        }
        _ => None,
    }
}

/// `JOB:SOURCE:TARGET:import|migrate:STATE:RANGES`
fn read_task(text: &[u8]) -> Option<Notice> {
    let fields: Vec<_> = text.to_str().ok()?.split(':').collect();
    let [job, _, target, side, state, ranges, ..] = fields[..] else { return None };
    let job = NodeId::parse(job.as_bytes())?;
    let slots = SlotSet::from_text(ranges, ' ')?;
    match (side, state) {
        ("import", "completed") => Some(Notice::ImportEnded { job, has_succeeded: true }),
        ("import", "failed" | "canceled") => {
            Some(Notice::ImportEnded { job, has_succeeded: false })
        }
        ("import", _) => Some(Notice::ImportRunning { job, slots }),
        ("migrate", "completed") => {
            Some(Notice::Exported { slots, to: NodeId::parse(target.as_bytes())? })
        }
        _ => None,
    }
}

fn slot_of(word: &[u8]) -> Option<Slot> {
    parse_slot(word.to_str().ok()?)
}

/// The aux field of a snapshot, if any slot is moving.
pub(crate) fn aux_field(cluster: &Cluster) -> Option<(&'static str, String)> {
    let items = cluster.open_moves().filter_map(|(slot, step)| match step {
        Step::Migrating(target) => Some(format!("{slot}>{target},")),
        Step::Importing(source) => Some(format!("{slot}<{source},")),
        Step::Stable | Step::Node(_) => None,
    });
    let text: String = items.collect();
    (!text.is_empty()).then_some((OPEN_SLOTS_FIELD, text))
}

fn read_open_slot(item: &[u8]) -> Option<Notice> {
    let (slot, rest) = item.split_at(item.find_byteset("<>")?);
    let other = NodeId::parse(&rest[1..])?;
    let step = if rest[0] == b'>' { Step::Migrating(other) } else { Step::Importing(other) };
    Some(Notice::Step(slot_of(slot)?, step))
}

/// The slots that were moving when a primary made its snapshot.
pub struct SnapshotMoves(pub(crate) Vec<Notice>);

impl SnapshotMoves {
    /// Reads what comes before the keys. Loading reports whatever is wrong with that.
    pub fn read(snapshot: &[u8]) -> Self {
        let mut notices = vec![Notice::Reset];
        let start = amber_rdb::envelope::peek(snapshot);
        let Ok(mut reader) = Reader::new(&start) else { return Self(notices) };
        while let Ok(Some(record)) = reader.next_record() {
            match record {
                Record::Aux { name, value } if *name.text() == *OPEN_SLOTS_FIELD.as_bytes() => {
                    notices.extend(value.text().split_str(",").filter_map(read_open_slot));
                }
                Record::Aux { name, value } if *name.text() == *TASK_FIELD.as_bytes() => {
                    notices.extend(read_task(&value.text()));
                }
                Record::SlotImport => {
                    let (name, ranges) = reader.slot_import();
                    let slots =
                        ranges.iter().flat_map(|&[first, last]| first..=last.min(SLOTS - 1));
                    let running = |job| Notice::ImportRunning { job, slots: slots.collect() };
                    notices.extend(NodeId::parse(name).map(running));
                }
                Record::Key(..) => break,
                _ => {}
            }
        }
        Self(notices)
    }
}
