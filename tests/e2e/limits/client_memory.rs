//! `maxmemory-clients` and `CLIENT NO-EVICT`.

use std::io::Write;

use amberkv_tests::{Connection, Server, wait_until};

/// A client that has sent so many bytes of a request that it does not finish.
fn holding(server: &Server, admin: &mut Connection, first: &str, bytes: usize) -> Connection {
    let mut client = server.connect();
    client.call(first);
    let start = format!("*1\r\n$4000000\r\n{}", "x".repeat(bytes));
    client.client.stream().get_mut().write_all(start.as_bytes()).unwrap();
    let is_read = format!(" qbuf={} ", start.len());
    wait_until("it is read", || admin.text("CLIENT LIST").contains(&is_read));
    client
}

fn admin_of(server: &Server) -> Connection {
    let mut admin = server.connect();
    admin.expect("CLIENT NO-EVICT on", "OK");
    admin
}

#[test]
fn the_largest_clients_are_evicted_until_the_rest_fit() {
    let server = Server::start(&["--maxmemory-clients", "2%"]);
    let mut admin = admin_of(&server);
    let _small = holding(&server, &mut admin, "CLIENT SETNAME small", 300_000);
    let large = holding(&server, &mut admin, "CLIENT SETNAME large", 900_000);
    let _spared = holding(&server, &mut admin, "CLIENT NO-EVICT on", 1_200_000);
    // A share of no `maxmemory` is no limit.
    assert_eq!(admin.info("evicted_clients"), "0");

    admin.expect("CONFIG SET maxmemory 100mb", "OK");
    assert_eq!(admin.info("evicted_clients"), "1");
    assert!(large.is_closed());
    assert!(admin.text("CLIENT LIST").contains("name=small"));

    admin.expect("CONFIG SET maxmemory-clients 1", "OK");
    assert_eq!(admin.info("evicted_clients"), "2");
    assert_eq!(admin.text("CLIENT LIST").lines().count(), 2);
    admin.expect("CONFIG RESETSTAT", "OK");
    assert_eq!(admin.info("evicted_clients"), "0");
}

#[test]
fn all_that_a_client_holds_counts() {
    let server = Server::start(&["--maxmemory-clients", "256kb", "--appendonly", "no"]);
    let mut admin = admin_of(&server);
    admin.expect("SETRANGE big 999999 x", "1000000");
    let cases = [
        ("PING", "SET huge {}", 300_000),
        ("PING", "GET big", 0),
        ("MULTI", "SET k {}", 20_000),
        ("PING", "WATCH {}", 20_000),
        ("PING", "SUBSCRIBE {}", 20_000),
        ("PING", "CLIENT TRACKING on BCAST PREFIX {}", 20_000),
    ];
    for (count, (first, request, len)) in (1..).zip(cases) {
        let mut client = server.connect();
        client.call(first);
        let is_evicted = (10..30).any(|number| {
            let request = request.replace("{}", &format!("{number}{}", "x".repeat(len)));
            client.client.queue(&request.split(' ').collect::<Vec<_>>());
            client.client.receive().is_err()
        });
        assert!(is_evicted, "{request}");
        assert_eq!(admin.info("evicted_clients"), count.to_string(), "{request}");
    }
    admin.expect("EXISTS huge", "0");
}

#[test]
fn the_room_that_a_large_argument_is_given_counts_before_it_is_filled() {
    let server = Server::start(&["--maxmemory-clients", "6mb"]);
    let mut admin = admin_of(&server);
    let mut client = server.connect();
    let start = format!("*1\r\n$16000000\r\n{}", "x".repeat(2_100_000));
    // The server may close the connection before it has taken the last bytes.
    drop(client.client.stream().get_mut().write_all(start.as_bytes()));
    wait_until("it is evicted", || admin.info("evicted_clients") == "1");
}

#[test]
fn what_clients_held_earlier_does_not_count() {
    let server = Server::start(&["--maxmemory-clients", "512kb", "--appendonly", "no"]);
    let page = "x".repeat(50_000);
    let mut pool = [(); 30].map(|()| server.connect());
    for client in &mut pool {
        assert_eq!(client.call_words(&["ECHO", &page]).as_bytes(), Some(page.as_bytes()));
    }
    assert_eq!(pool[0].info("evicted_clients"), "0");
}
