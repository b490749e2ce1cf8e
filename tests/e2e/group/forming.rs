//! `GROUP CREATE`, the directives of a member, and the way back to a lone server.

use amberkv_tests::group::{Group, STEADY};
use amberkv_tests::{Launch, Server, assert_same_contents, contents, free_port, wait_until};

const NO_GROUP: &str = "-ERR No group was formed, as";

#[test]
fn a_lone_servers_data_becomes_the_groups_and_then_a_lone_servers_again() {
    let lone = Server::start(&[]);
    lone.connect().transcript(
        r##"SET old 1 EX 5000 => OK
        FUNCTION LOAD "#!lua name=lib\nredis.register_function('one', function() return 1 end)" => "lib"
        SELECT 3 => OK
        XADD events 1 a b => "1-0""##,
    );
    let held = contents(&mut lone.connect());
    let mut group = Group::default();
    for launch in [lone.stop(), Launch::new(), Launch::new()] {
        group.start_server(&launch, &STEADY);
    }
    group.connect(0).transcript(
        r#"GET old => "1"
        SET new 1 => -READONLY This server has a group-name, and is in no group…
        EVAL "return redis.call('DEL', 'old')" 0 => -READONLY…
        SENTINEL GET-MASTER-ADDR-BY-NAME main => nil
        PSYNC ? -1 => -NOMASTERLINK…
        FAILOVER => -ERR This server is in no group…
        GROUP TAKEOVER FORCE => -ERR This server is in no group…"#,
    );

    // It finds itself under a name that it was never told.
    let named = [2, 0, 1].map(|place| format!("localhost:{}", group.port(place))).join(" ");
    let mut c = group.connect(0);
    c.expect(&format!("GROUP CREATE {named}"), "OK");
    assert_eq!(group.info(0).get("voters"), "3");
    let address = format!(r#"["localhost", "{}"]"#, group.port(0));
    c.expect("SENTINEL GET-MASTER-ADDR-BY-NAME main", &address);
    group.settle();
    for place in 0..3 {
        assert_same_contents(&contents(&mut group.connect(place)), &held, "a member's data");
        group.connect(place).expect(&group.create_command(), "-ERR This server is in a group…");
    }
    let outsider = Group::start(2, &STEADY);
    let line = format!("{} {}", outsider.create_command(), group.address(1));
    let refusal = format!("{NO_GROUP} {} cannot join: it is in a group already…", group.address(1));
    outsider.connect(0).expect(&line, &refusal);

    c.expect("SET new 1", "OK");
    group.stop(1);
    group.stop(2);
    let lone = group.stop(0).args(&[]).start();
    lone.connect().transcript(
        r#"MGET old new => ["1", "1"]
        INCR new => 2
        ROLE => ["master"…
        GROUP INFO => -ERR This server has no group-name…
        SENTINEL MASTERS => -ERR This server has no group-name…"#,
    );
    assert!(lone.output().contains("group-name is not set"));
    lone.kill().start().connect().expect("GET new", r#""2""#);
}

#[test]
fn a_refused_create_says_why_and_changes_nothing() {
    let lone = Server::start(&[]);
    lone.connect().expect("SET precious 1", "OK");
    let mut group = Group::start(4, &STEADY);
    let full = group.start_server(&lone.stop(), &STEADY);
    let odd = group.start_server(&Launch::new(), &[&STEADY[..], &["--databases", "4"]].concat());
    let [own, a, b, c, keys, other] = [0, 1, 2, 3, full, odd].map(|place| group.address(place));
    let alias = format!("localhost:{}", group.port(1));
    let cases = [
        (format!("{own} {a}"), "-ERR A group has three or five members…".into()),
        (format!("{own} {a} {b} {c}"), "-ERR A group has three or five members…".into()),
        (format!("{own} {a} {a}"), "-ERR An address is named twice".into()),
        (format!("{own} {a} {b}x"), "-ERR…".into()),
        (format!("{own} {a} localhost:65536"), "-ERR…".into()),
        (format!("{own} {a} {alias}"), format!("{NO_GROUP} {a} and {alias} are the same server")),
        (format!("{a} {b} {c}"), format!("{NO_GROUP} none of the addresses is this server's")),
        (format!("{own} {a} {keys}"), format!("{NO_GROUP} {keys} cannot join: it has keys…")),
        (format!("{own} {a} {other}"), format!("{NO_GROUP} {other} cannot join: it has 4 data…")),
    ];
    let mut client = group.connect(0);
    for (addresses, want) in cases {
        client.expect(&format!("GROUP CREATE {addresses}"), &want);
    }
    client.expect("MULTI", "OK");
    client.expect(&format!("GROUP CREATE {own} {a} {b}"), "-ERR Command not allowed inside…");
    for place in group.running() {
        assert_eq!(group.info(place).get("state"), "outside");
    }
    group.connect(full).expect("GET precious", r#""1""#);
}

#[test]
fn a_server_that_cannot_be_linked_to_is_named_with_the_cause() {
    let group = Group::start(2, &["--group-timeout", "100"]);
    let lone = Server::start(&[]);
    let foreign = Server::start(&["--group-name", "other"]);
    let locked = Server::start(&["--group-name", "main", "--requirepass", "word"]);
    let cases = [
        (free_port(), "Connection refused"),
        (lone.port(), "it answers ERR This server has no group-name"),
        (foreign.port(), "it answers ERR The group-name of this server is other"),
        (locked.port(), "it needs a password. Set masterauth"),
    ];
    for (port, cause) in cases {
        let line =
            format!("GROUP CREATE 127.0.0.1:{port} {} {}", group.address(0), group.address(1));
        let refusal = format!("{NO_GROUP} 127.0.0.1:{port} cannot be reached: {cause}");
        group.wait_for_reply(0, &line, &refusal);
    }
}

#[test]
fn a_group_takes_no_writes_until_all_its_members_have_the_data() {
    let (mut group, announced) = (Group::default(), free_port().to_string());
    let own = ["--replica-announce-ip", "127.0.0.1", "--replica-announce-port", &announced];
    group.start_server(&Launch::new(), &[&STEADY[..], &own].concat());
    for _ in 0..2 {
        group.start_server(&Launch::new(), &STEADY);
    }
    // Nothing listens at the address by which the first knows itself, so no snapshot can be fetched.
    let mut c = group.connect(0);
    let line =
        format!("GROUP CREATE 127.0.0.1:{announced} {} {}", group.address(1), group.address(2));
    c.expect(&line, "-ERR Not all members have the data yet…");
    c.expect("SET a 1", "-MASTERDOWN The group takes writes once all its members have the data…");
    assert_eq!(group.info(0).get("state"), "forming");

    group.connect(0).expect(&format!("CONFIG SET port {announced}"), "OK");
    wait_until("it takes writes", || c.call("SET a 1").to_string() == "OK");
    assert_eq!(c.info("group_voters"), "3");
}

#[test]
fn directives_that_would_break_the_promise_are_refused() {
    let primary = format!("replicaof 127.0.0.1 {}", free_port());
    let elsewhere = Launch::new();
    let preload = format!("preload-file rdb:{}", elsewhere.dir().join("dump.rdb").display());
    let lines =
        ["appendonly no", "cluster-enabled yes", &primary, &preload, "min-replicas-to-write 1"];
    for line in lines {
        let launch = Launch::new().config(format!("group-name main\n{line}\n"));
        let output = launch.try_start().unwrap_err().output;
        let directive = line.split(' ').next().unwrap();
        assert!(output.contains(&format!("{directive} does not go with group-name")), "{output}");
    }
    let output = Launch::new().args(&["--group-name", "a b"]).try_start().unwrap_err().output;
    assert!(output.contains("group-name"), "{output}");

    let server = Server::start(&["--group-name", "main", "--appendfsync", "no"]);
    let mut c = server.connect();
    let changes = [
        ("appendonly no", "a member needs its log"),
        ("appendfsync everysec", "a member always syncs"),
        ("min-replicas-to-write 1", "a write waits for a majority"),
        ("group-name other", "immutable"),
        ("group-timeout 2000", "immutable"),
    ];
    for (change, cause) in changes {
        let reply = c.call(&format!("CONFIG SET maxclients 77 {change}")).to_string();
        assert!(reply.starts_with("-ERR CONFIG SET failed") && reply.contains(cause), "{reply}");
    }
    assert_ne!(c.info("maxclients"), "77");
    c.expect(&primary, "-ERR REPLICAOF not allowed with group-name…");
    c.transcript(
        r#"SLAVEOF NO ONE => -ERR REPLICAOF not allowed with group-name…
        CONFIG GET appendfsync => ["appendfsync", "always"]
        CONFIG GET group-timeout => ["group-timeout", "1000"]"#,
    );
}
