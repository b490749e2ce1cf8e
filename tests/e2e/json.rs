//! JSON documents.

use std::fs;

use amber_rdb::payload::dump_value;
use amber_rdb::{Element, ModuleId, ModuleItem, WriteOptions};
use amberkv_tests::{Connection, Launch, LogFolder, Server, Value, assert_survives, last_segment};

/// Runs a transcript in which the quotes inside a reply need no backslash.
#[track_caller]
fn run(client: &mut Connection, transcript: &str) {
    for line in transcript.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (command, want) = line.split_once(" => ").unwrap();
        let got = client.call(command).to_string().replace("\\\"", "\"");
        let is_right = want.strip_suffix('…').map_or(got == want, |start| got.starts_with(start));
        assert!(is_right, "{command}\n  got {got}\n want {want}");
    }
}

/// Also checks that what it leaves comes back from each kind of file.
#[track_caller]
fn run_and_restart(transcript: &str) -> Server {
    let server = Server::start(&[]);
    run(&mut server.connect(), transcript);
    assert_survives(server)
}

fn restore(client: &mut Connection, key: &str, encoding: u16, content: &[u8]) -> Value {
    let module = ModuleId::new("ReJSON-RL", encoding).unwrap();
    let items = [ModuleItem::String(Element::Bytes(content))];
    let payload = dump_value(WriteOptions::default(), |out| out.module(module, items)).unwrap();
    client.call_words(&[b"RESTORE", key.as_bytes(), b"0", &payload])
}

