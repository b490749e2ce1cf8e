//! What holds for a restore by either tool: after exit 0, a server starts with that data.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use amberkv_tests::replication::{EAGER, attach, catch_up, syncs, wait_for_link};
use amberkv_tests::snapshot_store::{SnapshotStore, assert_fails, rdb_tools, restore, url};
use amberkv_tests::{
    Clock, Launch, LogFolder, LogStore, Outcome, Server, binary, files, run, unix_millis,
    wait_until,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const OWN_NAMES: &str = "dbfilename 6380.rdb\nappenddirname logs\nappendfilename 6380.aof\n";
const HOUR_MS: i64 = 3_600_000;

/// A server's data, backed up by each tool.
#[derive(Default)]
struct Backups {
    snapshots: SnapshotStore,
    logs: LogStore,
}

struct Backup {
    tool: &'static str,
    place: PathBuf,
}

impl Backups {
    fn of(server: &Server) -> Self {
        let backups = Self::default();
        backups.snapshots.backup(&url(server), &[]);
        backups.logs.backup(server.dir(), &[]);
        backups
    }

    fn after(transcript: &str) -> Self {
        let server = Server::start(&[]);
        server.connect().transcript(transcript);
        Self::of(&server)
    }

    fn each(&self) -> [Backup; 2] {
        [
            Backup { tool: "rdb-tools", place: self.snapshots.path() },
            Backup { tool: "aof-tools", place: self.logs.path() },
        ]
    }
}

impl Backup {
    fn command(&self, options: &[&str]) -> Command {
        let mut command = Command::new(binary(self.tool));
        command.arg("restore").arg(&self.place).args(options);
        command
    }

    fn try_restore(&self, launch: &Launch, options: &[&str]) -> Outcome {
        run(self.command(options).arg("--dir").arg(launch.dir()))
    }

    #[track_caller]
    fn restore(&self, launch: &Launch, options: &[&str]) -> Outcome {
        let outcome = self.try_restore(launch, options);
        assert_eq!(outcome.code, 0, "{}: {}", self.tool, outcome.stderr);
        outcome
    }

    /// With a config that has `lines`, which the returned server has too.
    fn try_restore_by_config(&self, lines: &str, options: &[&str]) -> (Outcome, Launch) {
        let launch = Launch::new();
        let launch = launch.config(format!("dir {}\n{lines}", launch.dir().display()));
        let config = launch.dir().with_file_name("redis.conf");
        (run(self.command(options).arg("--config").arg(config)), launch)
    }
}

fn saved_dump(transcript: &str) -> (Launch, PathBuf) {
    let server = Server::start(&[]);
    server.connect().transcript(&format!("{transcript}\nSAVE => OK"));
    let launch = server.stop();
    let dump = launch.dir().join("dump.rdb");
    (launch, dump)
}

fn mode_of(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o777
}

#[test]
fn what_follows_a_dump_is_left_out_unless_it_is_commands() {
    let (_saved, dump) = saved_dump("SET a 1 => OK");
    let sound = fs::read(&dump).unwrap();
    for trailer in [&[0; 300][..], &[b'f'; 40]] {
        fs::write(&dump, [&sound, trailer].concat()).unwrap();
        let launch = Launch::new();
        assert_eq!(restore(&dump, &launch.dir(), &[]).code, 0);
        launch.start().connect().expect("GET a", r#""1""#);
    }
    fs::write(&dump, [&sound[..], b"*1\r\n$8\r\nFLUSHALL\r\n"].concat()).unwrap();
    let refused = restore(&dump, &Launch::new().dir(), &[]);
    assert!(
        refused.code == 2 && refused.stderr.contains("aof-tools convert"),
        "{}",
        refused.stderr
    );
}

#[test]
fn a_config_gives_the_folder_the_names_and_the_databases() {
    let server = Server::start(&["--databases", "32"]);
    server.connect().transcript("SELECT 20 => OK\nSET a 1 => OK");
    let backups = Backups::of(&server);
    let [snapshot, log] = backups.each();
    for (backup, options) in [(&snapshot, &[][..]), (&log, &[]), (&log, &["--files-only"])] {
        let (outcome, launch) =
            backup.try_restore_by_config(&format!("{OWN_NAMES}databases 32\n"), options);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        assert!(
            files(&launch.dir())
                .keys()
                .all(|name| name.starts_with("6380") || name.starts_with("logs/6380"))
        );
        launch.start().connect().transcript("SELECT 20 => OK\nEXISTS a => 1");

        let (outcome, launch) = backup.try_restore_by_config(OWN_NAMES, options);
        assert_fails(&outcome, 2, "`databases 21`");
        assert_eq!(launch.dir().read_dir().unwrap().count(), 0);
    }
    let config = server.dir().with_file_name("relative.conf");
    fs::write(&config, "dir ./\n").unwrap();
    assert_fails(&run(snapshot.command(&["--config"]).arg(config)), 2, "--dir");
}

#[test]
fn a_restore_by_config_spares_another_servers_files() {
    for backup in Backups::after("SET a 1 => OK").each() {
        let other = Server::start(&[]);
        other.connect().transcript("SET other 1 => OK\nSAVE => OK");
        let other = other.stop();
        let ours = other.config("dbfilename 6380.rdb\nappendfilename 6380.aof\n");
        let config = ours.dir().with_file_name("redis.conf");
        backup.restore(&ours, &["--config", config.to_str().unwrap()]);
        other.start().connect().expect("KEYS *", r#"["other"]"#);
        ours.start().connect().expect("KEYS *", r#"["a"]"#);
    }
}

#[test]
fn a_server_with_other_names_refuses_until_the_restored_data_is_taken() {
    for backup in Backups::after("SET a 1 => OK").each() {
        for has_run_before in [false, true] {
            let launch = Launch::new();
            let other = launch.config(OWN_NAMES);
            if has_run_before {
                other.start().stop();
            }
            backup.restore(&launch, &[]);
            let refusal = other.try_start().unwrap_err().output;
            assert!(refusal.contains("--dbfilename dump.rdb"), "{refusal}");
            launch.start().connect().expect("DBSIZE", "1");
            other.start().connect().expect("DBSIZE", "0");
        }
    }
}

#[test]
fn a_linked_log_folder_and_the_servers_settings_stay() {
    for backup in Backups::after("SET a 1 => OK").each() {
        // Where there is one, this is a file system of its own.
        let other_disk = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let launch = Launch::new();
        let link = launch.dir().join("appendonlydir");
        symlink(other_disk.path(), &link).unwrap();
        launch.start().connect().transcript("SET old 1 => OK\nSAVE => OK");
        for name in ["nodes.conf", "users.acl"] {
            fs::write(launch.dir().join(name), name).unwrap();
        }
        let old = files(&launch.dir());

        backup.restore(&launch, &["--force"]);
        assert_eq!(fs::read_link(&link).unwrap(), other_disk.path());
        let now = files(&launch.dir());
        assert!(old.values().all(|content| now.values().any(|kept| kept == content)));
        assert!(["nodes.conf", "users.acl"].iter().all(|name| now[*name] == old[*name]));
        launch.start().connect().expect("KEYS *", r#"["a"]"#);
    }
}

#[test]
fn a_log_with_an_unknown_command_is_put_back_for_its_writer() {
    let (data, store) = (Launch::new(), LogStore::default());
    let log = LogFolder::write(&data.dir(), "appendonly.aof", &[&["SET a 1", "FT.CREATE doc $ 1"]]);
    store.backup(&data.dir(), &[]);
    let (outcome, launch) = store.try_restore(&["--json"]);
    assert_fails(&outcome, 0, "Only the server that wrote this log");
    assert!(outcome.json()["unsupported"].as_str().unwrap().contains("FT.CREATE"));
    assert_eq!(files(&launch.dir().join("appendonlydir")), files(&log.folder));

    assert_eq!(store.try_restore(&["--ttl", "drop"]).0.code, 2);
    assert_eq!(store.counter("a", &["--skip-failing"]), 1);
}

#[test]
fn ttls_are_kept_dropped_or_shifted_and_nothing_expired_comes_back() {
    let server = Server::start(&["--enable-debug-command", "yes"]);
    let mut client = server.connect();
    client.transcript(
        "DEBUG SET-ACTIVE-EXPIRE 0 => OK
         SET key 1 EX 600 => OK
         HSET hash field 1 gone 1 => 2
         HEXPIRE hash 600 FIELDS 1 field => [1]
         HPEXPIRE hash 5 FIELDS 1 gone => [1]
         SET gone 1 PX 5 => OK",
    );
    // A dump tells its time in whole seconds.
    let expired_in = (unix_millis() + 5) / 1000;
    wait_until("the next second", || unix_millis() / 1000 > expired_in);
    let later = Clock::ahead_by(HOUR_MS);
    for backup in Backups::of(&server).each() {
        let restored = |ttl| {
            let launch = Launch::new().by(&later);
            let mut command = backup.command(&["--ttl", ttl, "--dir"]);
            let outcome = run(command.arg(launch.dir()).envs(later.environment()));
            assert_eq!(outcome.code, 0, "{}", outcome.stderr);
            launch.start()
        };
        restored("keep").connect().expect("EXISTS key gone", "0");
        restored("drop").connect().transcript(
            "TTL key => -1\nEXISTS gone => 0\nHTTL hash FIELDS 2 field gone => [-1, -2]",
        );
        let shifted = restored("shift");
        let mut client = shifted.connect();
        assert!((400..=600).contains(&client.int("TTL key")));
        client.transcript(
            "EXISTS gone => 0\nHKEYS hash => [\"field\"]\nHPERSIST hash FIELDS 1 field => [1]",
        );
    }
}

#[test]
fn a_date_in_the_future_expires_no_key() {
    let clock = Clock::ahead_by(0);
    let server = Launch::new().by(&clock).args(&["--enable-debug-command", "yes"]).start();
    let mut client = server.connect();
    client.transcript("DEBUG SET-ACTIVE-EXPIRE 0 => OK\nSET alive 1 EX 3600 => OK");
    clock.set_ahead_by(48 * HOUR_MS);
    client.transcript("SET later 1 => OK\nSAVE => OK");
    let store = LogStore::default();
    assert_eq!(run(store.command(server.dir(), &[]).envs(clock.environment())).code, 0);
    let time = amberkv_tests::log_tools::find_logged("time", "SET later", server.dir());

    let dump = Backup { tool: "rdb-tools", place: server.dir().join("dump.rdb") };
    let log = Backup { tool: "aof-tools", place: store.path() };
    for (backup, until) in [(&dump, &[][..]), (&log, &[]), (&log, &["--until", &time])] {
        for ttl in ["keep", "drop", "shift"] {
            let launch = Launch::new();
            backup.restore(&launch, &[until, &["--ttl", ttl]].concat());
            launch.start().connect().expect("EXISTS alive later", "2");
        }
    }
}

#[test]
fn if_empty_restores_once_and_tells_a_first_run_from_a_slip() {
    let backups = Backups::after("SET a 1 => OK");
    let [snapshot, log] = backups.each();
    for (backup, other_kind) in [(&snapshot, &log), (&log, &snapshot)] {
        let launch = Launch::new();
        let at = |place: PathBuf| Backup { tool: backup.tool, place };
        let unused = at(launch.dir().with_file_name("unused"));
        assert_fails(&unused.try_restore(&launch, &["--if-empty"]), 1, "misspelt");
        unused.restore(&launch, &["--if-empty", "--allow-no-backup"]);
        fs::create_dir(&unused.place).unwrap();
        assert_eq!(
            unused.restore(&launch, &["--if-empty", "--json"]).json()["unchanged"],
            "no_backup"
        );
        let wrong =
            at(other_kind.place.clone()).try_restore(&launch, &["--if-empty", "--allow-no-backup"]);
        assert_eq!(wrong.code, 1);
        assert!(files(&launch.dir()).is_empty());

        backup.restore(&launch, &["--if-empty"]);
        launch.start().connect().expect("INCR a", "2");
        let before = files(&launch.dir());
        for source in [backup, &at(unused.place.join("missing"))] {
            let report = source.restore(&launch, &["--if-empty", "--json"]).json();
            assert_eq!(report["unchanged"], "has_data");
        }
        assert_eq!(files(&launch.dir()), before);
    }
}

#[test]
fn a_restore_begins_a_new_history_that_a_replica_cannot_resume() {
    for tool in 0..2 {
        let (primary, replica) = (Server::start(&EAGER), Server::start(&EAGER));
        attach(&replica, primary.port());
        let mut client = primary.connect();
        client.expect("INCR n", "1");
        let backups = Backups::of(&primary);
        catch_up(&replica, &primary);
        let [id, history] = ["dataset_id", "dataset_history"].map(|field| client.info(field));
        let port = primary.port();
        let launch = primary.stop().on_port(port);
        wait_for_link(&replica, "down");

        let backup = &backups.each()[tool];
        for (options, log) in [(&[][..], "no"), (&["--to", "redis-7.2"], "yes")] {
            let elsewhere = Launch::new().args(&["--appendonly", log]);
            backup.restore(&elsewhere, options);
            let server = elsewhere.start();
            assert_eq!(server.connect().info("dataset_id"), id);
            assert_ne!(server.connect().info("dataset_history"), history);
        }
        backup.restore(&launch, &["--force"]);
        let primary = launch.start();
        wait_for_link(&replica, "up");
        assert_eq!(syncs(&primary), [1, 0]);
        assert_eq!(primary.connect().info("dataset_id"), id);
        assert_ne!(replica.connect().info("dataset_history"), history);
    }
}

#[test]
fn a_signal_removes_the_drafts_and_ends_the_tool() {
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP] {
        let launch = Launch::new();
        let folder = launch.dir().join("made/for/it");
        // Whoever runs the tests may have had the signal ignored, which a tool respects.
        let mut command = Command::new("env");
        command.arg("--default-signal").arg(binary("rdb-tools"));
        command.args(["restore", "-", "--dir"]).arg(&folder).stdin(Stdio::piped());
        let mut tool = command.spawn().unwrap();
        let _open_input = tool.stdin.take();
        wait_until("it has a draft", || folder.read_dir().is_ok_and(|names| names.count() > 0));
        kill(Pid::from_raw(tool.id() as i32), signal).unwrap();
        assert_eq!(tool.wait().unwrap().signal(), Some(signal as i32));
        assert_eq!(launch.dir().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn the_draft_of_a_killed_restore_goes_with_the_next() {
    let (launch, (_saved, dump)) = (Launch::new(), saved_dump("SET a 1 => OK"));
    let has_draft = || {
        let mut names = launch.dir().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        names.any(|name| name.to_string_lossy().starts_with(".unfinished"))
    };
    let mut command = rdb_tools();
    command.args(["restore", "-", "--dir"]).arg(launch.dir()).stdin(Stdio::piped());
    let mut killed = command.spawn().unwrap();
    wait_until("it has a draft", has_draft);
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(restore(&dump, &launch.dir(), &["--if-empty"]).code, 0);
    assert!(!has_draft());
    launch.start().connect().expect("DBSIZE", "1");
}

#[test]
fn what_is_made_from_a_backup_is_private_even_if_the_backup_is_not() {
    for Backup { tool, place } in Backups::after("SET a 1 => OK").each() {
        for name in files(&place).keys() {
            fs::set_permissions(place.join(name), fs::Permissions::from_mode(0o644)).unwrap();
        }
        fs::set_permissions(&place, fs::Permissions::from_mode(0o755)).unwrap();
        let output = place.with_file_name("out.rdb");
        let mut command = Command::new("sh");
        command.args(["-c", r#"umask 022 && exec "$0" convert "$1" -o "$2""#]);
        assert_eq!(run(command.args([&binary(tool), &place, &output])).code, 0);
        assert_eq!(mode_of(&output), 0o600);
    }
}

/// Only root can give files away, so for any other user this shows that they stay its own.
#[test]
fn all_that_is_made_in_a_folder_belongs_to_its_owner() {
    fn assert_owned(path: &Path, owner: u32) {
        assert_eq!(path.metadata().unwrap().uid(), owner, "{}", path.display());
        for entry in path.read_dir().into_iter().flatten() {
            assert_owned(&entry.unwrap().path(), owner);
        }
    }
    let hand_over = |folder: &Path| {
        fs::create_dir_all(folder).unwrap();
        if nix::unistd::geteuid().is_root() {
            std::os::unix::fs::chown(folder, Some(4711), Some(4711)).unwrap();
        }
        folder.metadata().unwrap().uid()
    };
    let (server, backups) = (Server::start(&[]), Backups::default());
    server.connect().expect("SET a 1", "OK");
    let owners = backups.each().map(|backup| hand_over(&backup.place));
    backups.snapshots.backup(&url(&server), &[]);
    backups.logs.backup(server.dir(), &[]);
    for (backup, owner) in backups.each().iter().zip(owners) {
        assert_owned(&backup.place, owner);
        let launch = Launch::new();
        hand_over(&launch.dir());
        backup.restore(&launch, &[]);
        backup.restore(&launch, &["--force"]);
        assert_owned(&launch.dir(), owner);
    }
}
