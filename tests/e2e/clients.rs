//! Naming, listing, closing, silencing and pausing connections.

use amberkv_tests::{Connection, Server, wait_until};

/// One field of a client's line in `CLIENT LIST`; `None` once the client is gone.
fn field(admin: &mut Connection, id: i64, name: &str) -> Option<String> {
    let line = admin.text(&format!("CLIENT LIST ID {id}"));
    line.split_whitespace()
        .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
}

/// A new client that is blocked or paused in `request`, and its id.
fn waiting(server: &Server, request: &str) -> (Connection, i64) {
    let (mut admin, mut client) = (server.connect(), server.connect());
    let id = client.int("CLIENT ID");
    client.send(request);
    wait_until(request, || field(&mut admin, id, "flags").unwrap().contains('b'));
    (client, id)
}

#[test]
fn the_list_shows_each_clients_state_and_reset_clears_it() {
    let server = Server::start(&[]);
    let (mut admin, mut client) = (server.connect(), server.connect());
    let id = client.int("CLIENT ID");
    client.transcript(
        r#"
        CLIENT GETNAME => nil
        CLIENT SETNAME "a\nb" => -ERR Client names cannot contain …
        CLIENT SETNAME worker => OK
        CLIENT GETNAME => "worker"
        CLIENT SETINFO lib-name "a b" => -ERR lib-name cannot contain …
        CLIENT SETINFO LIB-VER 1.2 => OK
        CLIENT NO-EVICT on => OK
        CLIENT NO-TOUCH on => OK
        CLIENT TRACKING on BCAST => OK
        SELECT 3 => OK
        WATCH a b => OK
        MULTI => OK
        GET a => QUEUED
        "#,
    );
    let names = ["name", "lib-ver", "flags", "db", "watch", "multi", "multi-mem", "redir", "cmd"];
    let mut shown = || names.map(|name| field(&mut admin, id, name).unwrap());
    assert_eq!(shown(), ["worker", "1.2", "xtBeT", "3", "2", "1", "36", "0", "get"]);
    client.expect("RESET", "RESET");
    assert_eq!(shown(), ["", "1.2", "N", "0", "0", "-1", "0", "-1", "reset"]);

    client.call("SUBSCRIBE news");
    let subscribers = admin.text("CLIENT LIST TYPE pubsub");
    assert!(subscribers.starts_with(&format!("id={id} ")) && subscribers.lines().count() == 1);
    admin.expect("CLIENT LIST TYPE other", "-ERR Unknown client type 'other'");
}

#[test]
fn kill_closes_those_that_fit_every_filter_and_pops_nothing_for_them() {
    let server = Server::start(&[]);
    let mut admin = server.connect();
    let (blocked, id) = waiting(&server, "BLPOP jobs 0");
    admin.transcript(&format!(
        "
        CLIENT KILL ID {id} TYPE pubsub => 0
        CLIENT KILL ID {id} MAXAGE 100000 => 0
        CLIENT KILL USER nobody => -ERR No such user 'nobody'
        CLIENT KILL 127.0.0.1:1 => -ERR No such client
        MULTI => OK
        CLIENT KILL ID {id} USER default => QUEUED
        RPUSH jobs one => QUEUED
        EXEC => [1, 1]
        LLEN jobs => 1
        "
    ));
    assert!(blocked.is_closed());

    let own_id = admin.int("CLIENT ID");
    admin.expect(&format!("CLIENT KILL ID {own_id}"), "0");
    admin.expect(&format!("CLIENT KILL ID {own_id} SKIPME no"), "1");
    assert!(admin.is_closed());
}

