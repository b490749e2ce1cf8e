//! The real servers' directives and config files.

use std::fs;

use amberkv_tests::{Launch, Peer, Value, wait_for_snapshots};

#[test]
fn every_directive_of_every_server_is_accepted_with_its_default() {
    for peer in Peer::ALL {
        let server = Launch::new().peer(peer).start();
        let Value::Array(words) = server.connect().call("CONFIG GET *") else { panic!("no array") };
        let text = |word: &Value| word.as_bytes().unwrap().escape_ascii().to_string();
        let line = |pair: &[Value]| format!("{} \"{}\"\n", text(&pair[0]), text(&pair[1]));
        let file: String = words.chunks(2).map(line).collect();
        Launch::new().config(file).start().connect().expect("PING", "PONG");
    }
}

#[test]
fn a_file_that_a_real_server_has_rewritten_starts_the_server() {
    for peer in Peer::ALL {
        let ours = Launch::new().config("# Empty\n");
        let server = ours.peer(peer).start();
        server.connect().transcript("ACL SETUSER ann on >p ~a* +@read => OK\nCONFIG REWRITE => OK");
        server.stop();
        ours.start().connect().transcript("AUTH ann p => OK\nGET a => nil\nGET b => -NOPERM…");
    }
}

#[test]
fn a_stock_file_starts_the_server_and_still_starts_redis_after_a_rewrite() {
    for peer in [Peer::Redis72, Peer::Redis74, Peer::Redis88] {
        let stock =
            fs::read_to_string(peer.program("redis-server").with_file_name("../etc/redis.conf"))
                .unwrap();
        let lines = stock.split_inclusive('\n');
        let file: String = lines.filter(|line| !line.starts_with("dir ")).collect();
        let server = Launch::new().config(file).args(&["--pidfile", ""]).start();
        server.connect().transcript(
            r#"
            CONFIG SET save "5 6 7 8" client-output-buffer-limit "normal 1mb 0 0" => OK
            ACL SETUSER ann on >p ~* +@read "(+set ~a)"                           => OK
            CONFIG REWRITE                                                        => OK
            "#,
        );
        server.stop().peer(peer).start().connect().transcript(
            r#"
            CONFIG GET save => ["save", "5 6 7 8"]
            AUTH ann p      => OK
            SET a 1         => OK
            "#,
        );
    }
}

#[test]
fn a_log_with_renamed_commands_comes_from_redis_and_goes_back() {
    let ours = Launch::new().config("appendonly yes\nrename-command INCR bump\n");
    let redis = ours.peer(Peer::Redis74);
    let server = redis.start();
    server.connect().expect("bump n", "1");
    server.stop();

    let server = ours.start();
    let mut client = server.connect();
    client.expect("bump n", "2");
    wait_for_snapshots(&mut client);
    client.call("BGREWRITEAOF");
    wait_for_snapshots(&mut client);
    server.stop();

    redis.start().connect().expect("bump n", "3");
}
