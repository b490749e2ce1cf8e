//! The config file, the command line and `CONFIG`.

use std::net::{Ipv4Addr, TcpListener};

use amberkv_tests::{Connection, Launch, Server, wait_until};

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean = "# limits\nmaxclients 77\nsave 900 1\nsave 60 5\nproto-max-bulk-len 2mb\n";
    let forms = [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.to_uppercase().replace(' ', "\t").replace('\n', "  \n\n  "),
        clean.replace("77", "\"77\"").trim_end().to_owned(),
    ];
    for form in forms {
        Launch::new().config(&form).start().connect().transcript(
            r#"
            CONFIG GET maxclients => ["maxclients", "77"]
            CONFIG GET save       => ["save", "900 1 60 5"]
            CONFIG GET PROTO-*-BULK-*    => ["proto-max-bulk-len", "2097152"]
            "#,
        );
    }
}

#[test]
fn the_command_line_overrides_the_file() {
    let server = Launch::new().config("maxclients 77\n").args(&["--maxclients", "5"]).start();
    server.connect().expect("CONFIG GET maxclients", r#"["maxclients", "5"]"#);
}

#[test]
fn every_bad_line_is_reported() {
    let launch =
        Launch::new().config("apendonly yes\nport 7000\nappendfsync often\nloadmodule a.so\n");
    let refusal = launch.try_start().unwrap_err();
    assert_eq!(refusal.status.code(), Some(1));
    for part in [
        "line 1: unknown directive \"apendonly\"; did you mean appendonly?",
        "line 3: appendfsync: argument(s) must be one of the following: everysec, always, no",
        "line 4: loadmodule: ",
    ] {
        assert!(refusal.output.contains(part), "{part} is not in {}", refusal.output);
    }
}

#[test]
fn config_set_takes_all_or_nothing() {
    Server::start(&[]).connect().transcript(
        r#"
        CONFIG SET maxclients 50 appendfsync never => -ERR CONFIG SET failed (possibly related to argument 'appendfsync')…
        CONFIG SET maxclients 50 maxclients 60     => -ERR CONFIG SET failed (possibly related to argument 'maxclients') - duplicate parameter
        CONFIG SET maxclients 50 databases 2       => -ERR CONFIG SET failed (possibly related to argument 'databases') - can't set immutable config
        CONFIG SET maxclients 50 dbfilename x      => -ERR CONFIG SET failed (possibly related to argument 'dbfilename') - can't set protected config
        CONFIG SET maxclients 50 nothing 1         => -ERR Unknown option…
        CONFIG GET maxclients                      => ["maxclients", "10000"]
        CONFIG SET maxclients 50 lua-time-limit 7  => OK
        CONFIG GET maxclients busy-r*              => ["maxclients", "50", "busy-reply-threshold", "7"]
        "#,
    );
}

#[test]
fn the_port_moves_unless_the_new_one_is_taken() {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    let occupant = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = occupant.local_addr().unwrap().port();
    let request = format!("CONFIG SET port {port}");
    connection.expect(&request, "-ERR CONFIG SET failed (possibly related to argument 'port')…");
    server.connect().expect("PING", "PONG");

    drop(occupant);
    // Another test's child process may hold the socket until it has started its program.
    wait_until("the port is free", || connection.call(&request).to_string() == "OK");
    assert_eq!(Connection::open(port).unwrap().info("tcp_port"), port.to_string());
}

#[test]
fn clients_past_the_limit_are_turned_away() {
    let server = Server::start(&["--maxclients", "1"]);
    let mut first = server.connect();
    first.expect("PING", "PONG");
    assert_eq!(server.connect().receive().to_string(), "-ERR max number of clients reached");
    assert_eq!(first.info("rejected_connections"), "1");
}

#[test]
fn a_demand_for_replicas_refuses_writes() {
    Server::start(&["--min-replicas-to-write", "1"]).connect().transcript(
        "
        SET k v                            => -NOREPLICAS Not enough good replicas to write.
        GET k                              => nil
        CONFIG SET min-replicas-to-write 0 => OK
        SET k v                            => OK
        WAIT 1 1                           => 0
        ",
    );
}
