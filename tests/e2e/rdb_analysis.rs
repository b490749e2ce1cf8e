//! `rdb-tools memory`, `prefixes`, `report`, `get` and `diff`, on a server's dumps.

use std::fs;
use std::path::PathBuf;

use amberkv_tests::{Launch, Outcome, Server, Value, tool};
use serde_json::json;

const DATA: &str = r#"
    SET greeting "hello\r\n\xff" PXAT 4000000000000
    RPUSH queue a 17 "b\tc"
    SADD tags x y z
    SADD ids 3 1 2
    ZADD board -inf low -0 zero 1.5 mid
    HSET user:1:profile name ann city Oslo
    XADD events 1-1 kind login
    XADD events 2-1 kind logout
    XGROUP CREATE events workers 0
    XREADGROUP GROUP workers ann COUNT 1 STREAMS events >"#;

struct Saved(Server);

impl Saved {
    fn new(commands: &str) -> Self {
        Self::with("", commands)
    }

    fn with(config: &str, commands: &str) -> Self {
        let saved = Self(Launch::new().config(format!("appendonly no\n{config}")).start());
        saved.change(commands);
        saved
    }

    fn change(&self, commands: &str) {
        let mut connection = self.0.connect();
        for line in commands.lines().filter(|line| !line.is_empty()).chain(["SAVE"]) {
            let reply = connection.call(line);
            assert!(!matches!(reply, Value::Error(_)), "{line}: {reply}");
        }
    }

    fn file(&self) -> PathBuf {
        self.0.dir().join("dump.rdb")
    }

    /// Runs `rdb-tools COMMAND FILE ARGS`.
    fn run(&self, line: &str) -> Outcome {
        let (file, mut words) = (self.file(), Vec::from_iter(line.split(' ')));
        words.insert(1, file.to_str().unwrap());
        tool("rdb-tools", words)
    }

    fn diff(&self, later: &Self, options: &str) -> Outcome {
        self.run(format!("diff {} {options}", later.file().display()).trim_end())
    }
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(line)).join("\n")
}

#[test]
fn memory_lists_each_key_as_csv() {
    let saved = Saved::new(&format!("{DATA}\nSET '=1+1,\"' 7\nSETRANGE large 9999 x"));
    let csv = saved.run("memory --as redis-7.4");
    assert!(csv.stderr.contains("9 keys") && csv.stderr.contains("Redis 7.4"), "{}", csv.stderr);
    let csv = csv.text();
    let header = "database,type,key,size_in_bytes,encoding,num_elements,len_largest_element,expiry";
    assert_eq!(csv.lines().next(), Some(header));
    for (start, end) in [
        ("0,string,greeting,", ",embstr,8,8,2096-10-02T07:06:40Z"),
        ("0,sortedset,board,", ",listpack,3,4,"),
        ("0,set,ids,", ",intset,3,1,"),
        ("0,stream,events,", ",stream,2,6,"),
        (r#"0,string,"'=1+1,""","#, ",int,1,1,"),
    ] {
        assert!(
            csv.lines().any(|row| row.starts_with(start) && row.ends_with(end)),
            "{start}\n{csv}"
        );
    }
    assert_eq!(saved.run("memory --largest 1 --json").json()["key"], "large");
    assert_eq!(saved.run("memory --type set").text().lines().count(), 3);
    for (target, encoding) in [("redis-7.0", "hashtable"), ("valkey-9.1", "listpack")] {
        let row = saved.run(&format!("memory --json --match tags --as {target}")).json();
        assert_eq!(row["encoding"], encoding, "{target}");
    }
}

#[test]
fn prefixes_fold_ids_and_add_up_to_the_keys() {
    let saved = Saved::new(&lines(50, |n| {
        format!("SET user:{n}:cart {}\nSET user:{n}:seen 1 EX 999\nSET job-{n} 1", "x".repeat(200))
    }));
    let screen = saved.run("prefixes").text();
    let rows = screen.lines().skip(2).map(|line| {
        let words = Vec::from_iter(line.split_whitespace());
        [words[0], words[4], words[5]].join(" ")
    });
    let want = ["100 50 user:*:", "50 50 user:*:cart", "50 0 user:*:seen", "50 50 job-*"];
    assert_eq!(Vec::from_iter(rows), want, "{screen}");

    let csv = saved.run("memory").text();
    let sizes =
        csv.lines().skip(1).map(|row| row.split(',').nth(3).unwrap().parse::<u64>().unwrap());
    let tree = saved.run("prefixes --json --depth 1 --top 1").json();
    assert_eq!((&tree["bytes"], &tree["server"]), (&json!(sizes.sum::<u64>()), &json!("AmberKV")));
    assert_eq!(tree["within"].as_array().unwrap().len(), 1);
    assert_eq!(tree["within"][0]["within"], json!(null));
}

/// A name that does not look like an id.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect()
}

