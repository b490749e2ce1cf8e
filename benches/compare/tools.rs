//! Time and memory of the tools. The peers have only their checkers.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use amberkv_tests::{Launch, Peer, binary};

use crate::process;
use crate::traffic::beside;
use crate::trial::{Trial, timed};

const BETWEEN_SAMPLES: Duration = Duration::from_millis(5);

/// The jobs in a group share a folder, so that one can read what another wrote. `FILE` stands for
/// the input, and `PARTS` for the files in the folder `parts`.
type Groups = &'static [&'static [&'static str]];

const ON_DUMP: Groups = &[
    &["check FILE", "summary FILE", "memory FILE", "prefixes FILE", "report FILE -o page.html"],
    &["get FILE key:000000000000", "diff FILE FILE"],
    &["export FILE -o keys.json", "import keys.json -o out.rdb"],
    &["convert FILE -o out.rdb --to redis-7.2"],
    &["split FILE --shards 2 -o parts", "merge PARTS -o out.rdb"],
    &["repair FILE -o out.rdb"],
];

const ON_LOG: Groups = &[
    &["check FILE", "cat FILE", "history FILE key:000000000000"],
    &["convert FILE -o out.rdb", "repair FILE --dry-run"],
];

pub(crate) fn on_dump(trial: &mut Trial, dump: &Path, keys: usize) {
    match trial.peer {
        None => run_ours(trial, "rdb-tools", ON_DUMP, dump, keys),
        Some(peer) => {
            let mut check = Command::new(peer.program("redis-check-rdb"));
            measure(trial, "`rdb-tools check`", check.arg(dump), keys);
        }
    }
}

pub(crate) fn on_log(trial: &mut Trial, manifest: &Path, keys: usize) {
    match trial.peer {
        None => run_ours(trial, "aof-tools", ON_LOG, manifest, keys),
        // Its checker rejects its own logs.
        Some(Peer::Valkey91) => {}
        Some(peer) => {
            let mut check = Command::new(peer.program("redis-check-aof"));
            measure(trial, "`aof-tools check`", check.arg(manifest), keys);
        }
    }
}

fn run_ours(trial: &mut Trial, tool: &str, groups: Groups, input: &Path, keys: usize) {
    for jobs in groups {
        let scratch = Launch::new();
        for job in *jobs {
            let mut command = Command::new(binary(tool));
            for word in job.split(' ') {
                match word {
                    "FILE" => command.arg(input),
                    "PARTS" => {
                        let parts = fs::read_dir(scratch.dir().join("parts")).expect("a folder");
                        command.args(parts.map(|part| part.expect("a part").path()))
                    }
                    _ => command.arg(word),
                };
            }
            let (name, _) = job.split_once(' ').expect("a job has arguments");
            measure(trial, &format!("`{tool} {name}`"), command.current_dir(scratch.dir()), keys);
        }
    }
}

fn measure(trial: &mut Trial, label: &str, command: &mut Command, keys: usize) {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut peak = 0;
    let ((), time) = timed(|| {
        let child = command.spawn().expect("the tool starts");
        let pid = child.id();
        let sample = || peak = peak.max(process::bytes(pid, "status", "RssAnon").unwrap_or(0));
        beside(BETWEEN_SAMPLES, sample, || {
            let output = child.wait_with_output().expect("the tool ends");
            assert!(output.status.success(), "{command:?}: {output:?}");
        });
    });
    trial.record_time_per_key(label, time, keys);
    trial.record_bytes_per_key(&format!("{label}, peak memory"), peak, keys);
}
