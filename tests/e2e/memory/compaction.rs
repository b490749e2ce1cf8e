//! Memory goes back to the system after deletions, and what a value takes is counted.

use amberkv_tests::{Connection, Server, wait_until};

const MEGABYTE: i64 = 1 << 20;
const NO_FILES: [&str; 4] = ["--appendonly", "no", "--save", ""];

fn figure(client: &mut Connection, field: &str) -> i64 {
    client.info(field).parse().unwrap()
}

fn waste(client: &mut Connection) -> i64 {
    figure(client, "allocator_frag_bytes")
}

/// Adds 16 MB in pieces of `len` bytes, and then removes seven pieces of eight. The Lua arguments of
/// both commands may use the piece's number `n` and its text `v`.
fn leave_sparse(client: &mut Connection, len: i64, add: &str, remove: &str) {
    let count = 16 * MEGABYTE / len;
    for (condition, arguments) in [("true", add), ("n % 8 > 0", remove)] {
        let script = format!(
            "local padding = string.rep('v', {len} - 6)
             for n = 100000, 100000 + {count} do
                 local v = n .. padding
                 if {condition} then redis.call({arguments}) end
             end"
        );
        assert_eq!(client.call_words(&["EVAL", &script, "0"]).to_string(), "nil", "{arguments}");
    }
}

#[test]
fn every_kind_of_value_is_packed_and_stays_the_same() {
    let server = Server::start(&[&NO_FILES[..], &["--enable-debug-command", "yes"]].concat());
    let mut client = server.connect();
    client.transcript(
        "CONFIG SET hash-max-listpack-value 2000 list-max-listpack-size 1 => OK
         CONFIG SET stream-node-max-entries 1 active-defrag-cycle-min 99 => OK
         SELECT 3 => OK",
    );
    let cases = [
        (1500, "'SET', n, v, 'EX', 9999", "'DEL', n"),
        (2500, "'SET', n, v", "'DEL', n"),
        (1500, "'HSET', n, 'f', v", "'DEL', n"),
        (1500, "'RPUSH', n, v", "'DEL', n"),
        (1500, "'HSET', 'k', n, v", "'HDEL', 'k', n"),
        (1500, "'SADD', 'k', v", "'SREM', 'k', v"),
        (1500, "'ZADD', 'k', n, v", "'ZREM', 'k', v"),
        (1500, "'RPUSH', n % 8, v", "'LPOP', n % 8"),
        (1500, "'XADD', 'k', n, 'f', v", "'XDEL', 'k', n"),
        // Most of a short array is the node of its tree.
        (600, "'ARSET', n, 0, 1", "'DEL', n"),
    ];
    for (len, add, remove) in cases {
        client.expect("CONFIG SET activedefrag no", "OK");
        leave_sparse(&mut client, len, add, remove);
        let digest = client.call("DEBUG DIGEST").to_string();
        let before = waste(&mut client);

        client.expect("CONFIG SET activedefrag yes", "OK");
        // Some of the 14 MB of holes are filled or pinned by the Lua heap, which stays where it is.
        wait_until(add, || waste(&mut client) < before - 4 * MEGABYTE);
        assert_eq!(client.call("DEBUG DIGEST").to_string(), digest, "{add}");
        client.expect("FLUSHALL", "OK");
        wait_until("it is freed", || figure(&mut client, "lazyfree_pending_objects") == 0);
    }
}

#[test]
fn it_is_on_by_default_and_waits_for_a_snapshot() {
    let server = Server::start(&NO_FILES);
    let mut client = server.connect();
    client.transcript(
        "SET k v => OK
         CONFIG SET rdb-key-save-delay 600000000 => OK
         CONFIG SET appendonly yes => OK",
    );
    wait_until("the snapshot has begun", || figure(&mut client, "aof_rewrite_in_progress") == 1);
    client.expect("CONFIG RESETSTAT", "OK");
    leave_sparse(&mut client, 1500, "'SET', n, v", "'DEL', n");
    let began = figure(&mut client, "uptime_in_seconds");
    wait_until("it could have begun", || figure(&mut client, "uptime_in_seconds") > began + 1);
    assert_eq!(figure(&mut client, "active_defrag_hits"), 0);

    client.expect("CONFIG SET appendonly no", "OK");
    wait_until("keys are moved", || figure(&mut client, "active_defrag_hits") > 500);
}

#[test]
fn no_samples_means_every_element() {
    let server = Server::start(&NO_FILES);
    let mut client = server.connect();
    for add in ["'HSET', n,", "'SADD',", "'ZADD', n,", "'RPUSH',", "'XADD', '*', 'f',"] {
        let script = format!(
            "for n = 1, 1000 do redis.call({} n .. string.rep('v', n == 900 and 1000000 or 70)) end",
            add.replacen(',', ", 'k',", 1)
        );
        assert_eq!(client.call_words(&["EVAL", &script, "0"]).to_string(), "nil");
        let usage = client.int("MEMORY USAGE k SAMPLES 0");
        assert!((1_070_000..1_200_000).contains(&usage), "{add} {usage}");
        client.expect("DEL k", "1");
    }
}
