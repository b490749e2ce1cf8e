//! While the log is stuck after a write, no reply tells of that write.

use std::collections::BTreeSet;
use std::process::Command;

use amber_resp::split_words;
use amberkv_tests::generator::CommandTable;
use amberkv_tests::{Connection, Server, Value, run, wait_until};

const FILL: &str = "
    SET string abc EX 5000
    ARINSERT array 1
    PFADD sketch a
    TS.ADD series 1 1 LABELS a b
    RPUSH list 1
    SADD set 1
    ZADD sorted 1 a
    GEOADD places 10 40 a
    HSETEX hash EX 5000 FIELDS 1 a 1
    JSON.SET doc $ '{\"a\":[1],\"s\":\"x\"}'
    XADD stream 1 a 1
    XGROUP CREATE stream group 0
    XREADGROUP GROUP group ann STREAMS stream >
    CF.ADD cuckoo a
    CMS.INITBYDIM counts 9 2
    TOPK.RESERVE top 2
    TDIGEST.CREATE digest
    BF.ADD filter a";
const EMPTY: &str = "DEL series array string sketch list set sorted places hash stream filter \
    cuckoo counts top digest doc";

/// Each has one answer without the data of [`FILL`], and others with it.
const READS: &str = "
    GET string; MGET string; STRLEN string; GETRANGE string 0 1; SUBSTR string 0 1; DIGEST string
    LCS string string; GETBIT string 1; BITCOUNT string; BITPOS string 1; PFCOUNT sketch sketch
    BITFIELD_RO string GET u8 0; EXISTS string; TOUCH string; TYPE string; DUMP string; TTL string
    PTTL string; EXPIRETIME string; PEXPIRETIME string; KEYS *; SCAN 0 COUNT 100; RANDOMKEY; DBSIZE
    OBJECT ENCODING string; OBJECT REFCOUNT string; OBJECT IDLETIME string; OBJECT FREQ string
    MEMORY USAGE string; SORT_RO list; LLEN list; LINDEX list 0; LRANGE list 0 -1; LPOS list 1
    ARGET array 0; ARMGET array 0; ARGETRANGE array 0 1; ARSCAN array 0 1; ARLEN array; ARNEXT array
    ARCOUNT array; ARINFO array; ARLASTITEMS array 1; ARGREP array - + EXACT 1; AROP array 0 1 USED
    SCARD set; SISMEMBER set 1; SMISMEMBER set 1; SMEMBERS set; SRANDMEMBER set; SSCAN set 0
    SINTER set; SUNION set; SDIFF set; SINTERCARD 1 set
    ZCARD sorted; ZSCORE sorted a; ZMSCORE sorted a; ZRANK sorted a; ZREVRANK sorted a
    ZCOUNT sorted 0 9; ZLEXCOUNT sorted - +; ZRANGE sorted 0 -1; ZREVRANGE sorted 0 -1
    ZRANGEBYSCORE sorted 0 9; ZREVRANGEBYSCORE sorted 9 0; ZRANGEBYLEX sorted - +
    ZREVRANGEBYLEX sorted + -; ZRANDMEMBER sorted; ZSCAN sorted 0; ZUNION 1 sorted; ZINTER 1 sorted
    ZDIFF 1 sorted; ZINTERCARD 1 sorted
    GEODIST places a a; GEOHASH places a; GEOPOS places a; GEORADIUS_RO places 10 40 1 km
    GEORADIUSBYMEMBER_RO places a 1 km; GEOSEARCH places FROMLONLAT 10 40 BYRADIUS 1 km
    HGET hash a; HMGET hash a; HEXISTS hash a; HSTRLEN hash a; HLEN hash; HKEYS hash; HVALS hash
    HGETALL hash; HRANDFIELD hash; HSCAN hash 0; HTTL hash FIELDS 1 a; HPTTL hash FIELDS 1 a
    HEXPIRETIME hash FIELDS 1 a; HPEXPIRETIME hash FIELDS 1 a
    JSON.GET doc; JSON.MGET doc $; JSON.RESP doc; JSON.TYPE doc; JSON.STRLEN doc s; JSON.OBJLEN doc
    JSON.OBJKEYS doc; JSON.ARRLEN doc a; JSON.ARRINDEX doc a 1; JSON.DEBUG MEMORY doc
    XLEN stream; XRANGE stream - +; XREVRANGE stream + -; XREAD STREAMS stream 0
    XREAD BLOCK 1 STREAMS stream 0; XPENDING stream group; XINFO STREAM stream; XINFO GROUPS stream
    XINFO CONSUMERS stream group
    BF.EXISTS filter a; BF.MEXISTS filter a; BF.CARD filter; BF.INFO filter; BF.SCANDUMP filter 0
    BF.DEBUG filter; CF.EXISTS cuckoo a; CF.MEXISTS cuckoo a; CF.COUNT cuckoo a; CF.INFO cuckoo
    CF.DEBUG cuckoo; CF.SCANDUMP cuckoo 0; CMS.QUERY counts a; CMS.INFO counts
    TOPK.QUERY top a; TOPK.COUNT top a; TOPK.LIST top; TOPK.INFO top
    TDIGEST.MIN digest; TDIGEST.MAX digest; TDIGEST.QUANTILE digest 0; TDIGEST.CDF digest 0
    TDIGEST.RANK digest 0; TDIGEST.REVRANK digest 0; TDIGEST.BYRANK digest 0; TDIGEST.INFO digest
    TDIGEST.BYREVRANK digest 0; TDIGEST.TRIMMED_MEAN digest 0 1
    TS.GET series; TS.INFO series; TS.READ series 0; TS.RANGE series - +; TS.REVRANGE series - +
    TS.NRANGE 1 series - +; TS.NREVRANGE 1 series - +; TS.MGET FILTER a=b; TS.QUERYINDEX a=b
    TS.MRANGE - + FILTER a=b; TS.MREVRANGE - + FILTER a=b; TS.QUERYLABELS LABELS
    EVAL_RO 'return redis.call(\"GET\", \"string\")' 0; EVALSHA_RO {sha} 0 GET string; FCALL_RO get 0";