#[test]
fn paths_select_filter_and_compute() {
    run(
        &mut Server::start(&[]).connect(),
        r#"JSON.SET k $ '{"max":20,"a b":1,"t~x":2,"l":[{"n":"rope","p":12.5,"s":[6,8]},{"n":"Sail","p":340,"s":[],"on":false}]}' => OK
           JSON.GET k $..n => "["rope","Sail"]"
           JSON.GET k ..n => ""rope""
           JSON.GET k l[-1].p => "340"
           JSON.GET k nope => -ERR Path does not exist
           JSON.GET k $.nope => "[]"
           JSON.GET k '$["a b","max"]' => "[1,20]"
           JSON.GET k $.t~x => "[2]"
           JSON.GET k $.l[0].s[1,0,7] => "[8,6]"
           JSON.GET k $.l[::2].n => "["rope"]"
           JSON.GET k $.l[::0] => -Error occurred at position 7, expected a step above 0
           JSON.GET k '$.l[?(@.p < $.max || @.p == 340.0 && @.on)].n' => "["rope","Sail"]"
           JSON.GET k '$.l[?(@.n =~ "(?i)^s")].p' => "[340]"
           JSON.GET k '$.l[?(@.n =~ "(")].p' => "[]"
           JSON.GET k '$.l[?(@.s[*] > 7)].n' => "["rope"]"
           JSON.GET k '$.l[?(!(@.s empty true) && @.s subsetof [6,7,8])].n' => "["rope"]"
           JSON.GET k '$.l[?(match(@.n, "r.p") || @.p % 2 == 0)].n' => "["Sail"]"
           JSON.GET k '$.l[?(false)]' => "[]"
           JSON.GET k '-($.max + 1) * $.l[0].s.avg()' => "[-147.0]"
           JSON.GET k $.l[0]~ => "["n","p","s"]"
           JSON.GET k '$.l[0].s.append($..p).last()' => "[[12.5,340]]"
           JSON.DEL k $.l.length() => -ERR computed/projection expressions are only supported…
           JSON.GET k max $..s => "{"max":[20],"$..s":[[6,8],[]]}"
           JSON.GET k INDENT - NEWLINE / SPACE _ l[1] => "{/-"n":_"Sail",/-"p":_340,/-"s":_[],/-"on":_false/}"
           JSON.MGET k absent $.max => ["[20]", nil]
           JSON.TYPE k $.l[1].* => ["string", "integer", "array", "boolean"]
           JSON.STRLEN k $.l[0].* => [4, nil, nil]
           JSON.ARRINDEX k $..s 8 => [1, -1]
           JSON.ARRINDEX k l[0].s 8 0 -1 => -1
           JSON.ARRINDEX k l[0].s 8 -1 99 => 1
           JSON.OBJKEYS k l[0] => ["n", "p", "s"]
           JSON.RESP k l[0].s => [[, 6, 8]
           HELLO 3 => {…
           JSON.GET k FORMAT EXPAND $.l[1] => [[{"n": "Sail", "p": 340, "s": [], "on": false}]]
           JSON.GET k FORMAT EXPAND1 $.l[1].* => [[""Sail"", 340, "[]", false]]
           JSON.NUMINCRBY k $.l[0].* 1 => [nil, 13.5f, nil]"#,
    );
}

#[test]
fn every_write_survives() {
    run_and_restart(
        r#"JSON.SET k $.a 1 => -ERR new objects must be created at the root
           JSON.SET k $ '{"a":1,"b":{"a":"x"},"l":[1,2,3],"t":true}' => OK
           PEXPIREAT k 4102444800000 => 1
           JSON.SET k $.c [] NX => OK
           JSON.SET k $.c 1 NX => nil
           JSON.SET k $.d.e 1 => nil
           JSON.SET k $.l[3] 1 => -ERR array index out of range
           JSON.NUMINCRBY k $..a 2 => "[3,null]"
           JSON.NUMMULTBY k a 1.5 => "4.5"
           JSON.NUMPOWBY k l[2] 5 => "243"
           JSON.STRAPPEND k $..a '"yz"' => [nil, 3]
           JSON.TOGGLE k t => "false"
           JSON.ARRAPPEND k $.l 4 null => [5]
           JSON.ARRINSERT k $.l -1 '"i"' => [6]
           JSON.ARRPOP k $.l 0 => ["1"]
           JSON.ARRTRIM k l 1 -2 => 3
           JSON.MERGE k $.b '{"a":null,"m":{"n":1,"o":null}}' => OK
           JSON.MSET k $.c[0] 1 other $ 1 => -ERR array index out of range
           JSON.MSET k $.c [5] other $ '{"z":[1]}' => OK
           JSON.CLEAR k $.c => 1
           JSON.DEL k $.a => 1
           JSON.GET k => "{"c":[],"b":{"m":{"n":1}},"l":[243,4,"i"],"t":false}"
           COPY k copy => 1
           JSON.SET k $ 7 => OK
           PEXPIRETIME k => 4102444800000
           JSON.FORGET other z => 1
           EXISTS other => 0
           JSON.OBJLEN copy => 4
           DEL copy => 1
           SCAN 0 TYPE ReJSON-RL COUNT 1000 => ["0", ["k"]]
           OBJECT ENCODING k => "raw"
           SET text 1 => OK
           JSON.GET text => -Existing key has wrong Redis type"#,
    );
}

#[test]
fn the_type_of_an_array_is_part_of_the_data() {
    let server = run_and_restart(
        r#"JSON.SET k $ '{"v":[0.1,1000.7],"m":[0.1,"x"],"s":0.1}' FPHA FP16 => OK
           JSON.GET k => "{"v":[0.1,1000.5],"m":[0.0999755859375,"x"],"s":0.1}"
           JSON.ARRPOP k m => ""x""
           JSON.SET k $.s [1e10] FPHA FP16 => -value out of range for F16…
           JSON.SET k $.s [1e16,0.00001,1e-6,-0,18446744073709551616] => OK"#,
    );
    run(
        &mut server.connect(),
        r#"JSON.NUMINCRBY k $.*[0] 0.01 => "[0.1099853515625,0.1099755859375,1e16]"
           JSON.GET k => "{"v":[0.11,1000.5],"m":[0.1099755859375],"s":[1e16,0.00001,1e-6,-0.0,1.8446744073709552e19]}""#,
    );
}

#[test]
fn a_write_that_fails_changes_nothing_or_logs_what_it_did() {
    run_and_restart(
        r#"JSON.SET k $ '{"a":1,"b":9223372036854775806,"l":[[1,2],[]]}' => OK
           JSON.NUMINCRBY k $.* 2 => -ERR numeric overflow
           JSON.ARRINSERT k $.l[*] 1 0 => -ERR index out of bounds
           JSON.ARRAPPEND k $.l 1 { => -EOF while parsing an object at line 1 column 1
           JSON.NUMINCRBY k '$["b","b"]' 1 => -ERR numeric overflow
           JSON.GET k => "{"a":1,"b":9223372036854775807,"l":[[1,2],[]]}""#,
    );
}

#[test]
fn what_redis_would_replay_otherwise_is_logged_place_by_place() {
    let server = Server::start(&[]);
    run(
        &mut server.connect(),
        r#"JSON.SET k $ '{"a":[1,2,3,4],"q\"":[5,6]}' => OK
           JSON.DEL k $.a[0,0] => 1
           JSON.MERGE k $.a[0] 9 => OK
           JSON.NUMINCRBY k '$..[?(@ in [6])]' 1 => "[7]"
           JSON.CLEAR k $.a[1] => 1
           HELLO 3 => {…
           JSON.ARRPOP k FORMAT EXPAND $.a => [4]
           JSON.GET k $.* => "[[9,0],[5,7]]""#,
    );
    let log = String::from_utf8_lossy(&fs::read(last_segment(server.dir())).unwrap()).into_owned();
    let is_word = |line: &&str| !line.trim_start_matches(['$', '*']).starts_with(char::is_numeric);
    let words = log.lines().filter(is_word).collect::<Vec<_>>().join(" ");
    for command in [
        r#"JSON.DEL k $["a"][0]"#,
        r#"JSON.SET k $["a"][0]"#,
        r#"JSON.NUMINCRBY k $["q\""][1]"#,
        r#"JSON.SET k $["a"][1]"#,
        r#"JSON.ARRPOP k $["a"]"#,
    ] {
        assert!(words.contains(command), "{command} is not in {words}");
    }
    assert_survives(server);
}

#[test]
fn a_log_of_redis_replays_as_it_did_there() {
    let launch = Launch::new();
    let deep = format!("{}1{}", "[".repeat(100), "]".repeat(100));
    let nest =
        [format!("JSON.SET deep $ {deep}"), format!("JSON.SET deep ${} {deep}", "[0]".repeat(100))];
    let commands = [
        "JSON.SET k $ [1,2,3,4]",
        "JSON.DEL k $[0,0]",
        "JSON.ARRPOP k FORMAT EXPAND $",
        &nest[0],
        &nest[1],
    ];
    LogFolder::write(&launch.dir(), "appendonly.aof", &[&commands]);
    let server = assert_survives(launch.start());
    server.connect().expect("JSON.GET k", "\"[3]\"");
    assert_eq!(server.connect().text("JSON.GET deep").len(), 401);
}

#[test]
fn a_log_that_nests_too_deep_to_load_stops_the_start() {
    let nested = |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    let path = |depth| format!("${}", "[0]".repeat(depth));
    let mut deepest: Vec<String> =
        (0..5).map(|step| format!("JSON.SET k {} {}", path(100 * step), nested(100))).collect();
    deepest.push(format!("JSON.SET k {} {}", path(500), nested(12)));
    let start_with = |last: String| {
        let launch = Launch::new();
        let commands: Vec<&str> = deepest.iter().chain([&last]).map(String::as_str).collect();
        LogFolder::write(&launch.dir(), "appendonly.aof", &[commands.as_slice()]);
        launch.try_start().err().map(|refusal| refusal.output)
    };
    assert_eq!(start_with(format!("JSON.ARRAPPEND k {} 2", path(511))), None);
    for too_deep in [
        format!("JSON.SET k {} []", path(512)),
        format!("JSON.MERGE k {} []", path(512)),
        format!("JSON.ARRAPPEND k {} []", path(511)),
        format!("JSON.ARRINSERT k {} 0 []", path(511)),
    ] {
        let output = start_with(too_deep).expect("the server refuses to start");
        assert!(output.contains("would nest over 512 deep"), "{output}");
    }
}

#[test]
fn both_encodings_load_and_ours_has_the_bytes_of_redis() {
    let text = r#"{"i":[0,200],"f":[0.5,1.0],"m":[-1,1.5,100000.0,0.1,null],"e":[]}"#;
    let cbor = b"\xa4\x61i\xd8\x4d\x44\x00\x00\xc8\x00\x61f\xd8\x54\x44\x00\x38\x00\x3c\
        \x61m\x85\x20\xf9\x3e\x00\xfa\x47\xc3\x50\x00\xfb\x3f\xb9\x99\x99\x99\x99\x99\x9a\xf6\x61e\x80";
    let server = Server::start(&["--rdbcompression", "no"]);
    let mut client = server.connect();
    assert_eq!(restore(&mut client, "old", 3, text.as_bytes()).to_string(), "OK");
    assert_eq!(restore(&mut client, "new", 4, cbor).to_string(), "OK");
    assert_eq!(client.text("JSON.GET new"), text);
    let payload = client.call("DUMP old");
    assert_eq!(payload, client.call("DUMP new"));
    assert!(payload.as_bytes().unwrap().windows(cbor.len()).any(|window| window == cbor));

    let repeated_name = b"\xa2\x61a\x01\x61a\x02";
    let huge_length = b"\x9b\x7f\xff\xff\xff\xff\xff\xff\xff";
    for content in [&cbor[..20], repeated_name, huge_length, b"\x61\xff", &[0x81; 100_000]] {
        assert!(matches!(restore(&mut client, "bad", 4, content), Value::Error(_)));
    }
    assert!(matches!(restore(&mut client, "bad", 3, &[b'['; 100_000]), Value::Error(_)));
}

#[test]
fn nesting_ends_where_it_does_in_redis_and_deeper_old_values_load() {
    let nested = |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect(&format!("JSON.SET k $ {}", nested(128)), "-recursion limit exceeded…");
    client.expect(&format!("JSON.SET k $ {}", nested(100)), "OK");
    let inner = format!("${}", "[0]".repeat(99));
    client.expect(&format!("JSON.SET k {inner} {}", nested(29)), "nil");
    client.expect(&format!("JSON.MERGE k {inner} {}", nested(29)), "nil");
    client.expect(&format!("JSON.MSET k {inner} {} other $ 1", nested(29)), "nil");
    client.expect(&format!("JSON.ARRAPPEND k {inner} {}", nested(28)), "-ERR recursion limit…");
    client.expect(&format!("JSON.ARRAPPEND k {inner} {}", nested(27)), "[2]");

    assert_eq!(restore(&mut client, "old", 3, nested(512).as_bytes()).to_string(), "OK");
    client.expect("JSON.NUMINCRBY old $..[?(@==1)] 1", "\"[2]\"");
    let filters = format!("${}{}", "[?@".repeat(64), "]".repeat(64));
    let script = "return #redis.call('JSON.RESP', 'old', ARGV[1])";
    assert_eq!(client.call_words(&["EVAL", script, "0", &filters]).to_string(), "1");
    assert_survives(server);
}

#[test]
fn a_short_request_cannot_cost_without_bound() {
    let server = Server::start(&["--proto-max-bulk-len", "1mb", "--repeating-reply-limit", "1mb"]);
    let mut client = server.connect();
    client.expect(&format!("JSON.SET k $ {}1{}", "[".repeat(40), "]".repeat(40)), "OK");
    client.expect(&format!("JSON.SET s $ '[\"{}\"]'", "a".repeat(600_000)), "OK");
    let repeats = "[0,0]".repeat(12);
    for (command, refusal) in [
        (format!("JSON.DEL k ${}", "[0,0]".repeat(40)), "-ERR the path takes too much work…"),
        (format!("JSON.GET k ${}", ".a".repeat(40_000)), "-ERR the path has over 65536 bytes…"),
        (format!("JSON.GET k {}", "(".repeat(9000)), "-ERR the path nests too deep…"),
        (format!("JSON.GET k $[?{}@]", "!".repeat(9000)), "-ERR the path nests too deep…"),
        ("JSON.GET s '$[?(@ =~ \"a.{900}b\")]'".into(), "-ERR the path takes too much work…"),
        ("JSON.GET s '$[?(@ =~ @)]'".into(), "-ERR a regular expression has over 4096 bytes…"),
        ("JSON.GET s $[0,0,0]".into(), "-ERR value is out of range, the reply would exceed…"),
        (format!("JSON.GET k INDENT {}", "x".repeat(9000)), "-ERR value is out of range…"),
        (format!("JSON.SET k ${repeats} '\"{}\"'", "x".repeat(900)), "-ERR the copies for all…"),
        (format!("JSON.STRAPPEND s $[0] '\"{}\"'", "a".repeat(600_000)), "-ERR string exceeds…"),
    ] {
        let words = amber_resp::split_words(command.as_bytes()).unwrap();
        let reply = client.call_words(&words).to_string();
        assert!(reply.starts_with(refusal.trim_end_matches('…')), "{reply:.99} for {command:.99}");
    }
    client.transcript("JSON.STRLEN s $[0] => [600000] \n JSON.ARRLEN k => 1");
    client.expect("CONFIG SET maxmemory 1", "OK");
    client.transcript("JSON.ARRAPPEND k $ 1 => -OOM… \n JSON.DEL k => 1");
}

#[test]
fn a_large_document_is_compact_and_is_freed_in_the_background() {
    let member =
        |id| format!(r#""user:{id}":{{"id":{id},"name":"someone","tags":["a","b"],"on":true}}"#);
    let text = format!("{{\"users\":{{{}}}}}", (0..4000).map(member).collect::<Vec<_>>().join(","));
    let server = Server::start(&[]);
    let mut client = server.connect();
    assert_eq!(client.call_words(&["JSON.SET", "k", "$", &text]).to_string(), "OK");
    let freed = |client: &mut Connection| client.info("lazyfreed_objects").parse::<u64>().unwrap();
    let freed_before = freed(&mut client);
    assert!(client.int("MEMORY USAGE k") < 2 * text.len() as i64);
    client.transcript(
        "JSON.DEL k $.users.user:7 => 1
         JSON.NUMINCRBY k users.user:3999.id 1 => \"4000\"
         JSON.GET k $.users[?(@.id>3997)].id => \"[4000,3998]\"
         JSON.SET k $.users 0 => OK",
    );
    assert!(client.int("MEMORY USAGE k") < 100);
    assert_eq!(freed(&mut client), freed_before + 1);
}

#[test]
fn writes_are_announced_watched_and_in_their_acl_category() {
    let server = Server::start(&["--notify-keyspace-events", "Kd"]);
    let (mut client, mut listener) = (server.connect(), server.connect());
    listener.call("SUBSCRIBE __keyspace@0__:k");
    client.transcript(
        "JSON.SET k $ [1] => OK
         WATCH k => OK
         JSON.TOGGLE k $[0] => [nil]
         MULTI => OK
         JSON.ARRAPPEND k $ 2 => QUEUED
         EXEC => [[2]]
         WATCH k => OK
         JSON.FORGET k => 1
         MULTI => OK
         EXEC => nil
         ACL SETUSER default -@all +@json resetkeys ~k => OK
         JSON.MGET k other $ => -NOPERM…
         JSON.MSET k $ 1 other $ 1 => -NOPERM…
         JSON.DEBUG MEMORY other => -NOPERM…
         JSON.DEBUG MEMORY k => 0",
    );
    for event in ["json.set", "json.arrappend", "json.del"] {
        assert!(listener.receive().to_string().ends_with(&format!("\"{event}\"]")));
    }
}
