//! Reads back all that a server holds, in a form that any two servers can be compared by.

use std::collections::{BTreeMap, BTreeSet};

use amber_resp::client::Value;

use crate::{Connection, unix_millis, wait_until};

/// The longest expiry in the grammars that passes while a test runs.
const SHORT_EXPIRY_MS: i64 = 20;

/// Maps `db key` to its type, expiry and value, and `function name` to its code. The connection
/// must speak RESP2, to a server of Redis 7.0 or later; it is left on database 0.
pub fn contents(connection: &mut Connection) -> BTreeMap<String, String> {
    read_all(connection, false)
}

/// Like [`contents`], with the counters of streams, which old formats lack.
pub fn exact_contents(connection: &mut Connection) -> BTreeMap<String, String> {
    read_all(connection, true)
}

/// What `read` gives once all that the grammars let expire soon has gone.
#[track_caller]
pub fn settled_contents(
    mut read: impl FnMut() -> BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let last_expiry = unix_millis() + SHORT_EXPIRY_MS;
    wait_until("the short expiries have passed", || unix_millis() > last_expiry);
    // A hash outlives its last field until active expiry comes by.
    let is_empty_hash = |value: &String| value.starts_with("hash") && value.ends_with(" []");
    let mut found = read();
    wait_until("the contents stand still, without expired hashes", || {
        let earlier = std::mem::replace(&mut found, read());
        earlier == found && !found.values().any(is_empty_hash)
    });
    found
}

fn read_all(connection: &mut Connection, is_exact: bool) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for library in items(&connection.call("FUNCTION LIST WITHCODE")) {
        let name = field(library, "library_name");
        found.insert(format!("function {name}"), field(library, "library_code").to_string());
    }
    let databases = if connection.info("cluster_enabled") == "1" { 1 } else { 16 };
    for db in (0..databases).rev() {
        connection.expect(&format!("SELECT {db}"), "OK");
        for key in items(&connection.call("KEYS *")) {
            let mut reader =
                KeyReader { connection, key: key.as_bytes().expect("a key"), is_exact };
            found.insert(format!("{db} {key}"), reader.describe());
        }
    }
    found
}

/// Names only the entries that differ.
#[track_caller]
pub fn assert_same_contents(
    got: &BTreeMap<String, String>,
    want: &BTreeMap<String, String>,
    what: &str,
) {
    let names: BTreeSet<_> = got.keys().chain(want.keys()).collect();
    let differences: Vec<_> = names
        .into_iter()
        .map(|name| (name, got.get(name), want.get(name)))
        .filter(|(_, got, want)| got != want)
        .map(|(name, got, want)| format!("{name}\n got: {got:?}\nwant: {want:?}"))
        .collect();
    assert!(differences.is_empty(), "{what} differs:\n{}", differences.join("\n"));
}

struct KeyReader<'a> {
    connection: &'a mut Connection,
    key: &'a [u8],
    is_exact: bool,
}

impl KeyReader<'_> {
    fn describe(&mut self) -> String {
        let kind = self.ask("TYPE {}").to_string();
        let value = match kind.as_str() {
            "string" => self.ask("GET {}").to_string(),
            "list" => self.ask("LRANGE {} 0 -1").to_string(),
            "set" => sorted(items(&self.ask("SMEMBERS {}")).iter().map(Value::to_string)),
            "zset" => self.ask("ZRANGE {} 0 -1 WITHSCORES").to_string(),
            "array" => {
                let slots = self.ask("ARSCAN {} 0 18446744073709551614");
                format!("{slots} next {}", self.ask("ARNEXT {}"))
            }
            "hash" => self.hash(),
            "stream" => self.stream(),
            "TSDB-TYPE" => self.time_series(),
            _ => self.ask("DUMP {}").to_string(),
        };
        format!("{kind} expires {} {value}", self.ask("PEXPIRETIME {}"))
    }

    fn hash(&mut self) -> String {
        let flat = self.ask("HGETALL {}");
        sorted(items(&flat).chunks(2).map(|pair| {
            let name = pair[0].as_bytes().expect("a field");
            let words: [&[u8]; 5] = [b"HPEXPIRETIME", self.key, b"FIELDS", b"1", name];
            // A server without field TTLs answers with an error.
            let reply = self.connection.call_words(&words);
            let expiry = reply.as_items().and_then(|times| times[0].as_int()).unwrap_or(-1);
            format!("{}={} expires {expiry}", pair[0], pair[1])
        }))
    }

    /// Leaves out consumers' clocks, which a replay does not keep.
    fn stream(&mut self) -> String {
        let info = self.ask("XINFO STREAM {} FULL COUNT 0");
        let mut of_stream = vec!["last-generated-id", "entries"];
        let mut of_group = vec!["name", "last-delivered-id", "pending"];
        if self.is_exact {
            of_stream.extend(["entries-added", "max-deleted-entry-id", "recorded-first-entry-id"]);
            of_group.extend(["entries-read", "lag"]);
        }
        let groups = items(field(&info, "groups")).iter().map(|group| {
            let consumers = items(field(group, "consumers")).iter();
            let names = sorted(consumers.map(|consumer| field(consumer, "name").to_string()));
            format!("{} {names}", fields(group, &of_group))
        });
        format!("{} {}", fields(&info, &of_stream), sorted(groups))
    }

    /// A payload leaves out the rules, and the buckets that they are filling.
    fn time_series(&mut self) -> String {
        let links = fields(&self.ask("TS.INFO {}"), &["sourceKey", "rules"]);
        format!("{} {links} {}", self.ask("DUMP {}"), self.ask("TS.GET {} LATEST"))
    }

    fn ask(&mut self, template: &str) -> Value {
        let words =
            template.split(' ').map(|word| if word == "{}" { self.key } else { word.as_bytes() });
        let reply = self.connection.call_words(&words.collect::<Vec<_>>());
        assert!(!matches!(reply, Value::Error(_)), "{template} gave {reply}");
        reply
    }
}

#[track_caller]
fn items(reply: &Value) -> &[Value] {
    reply.as_items().unwrap_or_else(|| panic!("not an array: {reply}"))
}

fn field<'a>(flat: &'a Value, name: &str) -> &'a Value {
    let pair = items(flat).chunks(2).find(|pair| pair[0].as_bytes() == Some(name.as_bytes()));
    &pair.unwrap_or_else(|| panic!("no {name} in {flat}"))[1]
}

fn fields(flat: &Value, names: &[&str]) -> String {
    names.iter().map(|name| format!("{name} {}", field(flat, name))).collect::<Vec<_>>().join(" ")
}

fn sorted(parts: impl Iterator<Item = String>) -> String {
    let mut parts: Vec<_> = parts.collect();
    parts.sort();
    format!("[{}]", parts.join(", "))
}