#[test]
fn each_list_of_prefixes_sums_up_what_it_leaves_out() {
    let saved = Saved::new(&lines(30, |n| format!("SET page:{0} 1\nSET {0} 1", word(n))));
    let rests = |screen: String| {
        let rows = screen.lines().filter(|row| row.ends_with(" more)"));
        let keys = rows.map(|row| row.split_whitespace().next().unwrap().to_string());
        Vec::from_iter(keys)
    };
    assert_eq!(rests(saved.run("prefixes --top 4").text()), ["26", "27"]);
    assert_eq!(rests(saved.run("summary").text()), ["23"]);
    assert_eq!(rests(Saved::new("").diff(&saved, "").text()), ["20", "21"]);
    let others = &saved.run("prefixes --top 4 --json").json()["others"];
    assert_eq!([&others["count"], &others["without_ttl"]["keys"]], [27, 27]);
}

#[test]
fn the_prefixes_without_a_ttl_account_for_all_of_it() {
    // More names than the tree keeps, each of which outweighs all that has no TTL.
    let saved = Saved::new(&lines(1500, |n| {
        let lasting = match n {
            0..100 => format!("SET page:{} 1", word(n)),
            100 => "SETRANGE page:home 1400 x".into(),
            101..110 => format!("SETRANGE user:{n}:name 40 x\nSET user:{n}:seen 1 EX 9999"),
            _ => String::new(),
        };
        format!("SETRANGE {0}:a 9000 x\nEXPIRE {0}:a 9999\n{lasting}", word(n))
    }));
    let report = saved.run("report --json").json();
    let rows = report["prefixes_without_ttl"].as_array().unwrap();
    let seen =
        rows.iter().map(|row| json!([row["prefix"], row["is_rest"], row["without_ttl"]["keys"]]));
    let want = json!([["page:", true, 100], ["page:home", false, 1], ["user:*:name", false, 9]]);
    assert_eq!(json!(Vec::from_iter(seen)), want);
    let bytes: u64 = rows.iter().map(|row| row["without_ttl"]["bytes"].as_u64().unwrap()).sum();
    assert_eq!(report["prefixes"]["without_ttl"]["bytes"], bytes);
}

#[test]
fn a_hot_key_is_used_far_more_than_the_median_key() {
    let cases = [
        ("lfu", "FREQ", [5, 5, 5, 5, 5], 0),
        ("lfu", "FREQ", [0, 0, 0, 4, 5], 0),
        ("lfu", "FREQ", [20, 21, 22, 25, 30], 0),
        ("lfu", "FREQ", [5, 9, 10, 40, 200], 2),
        ("lru", "IDLETIME", [90_000, 80_000, 70_000, 60_000, 50_000], 0),
        ("lru", "IDLETIME", [90_000, 80_000, 70_000, 60_000, 0], 1),
    ];
    for (policy, option, uses, want) in cases {
        let config = format!("maxmemory-policy allkeys-{policy}\nlfu-decay-time 0");
        let restore = |n: usize| {
            let dump = "redis.call('SET', 'k', 1) and redis.call('DUMP', 'k')";
            let script =
                format!("redis.call('RESTORE', 'k{n}', 0, {dump}, '{option}', {})", uses[n]);
            format!("EVAL \"{script}\" 0\nDEL k")
        };
        let report = Saved::with(&config, &lines(5, restore)).run("report --json").json();
        assert_eq!(report["keys_standing_out"], want, "{uses:?}");
    }
}

