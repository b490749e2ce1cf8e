//! Keys and values, and ways to get many of them into a server.

use std::iter::{once, repeat_with};

use amberkv_tests::{Connection, Server, Value, wait_for_snapshots};

pub(crate) const SMALL_VALUE_LEN: usize = 32;
/// Few enough that a batch is no stall of its own.
const KEYS_PER_BATCH: usize = 500;

pub(crate) type Key = [u8; 16];

/// `key:` and twelve digits. `format!` would make the client the slower side.
pub(crate) fn key(mut number: usize) -> Key {
    let mut key = *b"key:000000000000";
    for digit in key[4..].iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    key
}

/// Letters and digits that do not compress.
pub(crate) fn value(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    repeat_with(|| random.alphanumeric() as u8).take(len).collect()
}

/// Stores the first `count` keys by the quickest way.
pub(crate) fn fill(server: &Server, count: usize, value_len: usize) {
    let value = value(value_len);
    in_batches(server, count, |connection, keys| {
        let pairs = keys.iter().flat_map(|key| [&key[..], &value]);
        connection.client.queue(&Vec::from_iter(once(&b"MSET"[..]).chain(pairs)));
        1
    });
    expect_keys(server, count);
}

/// Stores the first `count` keys with one `SET` each.
pub(crate) fn set_each(server: &Server, count: usize, options: &[&str]) {
    let value = value(SMALL_VALUE_LEN);
    in_batches(server, count, |connection, keys| {
        let mut words = vec![&b"SET"[..], b"", &value];
        words.extend(options.iter().map(|option| option.as_bytes()));
        for key in keys {
            words[1] = key;
            connection.client.queue(&words);
        }
        keys.len()
    });
    expect_keys(server, count);
}

/// Hands the first `count` keys to `queue`, which returns how many commands it made of them. One
/// batch is prepared while the server works on the one before.
pub(crate) fn in_batches(
    server: &Server,
    count: usize,
    queue: impl Fn(&mut Connection, &[Key]) -> usize,
) {
    let (mut connection, mut unanswered) = (server.connect(), 0);
    for start in (0..count).step_by(KEYS_PER_BATCH) {
        let numbers = start..count.min(start + KEYS_PER_BATCH);
        let queued = queue(&mut connection, &Vec::from_iter(numbers.map(key)));
        connection.client.flush().expect("the server takes the batch");
        accept_replies(&mut connection, unanswered);
        unanswered = queued;
    }
    accept_replies(&mut connection, unanswered);
}

/// `OOM` is no failure: a Redis that evicts still refuses a write now and then.
pub(crate) fn accept_replies(connection: &mut Connection, count: usize) {
    for _ in 0..count {
        let reply = connection.receive();
        let has_failed = matches!(&reply, Value::Error(text) if !text.starts_with(b"OOM"));
        assert!(!has_failed, "the server replied {reply}");
    }
}

#[track_caller]
pub(crate) fn expect_keys(server: &Server, count: usize) {
    assert_eq!(server.connect().int("DBSIZE"), count as i64);
}

/// Runs `BGSAVE` or `BGREWRITEAOF` to its successful end.
pub(crate) fn snapshot(server: &Server, command: &str) {
    let mut connection = server.connect();
    connection.expect(command, "Background…");
    finish_snapshot(&mut connection);
}

pub(crate) fn finish_snapshot(connection: &mut Connection) {
    wait_for_snapshots(connection);
    for status in ["rdb_last_bgsave_status", "aof_last_bgrewrite_status"] {
        assert_eq!(connection.info(status), "ok", "{status}");
    }
}
