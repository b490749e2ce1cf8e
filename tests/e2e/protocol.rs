//! Bytes on the socket.

use std::io::{Read, Write};
use std::net::Shutdown;

use amberkv_tests::Server;

/// Sends `request`, stops sending, and returns all that comes until the server closes.
fn exchange(server: &Server, request: &[u8]) -> String {
    let mut connection = server.connect();
    let stream = connection.client.stream();
    stream.get_mut().write_all(request).unwrap();
    stream.get_mut().shutdown(Shutdown::Write).unwrap();
    let mut replies = String::new();
    stream.read_to_string(&mut replies).unwrap();
    replies
}

#[test]
fn requests_get_the_replies_of_redis() {
    let server = Server::start(&[]);
    let cases = [
        ("an array", "*2\r\n$4\r\nECHO\r\n$2\r\nhi\r\n", "$2\r\nhi\r\n"),
        ("typed, with quotes", "echo \"a\\tb c\"\n", "$5\r\na\tb c\r\n"),
        ("blank lines and empty arrays", "\r\n*0\r\n*-1\r\nPING\r\n", "+PONG\r\n"),
        ("a write and its read", "SET k v\r\nGET k\r\n", "+OK\r\n$1\r\nv\r\n"),
        ("nothing after QUIT", "QUIT\r\nPING\r\n", "+OK\r\n"),
        ("a cut request", "PING\r\n*2\r\n$4\r\nECHO\r\n$5\r\nab", "+PONG\r\n"),
        ("a wrong count", "GET\r\n", "-ERR wrong number of arguments for 'get' command\r\n"),
        (
            "a line break in an error",
            "\"a\\r\\n+b\" c\r\n",
            "-ERR unknown command 'a  +b', with args beginning with: 'c' \r\n",
        ),
    ];
    for (name, request, want) in cases {
        assert_eq!(exchange(&server, request.as_bytes()), want, "{name}");
    }
}

#[test]
fn a_protocol_error_closes_only_its_own_connection() {
    let server = Server::start(&[]);
    let mut bystander = server.connect();
    let cases = [
        ("*x\r\n", "invalid multibulk length"),
        ("*3000000000\r\n", "invalid multibulk length"),
        ("*1\r\n$-5\r\n", "invalid bulk length"),
        ("*1\r\n$600000000\r\n", "invalid bulk length"),
        ("*1\r\nGET\r\n", "expected '$', got 'G'"),
        ("SET a \"b\r\n", "unbalanced quotes in request"),
    ];
    for (request, message) in cases {
        let replies = exchange(&server, format!("PING\r\n{request}PING\r\n").as_bytes());
        assert_eq!(replies, format!("+PONG\r\n-ERR Protocol error: {message}\r\n"));
        bystander.expect("PING", "PONG");
    }
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    for byte in b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$4\r\n\r\n\r\n\r\n" {
        connection.client.stream().get_mut().write_all(&[*byte]).unwrap();
    }
    assert_eq!(connection.receive().to_string(), "OK");
    connection.expect("GET k", r#""\r\n\r\n""#);
}

#[test]
fn a_whole_pipeline_may_be_sent_before_any_reply_is_read() {
    let server = Server::start(&["--appendfsync", "always"]);
    let count = 100_000;
    let replies = exchange(&server, "*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n".repeat(count).as_bytes());
    assert!(replies == (1..=count).map(|n| format!(":{n}\r\n")).collect::<String>());
}

#[test]
fn hello_chooses_the_types_of_replies() {
    Server::start(&[]).connect().transcript(
        r#"
        HSET h f v   => 1
        ZADD z 1.5 m => 1
        HGETALL h    => ["f", "v"]
        ZSCORE z m   => "1.5"
        HELLO 4      => -NOPROTO unsupported protocol version
        HELLO 3      => {"server": "redis", "version": "8.8.0", "proto": 3, …
        HGETALL h    => {"f": "v"}
        ZSCORE z m   => 1.5f
        RESET        => RESET
        HGETALL h    => ["f", "v"]
        "#,
    );
}