#[test]
fn unblock_ends_a_wait_as_a_timeout_or_with_an_error() {
    let server = Server::start(&[]);
    let mut admin = server.connect();
    let unblocked = "-UNBLOCKED client unblocked via CLIENT UNBLOCK";
    for (how, want) in [("", "nil"), ("TIMEOUT", "nil"), ("ERROR", unblocked)] {
        let (mut client, id) = waiting(&server, "BLPOP jobs 0");
        admin.expect(&format!("CLIENT UNBLOCK {id} {how}"), "1");
        admin.expect(&format!("CLIENT UNBLOCK {id} {how}"), "0");
        admin.expect("RPUSH jobs one", "1");
        assert_eq!(client.receive().to_string(), want);
        client.expect("LPOP jobs", r#""one""#);
    }
    let stats = admin.info("cmdstat_blpop");
    assert!(stats.starts_with("calls=3,") && stats.ends_with("failed_calls=1"), "{stats}");
}

#[test]
fn under_no_touch_only_touch_counts_as_a_use() {
    Server::start(&["--maxmemory-policy", "allkeys-lfu"]).connect().transcript(
        r#"
        CONFIG SET lfu-log-factor 0 lfu-decay-time 0 => OK
        SET k v => OK
        CLIENT NO-TOUCH on => OK
        GET k => "v"
        OBJECT FREQ k => 5
        TOUCH k => 1
        GET k => "v"
        OBJECT FREQ k => 6
        CLIENT NO-TOUCH off => OK
        GET k => "v"
        OBJECT FREQ k => 7
        "#,
    );
}

#[test]
fn replies_can_be_skipped_or_turned_off_but_messages_still_come() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.call("HELLO 3");
    "CLIENT REPLY SKIP; INCR n".split(';').for_each(|request| client.send(request));
    client.expect("INCR n", "2");
    let silent = "CLIENT REPLY OFF; CLIENT REPLY SKIP; INCR n; INCR n; NOPE; SUBSCRIBE";
    silent.split(';').for_each(|request| client.send(request));
    assert!(client.call("SUBSCRIBE news").to_string().contains("subscribe"));
    assert!(client.call("PUBLISH news text").to_string().contains("text"));
    client.transcript("CLIENT REPLY ON => OK \n INCR n => 5");
}