#[test]
fn a_page_cuts_only_a_name_that_is_too_long_for_any_page() {
    let (long, huge) = ("l".repeat(100_000), "h".repeat((16 << 20) + 1));
    let saved = Saved::new(&format!("SET {long} 1"));
    saved.0.connect().call_words(&["SET", &huge, "1", "EX", "9999"]);
    saved.change("");
    let page = saved.0.dir().join("report.html");
    assert_eq!(saved.run(&format!("report -o {}", page.display())).code, 0);
    let html = fs::read_to_string(&page).unwrap();
    assert!(html.len() < 1 << 20 && html.contains(&long));
    assert!(html.contains(&format!("\"cut_from_bytes\":{}", huge.len())));
    assert_eq!(saved.run("report --json --without-ttl").json()["largest_keys"][0]["key"], long);
}

#[test]
fn the_report_holds_no_value_and_replaces_nothing_unasked() {
    let saved = Saved::with("maxmemory-policy allkeys-lru", DATA);
    let page = saved.0.dir().join("report.html");
    let command = format!("report -o {}", page.display());
    assert_eq!(saved.run(&command).code, 0);
    let html = fs::read_to_string(&page).unwrap();
    assert!(html.contains("user:*:profile") && !html.contains("Oslo") && !html.contains("://"));
    assert_eq!(saved.run(&command).code, 2);
    assert_eq!(saved.run(&format!("{command} --force")).code, 0);

    let figures = saved.run("report --json").json();
    assert_eq!(figures["hot_keys"].as_array().unwrap().len(), 7);
    assert_eq!(figures["largest_without_ttl"].as_array().unwrap().len(), 6);
}

#[test]
fn get_prints_one_value() {
    let saved = Saved::new(&format!("{DATA}\nSELECT 2\nSET ids other\nSET \"\\x00\\xff\" binary"));
    let cases: &[(&str, &[u8])] = &[
        ("greeting", b"hello\r\n\xff"),
        ("queue", b"a\n17\nb\\x09c\n"),
        ("board", b"low\t-inf\nzero\t0\nmid\t1.5\n"),
        ("user:1:profile", b"name\tann\ncity\tOslo\n"),
        (
            "events",
            b"1-1\tkind\tlogin\n2-1\tkind\tlogout\ngroup\tworkers\tread up to 1-1\t1 pending\n",
        ),
        ("ids --db 0", b"1\n2\n3\n"),
        ("ids --db 2", b"other"),
        (r"\x00\xff --escaped", b"binary"),
    ];
    for (args, want) in cases {
        let got = saved.run(&format!("get {args}"));
        assert!(got.code == 0 && got.stdout == *want, "{args}: {}{}", got.text(), got.stderr);
    }
    assert_eq!(
        saved.run("get board --json").json(),
        saved.run("export --format json --match board").json()
    );
    for (args, code, words) in
        [("absent", 1, "no key"), ("tags --db 2", 1, "database 2"), ("ids", 2, "--db")]
    {
        let got = saved.run(&format!("get {args}"));
        assert!(got.code == code && got.stderr.contains(words), "{args}: {}", got.stderr);
    }
}

