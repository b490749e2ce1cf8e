//! The memory and CPU time of processes, as `/proc` tells it.

use std::fmt::Display;
use std::fs;
use std::time::Duration;

use amberkv_tests::Server;

/// A field in kB of `/proc/PID/FILE`, in bytes. `None` once the process has ended.
pub(crate) fn bytes(pid: impl Display, file: &str, field: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(1024 * value.trim().strip_suffix(" kB")?.parse::<u64>().ok()?)
}

pub(crate) fn resident(server: &Server) -> u64 {
    bytes(server.pid(), "status", "VmRSS").expect("the server runs")
}

pub(crate) fn peak_resident(server: &Server) -> u64 {
    bytes(server.pid(), "status", "VmHWM").expect("the server runs")
}

/// Of the threads that the server has now.
pub(crate) fn cpu_time(server: &Server) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid())).expect("the server runs");
    let nanos = threads.flatten().filter_map(|thread| {
        let figures = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        figures.split(' ').next()?.parse::<u64>().ok()
    });
    Duration::from_nanos(nanos.sum())
}

/// The memory of a server and its children, with each page that they share counted once.
pub(crate) fn with_children(server: &Server) -> u64 {
    let share = |pid: &str| bytes(pid, "smaps_rollup", "Pss");
    let parent = server.pid().to_string();
    // The parent first: should a child end in between, the sum is too low and is no false peak.
    let own = share(&parent).expect("the server runs");
    let entries = fs::read_dir("/proc").expect("/proc is readable").flatten();
    let pids = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let children = pids.filter(|pid| parent_of(pid).as_ref() == Some(&parent));
    own + children.filter_map(|pid| share(&pid)).sum::<u64>()
}

fn parent_of(pid: &str) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_, after_name) = stat.rsplit_once(") ")?;
    after_name.split(' ').nth(1).map(str::to_owned)
}
