//! No slip makes retention remove the last good backup.

use amberkv_tests::bucket::Bucket;
use amberkv_tests::cluster;
use amberkv_tests::replication::{attach, catch_up};
use amberkv_tests::snapshot_store::url;

use super::*;

const KEEP_ONE: [&str; 2] = ["--keep-last", "1"];

fn names(job: &Job) -> Vec<String> {
    job.listed().iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_server_that_came_back_empty_is_another_source() {
    for job in Job::both() {
        let server = filled(&Launch::new());
        job.backup(&server, &KEEP_ONE);
        let (stored, port) = (files(&job.path()), server.port());
        let launch = server.kill();
        std::fs::remove_dir_all(launch.dir()).unwrap();
        std::fs::create_dir(launch.dir()).unwrap();
        let empty = launch.on_port(port).start();
        assert_fails(&job.try_backup(&empty, &KEEP_ONE), 2, "another history");
        assert_eq!(files(&job.path()), stored);
    }
}

#[test]
fn each_history_is_pruned_on_its_own() {
    for job in Job::both() {
        let (first, second) = (filled(&Launch::new()), Server::start(&[]));
        job.backup(&first, &[]);
        job.backup(&first, &[]);
        let newest = names(&job).pop().unwrap();
        job.backup(&second, &["--new-history", "--keep-last", "1"]);
        job.backup(&second, &KEEP_ONE);
        let rows = job.listed();
        assert_eq!((rows.len(), &rows[0]["name"]), (2, &newest.into()), "{}", job.tool);
        assert_eq!(rows[1]["begins_history"], true);
    }
}

#[test]
fn a_restart_and_a_failover_are_the_same_source() {
    for job in Job::both() {
        let primary = filled(&Launch::new());
        job.backup(&primary, &KEEP_ONE);
        let primary = primary.kill().start();
        job.backup(&primary, &KEEP_ONE);

        let replica = Server::start(&[]);
        attach(&replica, primary.port());
        catch_up(&replica, &primary);
        drop(primary);
        replica.connect().transcript("REPLICAOF NO ONE => OK\nSET later 1 => OK");
        let outcome = job.try_backup(&replica, &KEEP_ONE);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        assert_eq!(job.listed().len(), 1);
        job.restored(&[]).start().connect().expect("DBSIZE", "101");
    }
}

#[test]
fn a_restored_server_is_another_history() {
    for job in Job::both() {
        job.backup(&filled(&Launch::new()), &[]);
        let restored = job.restored(&[]).start();
        assert_fails(&job.try_backup(&restored, &[]), 2, "--new-history");
        job.backup(&restored, &["--new-history"]);
        job.backup(&restored, &[]);
    }
}

#[test]
fn the_backup_before_a_flush_is_held_until_it_is_released() {
    for job in Job::both() {
        let server = filled(&Launch::new());
        job.backup(&server, &[]);
        job.backup(&server, &KEEP_ONE);
        let good = names(&job).pop().unwrap();
        server.connect().expect("FLUSHALL", "OK");
        assert_fails(&job.try_backup(&server, &KEEP_ONE), 0, &format!("{good} is held"));
        job.backup(&server, &KEEP_ONE);
        let rows = job.listed();
        assert_eq!((rows.len(), &rows[0]["held"]), (2, &true.into()), "{}", job.tool);
        assert!(job.backups(&[]).text().contains("HELD"));
        assert_fails(&job.restore_into(&Launch::new().dir(), &[]), 0, &format!("{good} is held"));

        assert_fails(&job.backups(&["--release", "typo"]), 1, "holds no backup called");
        assert_eq!(job.backups(&["--release", &good]).code, 0);
        job.backup(&server, &KEEP_ONE);
        assert_eq!(job.listed().len(), 1);
        assert!(files(&job.path()).keys().all(|name| !name.contains(&good)));
    }
}

#[test]
fn keys_that_are_in_no_base_count_for_a_shrink() {
    for (loss, history) in [("FLUSHDB", "0"), ("FLUSHDB", "3600"), ("DEL a b", "3600")] {
        let (job, server) = (Job::of("aof-tools"), Server::start(&["--aof-history", history]));
        server.connect().transcript("SET a 1 => OK\nSET b 2 => OK");
        job.backup(&server, &KEEP_ONE);
        server.connect().call(loss);
        let outcome = job.try_backup(&server, &KEEP_ONE);
        assert!(outcome.stderr.contains("from 2 keys to 0 keys"), "{}", outcome.stderr);
        assert_eq!(job.listed().len(), 2);
    }
}

#[test]
fn older_data_of_the_same_source_does_not_push_out_newer() {
    for job in Job::both() {
        let (primary, replica) = (filled(&Launch::new()), Server::start(&[]));
        attach(&replica, primary.port());
        catch_up(&replica, &primary);
        replica
            .connect()
            .expect(&format!("REPLICAOF 127.0.0.1 {}", amberkv_tests::free_port()), "OK");
        wait_until("the replica says so", || replica.dir().join("amberkv.behind").exists());
        job.backup(&primary, &KEEP_ONE);
        let good = names(&job).pop().unwrap();
        job.try_backup(&replica, &KEEP_ONE);
        assert_eq!(names(&job)[0], good);
        let note = job.restore_into(&Launch::new().dir(), &[]).stderr;
        assert_eq!(note.contains("has newer data"), names(&job).len() == 2, "{note}");
    }
}

#[test]
fn a_clock_that_jumps_back_and_forth_ages_no_log_out() {
    let (job, server, clock) = (Job::of("aof-tools"), filled(&Launch::new()), Clock::ahead_by(0));
    let within = ["--keep-within", "7d"];
    job.backup(&server, &within);
    job.backup(&server, &within);
    let before = names(&job);
    for lead_days in [400, 0, 400, 0, -400, 0] {
        clock.set_ahead_by(lead_days * Clock::DAY_MS);
        assert_eq!(run(job.command(&server, &within).envs(clock.environment())).code, 0);
        assert_eq!(names(&job), before, "{lead_days}");
    }
}

#[test]
fn a_queue_may_shrink_and_a_small_backup_may_be_a_failure() {
    for job in Job::both() {
        let server = filled(&Launch::new());
        job.backup(&server, &["--min-keys", "100"]);
        server.connect().expect("FLUSHALL", "OK");
        let stored = files(&job.path());
        assert_fails(&job.try_backup(&server, &["--min-keys", "1"]), 1, "has 0 keys");
        assert_eq!(files(&job.path()), stored);
        job.backup(&server, &["--allow-shrink", "--keep-last", "1"]);
        job.backup(&server, &KEEP_ONE);
        assert_eq!(job.listed().len(), 1);
    }
}

#[test]
fn a_jump_of_the_clock_ages_nothing_out_and_is_never_the_newest() {
    for (job, lead_days) in
        Job::both().into_iter().zip([400, 400]).chain(Job::both().into_iter().zip([-400, -400]))
    {
        let (server, within) = (filled(&Launch::new()), ["--keep-within", "7d"]);
        job.backup(&server, &within);
        job.backup(&server, &within);
        let before = names(&job);
        let clock = Clock::ahead_by(lead_days * Clock::DAY_MS);
        let wrong = run(job.command(&server, &within).envs(clock.environment()));
        assert_eq!(wrong.code, 0, "{}", wrong.stderr);
        assert_eq!(job.backups(&["--max-age", "1h"]).code, 1);

        server.connect().expect("SET later 1 EX 3600", "OK");
        job.backup(&server, &within);
        assert_eq!(names(&job)[..2], before, "{} {lead_days}", job.tool);
        assert_eq!(job.backups(&["--max-age", "1h"]).code, 0);
        job.restored(&[]).start().connect().expect("DBSIZE", "101");
    }
}

#[test]
fn a_bucket_that_refuses_deletes_takes_backups() {
    let (bucket, server) = (Bucket::start(), filled(&Launch::new()));
    bucket.deny_deletes();
    let (client, folder) = (bucket.client(), server.dir().display());
    for (tool, source) in
        [("rdb-tools", format!("--from {}", url(&server))), ("aof-tools", folder.to_string())]
    {
        let line = format!("{tool} backup {source} --to s3://backups/db --keep-last 1");
        assert_eq!(client.run(&line).code, 0);
        amberkv_tests::log_tools::rewrite(&mut server.connect());
        assert_fails(&client.run(&line), 0, "the backup is stored, but older ones stay");
        client.succeed(&format!("{tool} backups s3://backups/db --verify --max-age 1h"));
    }
}

#[test]
fn a_snapshot_of_the_first_release_is_not_pushed_out_by_a_stranger() {
    let (job, server) = (Job::of("rdb-tools"), Server::start(&[]));
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/fixtures/snapshot-backup-v1");
    assert_eq!(run(std::process::Command::new("cp").args(["-r", fixture]).arg(job.path())).code, 0);
    assert_fails(&job.try_backup(&server, &KEEP_ONE), 2, "another history");
    job.backup(&server, &["--new-history", "--keep-last", "1"]);
    assert_eq!(job.listed().len(), 2);
}

#[test]
fn one_node_does_not_stand_for_its_cluster() {
    let (job, nodes) = (Job::of("rdb-tools"), [(); 2].map(|()| cluster::start_node(None, &[])));
    cluster::form(&nodes);
    job.backup(&nodes[0], &[]);
    assert_fails(&job.try_backup(&nodes[0], &["--node-only"]), 2, "another history");
}

#[test]
fn a_snapshot_with_a_doubted_date_is_not_chosen_by_it() {
    let (job, server) = (Job::of("rdb-tools"), Server::start(&[]));
    let clock = Clock::ahead_by(-400 * Clock::DAY_MS);
    assert_eq!(run(job.command(&server, &[]).envs(clock.environment())).code, 0);
    let yesterday = (amberkv_tests::unix_millis() - Clock::DAY_MS).to_string();
    let outcome = job.restore_into(&Launch::new().dir(), &["--at", &yesterday]);
    assert_fails(&outcome, 1, "no such snapshot");
}