#[test]
fn diff_sees_through_encodings_and_formats() {
    let plain =
        "rdb-version 9\nrdbcompression no\nlist-max-listpack-size 1\nstream-node-max-entries 1
        set-max-intset-entries 0\nset-max-listpack-entries 0
        zset-max-listpack-entries 0\nhash-max-listpack-entries 0";
    let data = DATA.replace("-0 zero", "0 zero").replace("x y z", "z x y");
    let same = Saved::new(DATA).diff(&Saved::with(plain, &data), "");
    assert_eq!((same.code, same.text().as_str()), (0, "No difference in 7 keys.\n"));
}

#[test]
fn diff_names_each_kind_of_change() {
    let (before, after) = (Saved::new(DATA), Saved::new(""));
    let library = r##""#!lua name=lib\nredis.register_function('f', function() end)""##;
    let cases = [
        ("SET new 1", r#"+ db 0  string  "new""#),
        ("MOVE tags 1", r#"- db 0  set     "tags""#),
        ("PERSIST greeting", r#"~ db 0  string  "greeting"  (expiry)"#),
        ("SET greeting hi", r#""greeting"  (value, expiry)"#),
        ("DEL ids\nRPUSH ids 1 2 3", r#"~ db 0  list    "ids"  (type)"#),
        ("LMOVE queue queue LEFT RIGHT", r#""queue"  (value)"#),
        ("ZINCRBY board 1 mid", r#""board"  (value)"#),
        ("HSET user:1:profile name Oslo city ann", r#""user:1:profile"  (value)"#),
        ("HEXPIRE user:1:profile 999 FIELDS 1 city", r#""user:1:profile"  (value)"#),
        ("XDEL events 2-1", r#""events"  (value)"#),
        ("XACK events workers 1-1", r#""events"  (value)"#),
        (&format!("FUNCTION LOAD {library}"), r#"+ function library "lib""#),
    ];
    for (change, want) in cases {
        after.change(&format!("FLUSHALL\n{DATA}\n{change}"));
        let found = before.diff(&after, "");
        assert!(found.code == 1 && found.text().contains(want), "{change}:\n{}", found.text());
        let is_of_a_ttl = change.starts_with("PERSIST") || change.starts_with("HEXPIRE");
        assert_eq!(before.diff(&after, "--ignore-ttl").code == 0, is_of_a_ttl, "{change}");
    }
}

#[test]
fn diff_counts_what_it_does_not_list() {
    let before = Saved::new(&lines(30, |n| format!("SET old:{n} 1\nSET kept:{n} 1")));
    let after = Saved::new(&lines(200, |n| format!("SET kept:{n} 1")));
    for limit in [0, 3] {
        let found = before.diff(&after, &format!("--json --limit {limit}")).json();
        assert_eq!(found["keys"].as_array().unwrap().len(), limit);
        let counts = ["added", "removed", "changed", "same", "not_listed"].map(|name| &found[name]);
        assert_eq!(counts, [170, 30, 0, 30, 200 - limit]);
        let [grown, shrunk] = [0, 1].map(|rank| &found["prefixes"][rank]);
        assert!(grown["prefix"] == "kept:*" && grown["growth_bytes"].as_i64() > Some(0));
        assert!(shrunk["prefix"] == "old:*" && shrunk["growth_bytes"].as_i64() < Some(0));
    }
    assert_eq!(before.diff(&after, "--match kept:?").code, 0);
}

#[test]
fn damage_is_never_taken_for_an_answer() {
    let (saved, sound) = (Saved::new(DATA), Saved::new(DATA));
    let mut bytes = fs::read(saved.file()).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(saved.file(), bytes).unwrap();
    let page = saved.0.dir().join("report.html");
    for command in ["memory", "prefixes", "get tags", &format!("report -o {}", page.display())] {
        let failed = saved.run(command);
        assert!(failed.code == 1 && failed.stderr.contains("checksum"), "{command}: {failed:?}");
    }
    assert!(!page.exists());
    assert_eq!([saved.diff(&sound, "").code, sound.diff(&saved, "").code], [2, 2]);
}