const READS_NO_DATA: [&str; 1] = ["lolwut"];

/// Each gets an answer at once with the data of [`FILL`], and times out without it.
const WAITS: &str = "
    BLPOP list 0.01; BRPOP list 0.01; BLMPOP 0.01 1 list LEFT; BLMOVE list other LEFT LEFT 0.01
    BRPOPLPUSH list other 0.01; BZPOPMIN sorted 0.01; BZPOPMAX sorted 0.01; BZMPOP 0.01 1 sorted MIN
    TS.READ series 0 BLOCK 10 1
    XREAD BLOCK 10 STREAMS stream 0; XREADGROUP GROUP group ann BLOCK 10 STREAMS stream >";
const WAITS_FOR_NO_DATA: [&str; 2] = ["wait", "waitaof"];

const RELAY: &str = "return redis.pcall(unpack(ARGV))";
const LIBRARY: &str = "#!lua name=reads
    redis.register_function{function_name = 'get', flags = {'no-writes'},
        callback = function() return redis.call('GET', 'string') end}";

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', ';']).map(str::trim).filter(|line| !line.is_empty())
}

fn start() -> Server {
    let server = Server::start(&["--appendfsync", "always"]);
    // The log grows past the limit of `stick_log`, which leaves room for the server's messages.
    server.connect().transcript(&format!("SET a {} => OK \n DEL a => 1", "v".repeat(60_000)));
    server
}

fn stick_log(server: &Server) {
    let args = [format!("--pid={}", server.pid()), "--fsize=50000:".into()];
    assert_eq!(run(Command::new("prlimit").args(args)).code, 0);
}

fn is_withheld(reply: &Value) -> bool {
    reply.to_string().starts_with("-MISCONF")
}

/// Sends the lines together, and returns the last reply.
fn pipeline<'a>(client: &mut Connection, lines: impl IntoIterator<Item = &'a str>) -> Value {
    let queue = |line: &str| client.client.queue(&split_words(line.as_bytes()).unwrap());
    let count = lines.into_iter().map(queue).count();
    (0..count).map(|_| client.receive()).collect::<Vec<_>>().pop().unwrap()
}

