//! The commands that follow a member's log.

use amberkv_tests::group::{Group, STEADY};
use amberkv_tests::log_tools::aof_tools;
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{Load, LogStore, Server, files, wait_for_snapshots};
use nix::sys::signal::Signal;

use super::*;
use crate::following::Following;

/// One of each kind on the same folder.
struct Followers {
    cat: Following,
    replay: Following,
    backup: Following,
    target: Server,
    store: LogStore,
}

impl Followers {
    fn start(dir: &Path) -> Self {
        let (target, store) = (Server::start(&[]), LogStore::default());
        let cat = Following::start("cat", dir, &[]);
        let replay = Following::start("replay", dir, &["--to", &url(&target)]);
        let to = store.path();
        let backup = Following::start("backup", dir, &["--to", text(&to), "--interval", "20ms"]);
        Self { cat, replay, backup, target, store }
    }

    /// Until all of them have passed on a write to that key.
    #[track_caller]
    fn wait_for(&mut self, key: &str) {
        self.cat.wait_for("it is printed", |cat| cat.printed("stdout").contains(key));
        let mut target = self.target.connect();
        self.replay.wait_for("it is sent", |_| target.int(&format!("EXISTS {key}")) == 1);
        let stored = self.store.path();
        self.backup.wait_for("it is stored", |_| aof_tools(&["history", key], &stored).code == 0);
    }

    /// Both must then have every write, with no gap.
    #[track_caller]
    fn stop_replay_and_backup(&mut self) {
        self.replay.signal(Signal::SIGTERM);
        self.backup.signal(Signal::SIGTERM);
        self.replay.expect_end(0, "");
        self.backup.expect_end(0, "");
        assert!(self.store.verified().iter().all(|row| row["after_gap"] == false));
        for follower in [&self.cat, &self.replay, &self.backup] {
            let told = follower.printed("stderr");
            assert!(!["gap", "lost", "torn"].iter().any(|word| told.contains(word)), "{told}");
        }
    }
}

#[test]
fn followers_go_on_past_a_discarded_suffix_and_never_pass_it_on() {
    let mut group = Group::form(&STEADY);
    group.expect("SET kept 1", "OK");
    let mut followers = Followers::start(&group.dir(0));
    followers.wait_for("kept");
    let _waiting = strand_a_write(&mut group);
    fail_over(&mut group);
    group.expect("SET later 1", "OK");
    followers.wait_for("later");
    followers.stop_replay_and_backup();

    let set_aside = files(&group.dir(0));
    let mut set_aside = set_aside.iter().filter(|(name, _)| name.contains(".uncommitted-"));
    assert!(set_aside.any(|(_, content)| mentions_stranded(content)));
    let mut commands = commands_in(&group.dir(0));
    assert_eq!(commands_in(&followers.store.path()), commands);
    let whole = aof_tools(&["cat"], &group.dir(0));
    assert_eq!(followers.cat.printed("stdout"), whole.text());
    // A command may have run twice.
    commands.dedup();
    assert_eq!(commands, ["SET kept 1", "SET elected 1", "SET later 1"]);
    followers.target.connect().expect(&format!("EXISTS {STRANDED}"), "0");
    let check = aof_tools(&["check"], &group.dir(0));
    assert_eq!((check.code, &*check.stderr), (0, ""));
    assert!(!check.text().contains("committed"), "{}", check.text());
}

#[test]
fn followers_miss_nothing_through_rewrites_and_handovers() {
    let group = Group::form(&STEADY);
    let mut followers = Followers::start(&group.dir(0));
    group.expect("SET begun 1", "OK");
    followers.wait_for("begun");
    for leader in [1, 0] {
        group.hand_over(leader);
        let _load = Load::start(&group[leader]);
        rewrite_when_free(&mut group.connect(0));
    }
    let count = group.connect(0).int("INCR counter");
    followers.stop_replay_and_backup();

    assert_eq!(Load::counter_in(&followers.target), count);
    assert_eq!(followers.store.counter("counter", &[]), count);
    let printed = |cat: &Following| cat.printed("stdout").matches("INCR counter").count() as i64;
    followers.cat.wait_for("every write is printed", |cat| printed(cat) >= count);
    assert_eq!(printed(&followers.cat), count);
}

/// The load may have begun one just now.
fn rewrite_when_free(client: &mut Connection) {
    client.call("BGREWRITEAOF");
    wait_for_snapshots(client);
}
