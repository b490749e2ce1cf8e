//! Runs the libraries and sessions of `docs/recipes.md`, and then tests what each recipe promises.

use std::thread;

use amberkv_tests::{Server, wait_until};

const RECIPES: &str = include_str!("../../../docs/recipes.md");

fn blocks(language: &str) -> Vec<&'static str> {
    let fence = format!("```{language}\n");
    RECIPES.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

fn with_libraries(args: &[&str]) -> Server {
    let server = Server::start(args);
    for library in blocks("lua") {
        let reply = server.connect().call_words(&["FUNCTION", "LOAD", library]);
        assert!(reply.as_bytes().is_some(), "{reply}");
    }
    server
}

#[test]
fn every_session_runs_as_printed_and_survives_a_crash() {
    let server = with_libraries(&[]);
    let sessions = blocks("text");
    assert_eq!(sessions.len(), RECIPES.matches("\n## ").count());
    sessions.iter().for_each(|session| server.connect().transcript(session));
    server.kill().start().connect().transcript(
        r#"FCALL lock 2 report report:grants ann 300000 => nil
           FCALL unlock 1 report bob => 1
           FCALL lock 2 report report:grants ann 300000 => 3
           FCALL allow 1 calls:ann 2 600000 => nil
           ZRANGE jobs 0 -1 => ["remind:7"]
           FCALL_RO lookup 2 users user:2 2 => nil"#,
    );
}

#[test]
fn a_lock_a_call_and_a_taken_job_are_given_up_in_time() {
    let server = with_libraries(&[]);
    let mut client = server.connect();
    // The key of the calls outlives the test, so only the function can forget the first.
    client.transcript(
        r#"FCALL lock 2 lock grants ann 5 => 1
           FCALL schedule 1 jobs job 0 => 1
           FCALL take 1 jobs 5 => "job"
           FCALL allow 1 calls 1 600000 => 0"#,
    );
    for (request, want) in [
        ("FCALL lock 2 lock grants bob 300000", "2"),
        ("FCALL take 1 jobs 300000", r#""job""#),
        ("FCALL allow 1 calls 1 5", "0"),
    ] {
        wait_until(request, || client.call(request).to_string() == want);
    }
    client.expect("FCALL unlock 1 lock ann", "0");
}

#[test]
fn a_lock_admits_one_client_at_a_time() {
    let server = with_libraries(&["--io-threads", "2"]);
    server.connect().expect("SET count 0", "OK");
    thread::scope(|scope| {
        for holder in ["a", "b", "c", "d"] {
            let mut client = server.connect();
            scope.spawn(move || {
                let lock = format!("FCALL lock 2 lock grants {holder} 600000");
                for _ in 0..25 {
                    while client.call(&lock).as_int().is_none() {}
                    let count: u32 = client.text("GET count").parse().unwrap();
                    client.expect(&format!("SET count {}", count + 1), "OK");
                    client.expect(&format!("FCALL unlock 1 lock {holder}"), "1");
                }
            });
        }
    });
    server.connect().expect("MGET count grants", r#"["100", "100"]"#);
}