#[test]
fn paused_writes_run_in_order_of_arrival_and_reads_go_on() {
    let server = Server::start(&[]);
    let mut admin = server.connect();
    let mut early = server.connect();
    early.transcript("MULTI => OK \n RPUSH order c => QUEUED");
    admin.transcript("CLIENT PAUSE 600000 WRITE => OK \n CLIENT PAUSE 1 WRITE => OK");
    let (mut first, id) = waiting(&server, "RPUSH order a");
    let (killed, killed_id) = waiting(&server, "RPUSH order never");
    let (mut second, _) = waiting(&server, r#"EVAL "return redis.call('rpush', 'order', 'b')" 0"#);
    let (mut popper, _) = waiting(&server, "BLPOP other 0");
    early.send("EXEC");
    wait_until("EXEC waits", || admin.text("CLIENT LIST").contains("flags=xb"));
    admin.transcript(&format!(
        r##"
        LLEN order => 0
        EVAL "#!lua flags=no-writes\nreturn 7" 0 => 7
        SET k => -ERR wrong number of arguments …
        CLIENT UNBLOCK {id} => 0
        CLIENT KILL ID {killed_id} => 1
        CLIENT UNPAUSE => OK
        LRANGE order 0 -1 => ["a", "b", "c"]
        RPUSH other job => 1
        "##
    ));
    let replies = [&mut first, &mut second, &mut early, &mut popper].map(Connection::receive);
    assert_eq!(replies.map(|reply| reply.to_string()), ["1", "2", "[3]", r#"["other", "job"]"#]);
    assert!(killed.is_closed());
}

#[test]
fn a_transaction_that_begins_by_ending_a_pause_goes_before_those_who_wait() {
    let server = Server::start(&[]);
    let mut admin = server.connect();
    admin.expect("CLIENT PAUSE 600000 WRITE", "OK");
    let (mut other, _) = waiting(&server, "RPUSH order second");
    admin.transcript(
        "MULTI => OK
         CLIENT UNPAUSE => QUEUED
         RPUSH order first => QUEUED
         EXEC => [OK, 1]",
    );
    assert_eq!(other.receive().to_string(), "2");
}

#[test]
fn a_pause_ends_by_itself_and_no_key_is_removed_during_one() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript(
        "
        CLIENT PAUSE 20 => OK
        BLPOP nothing 0.01 => nil
        MULTI => OK
        SET k v PX 1 => QUEUED
        CLIENT PAUSE 600000 WRITE => QUEUED
        EXEC => [OK, OK]
        ",
    );
    wait_until("the key reads as missing", || client.int("EXISTS k") == 0);
    client.transcript("DBSIZE => 1 \n CLIENT UNPAUSE => OK \n EXISTS k => 0 \n DBSIZE => 0");
}

#[test]
fn a_client_that_does_not_read_is_closed_at_either_output_limit() {
    let text = "x".repeat(1 << 20);
    for limit in ["pubsub 2mb 0 0", "pubsub 0 2mb 0"] {
        let server = Server::start(&["--client-output-buffer-limit", limit]);
        let (mut admin, mut subscriber) = (server.connect(), server.connect());
        let id = subscriber.int("CLIENT ID");
        subscriber.call("SUBSCRIBE news");
        let is_under = |bytes: String| bytes.parse::<usize>().unwrap() < 16 << 20;
        while field(&mut admin, id, "omem").is_some_and(is_under) {
            admin.call_words(&["PUBLISH", "news", &text]);
        }
        wait_until(limit, || field(&mut admin, id, "id").is_none());
        assert_eq!(admin.info("client_output_buffer_limit_disconnections"), "1");
    }
}

#[test]
fn a_reply_over_the_hard_limit_is_not_sent_but_its_transaction_runs_whole() {
    let server = Server::start(&["--client-output-buffer-limit", "normal 1000 0 0"]);
    let mut client = server.connect();
    client.transcript(
        "SETRANGE big 20000 x => 20001 \n MULTI => OK \n GET big => QUEUED \n INCR n => QUEUED",
    );
    client.send("EXEC");
    assert!(client.is_closed());
    let mut admin = server.connect();
    admin.expect("GET n", r#""1""#);
    assert_eq!(admin.info("client_output_buffer_limit_disconnections"), "1");
}

#[test]
fn the_input_limit_bounds_a_request_and_a_transaction_but_not_a_pipeline() {
    let server = Server::start(&["--client-query-buffer-limit", "1mb"]);
    let set = |bytes: usize| ["SET".into(), "k".into(), "v".repeat(bytes)];
    let mut pipeline = server.connect();
    (0..8).for_each(|_| pipeline.client.queue(&set(900_000)));
    (0..8).for_each(|_| assert_eq!(pipeline.receive().to_string(), "OK"));

    let (mut single, mut transaction) = (server.connect(), server.connect());
    single.client.queue(&set(1 << 20));
    transaction.expect("MULTI", "OK");
    assert_eq!(transaction.call_words(&set(600_000)).to_string(), "QUEUED");
    transaction.client.queue(&set(600_000));
    assert!(single.is_closed() && transaction.is_closed());
    assert_eq!(pipeline.info("client_query_buffer_limit_disconnections"), "2");
}

#[test]
fn a_paused_script_that_turns_busy_keeps_its_connection() {
    let server = Server::start(&["--busy-reply-threshold", "1"]);
    let (mut first, mut scripter) = (server.connect(), server.connect());
    first.expect("CLIENT PAUSE 300 WRITE", "OK");
    first.send("SET q 1");
    let spin = "local start = os.clock() while os.clock() - start < 0.2 do end";
    scripter.expect(&format!(r#"EVAL "{spin} return redis.call('INCR', 'n')" 0"#), "1");
    drop((first, scripter));
    let mut last = server.connect();
    amberkv_tests::wait_until("the others are gone", || last.info("connected_clients") == "1");
}