fn transaction(client: &mut Connection, commands: &str) -> Value {
    pipeline(client, ["MULTI"].into_iter().chain(lines(commands)).chain(["EXEC"]))
}

/// The answers to a read alone, in a transaction and in a script.
fn answers(client: &mut Connection, read: &str) -> Vec<Value> {
    let mut answers = vec![client.call(read), transaction(client, read)];
    if !read.starts_with("EVAL") && !read.starts_with("FCALL") {
        answers.push(client.call(&format!("EVAL '{RELAY}' 0 {read}")));
    }
    answers
}

#[test]
fn every_read_and_every_wait_has_a_case() {
    let table = CommandTable::of(&mut Server::start(&[]).connect());
    let tables =
        [("readonly", READS, &READS_NO_DATA[..]), ("blocking", WAITS, &WAITS_FOR_NO_DATA[..])];
    for (flag, cases, exempt) in tables {
        let has_case = |name: &str| {
            let start = name.replace('|', " ").to_uppercase() + " ";
            lines(cases).any(|case| format!("{case} ").starts_with(&start))
        };
        let missing: BTreeSet<_> = table
            .with_flag(flag)
            .filter(|name| !has_case(name) && !exempt.contains(name))
            .collect();
        assert!(missing.is_empty(), "add cases for {missing:?}");
    }
}

#[test]
fn a_read_gives_the_old_answer_or_none() {
    for was_filled in [false, true] {
        let server = start();
        let mut client = server.connect();
        client.call_words(&["FUNCTION", "LOAD", LIBRARY]);
        let reads = READS.replace("{sha}", &client.text(&format!("SCRIPT LOAD '{RELAY}'")));
        let when_empty: Vec<_> = lines(&reads).map(|read| answers(&mut client, read)).collect();
        transaction(&mut client, FILL);
        for (read, when_empty) in lines(&reads).zip(&when_empty) {
            for (answer, when_empty) in answers(&mut client, read).iter().zip(when_empty) {
                assert_ne!(answer, when_empty, "{read} could not tell of the write");
            }
        }
        if !was_filled {
            client.expect(EMPTY, &EMPTY.matches(' ').count().to_string());
        }
        let mut watcher = server.connect();
        watcher.expect("WATCH string", "OK");

        stick_log(&server);
        assert!(is_withheld(&transaction(&mut client, if was_filled { EMPTY } else { FILL })));
        for (read, when_empty) in lines(&reads).zip(&when_empty) {
            for (answer, when_empty) in answers(&mut server.connect(), read).iter().zip(when_empty)
            {
                let is_old = (answer != when_empty) == was_filled;
                assert!(is_withheld(answer) || is_old, "{read} gave {answer}");
            }
        }
        let answer = transaction(&mut watcher, "PING");
        assert!(is_withheld(&answer), "the broken watch gave {answer}");
    }
}

#[test]
fn a_time_out_does_not_tell_that_a_key_has_gone() {
    for wait in lines(WAITS) {
        let server = start();
        let mut client = server.connect();
        transaction(&mut client, FILL);
        stick_log(&server);
        // In one batch, the wait begins before the server knows that the log is stuck.
        let answer = pipeline(&mut client, [EMPTY, wait]);
        assert!(is_withheld(&answer), "{wait} gave {answer}");
    }
}

#[test]
fn nor_does_a_wait_that_is_cut_short() {
    for how in ["TIMEOUT", "ERROR"] {
        let server = start();
        let (mut client, mut waiter) = (server.connect(), server.connect());
        transaction(&mut client, FILL);
        stick_log(&server);
        client.expect(EMPTY, "-MISCONF…");
        let unblock = format!("CLIENT UNBLOCK {} {how}", waiter.int("CLIENT ID"));
        waiter.send("XREAD BLOCK 0 STREAMS stream 0");
        wait_until("the wait is ended", || client.int(&unblock) == 1);
        assert!(is_withheld(&waiter.receive()), "{how}");
    }
}
