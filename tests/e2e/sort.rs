//! `SORT` and `SORT_RO`.

use amberkv_tests::{Server, wait_until};

#[test]
fn members_are_ordered_as_numbers_or_as_bytes() {
    Server::start(&[]).connect().transcript(
        r#"RPUSH l 10 9 -inf 1e1 +2 0 => 6
           SORT l => ["-inf", "0", "+2", "9", "10", "1e1"]
           SORT l ALPHA DESC LIMIT 1 2 => ["1e1", "10"]
           SORT l LIMIT -5 1 => ["-inf"]
           SORT l LIMIT 5 9223372036854775807 => ["1e1"]
           SORT l LIMIT 6 -1 => []
           SORT l BY nosort DESC LIMIT 1 2 => ["+2", "1e1"]
           ZADD z 1 c 2 b 3 a => 3
           SORT_RO z BY nosort LIMIT 1 -1 => ["b", "a"]
           SORT z STORE l => -ERR One or more scores can't be converted into double
           RPUSH l 1e400 => 7
           SORT l => -ERR One or more scores…
           SORT_RO z ALPHA STORE l => -ERR syntax error
           SET text x => OK
           SORT text => -WRONGTYPE…"#,
    );
}

#[test]
fn patterns_reach_strings_and_fields() {
    Server::start(&[]).connect().transcript(
        r#"SADD s c a b => 3
           MSET w:a 2 w:b -1 x:a-> arrow => OK
           HSET h:b name bee => 1
           SORT s BY w:* GET # GET h:*->name => ["b", "bee", "c", nil, "a", nil]
           SORT s BY w:* ALPHA GET x:*-> GET h:* LIMIT 2 1 => ["arrow", nil]
           SORT s BY nosort GET w:* STORE out => 3
           LRANGE out 0 -1 => ["2", "-1", ""]
           SORT missing STORE out => 0
           EXISTS out => 0
           COMMAND GETKEYS SORT s STORE a GET store STORE b => ["s", "b"]"#,
    );
}

#[test]
fn a_result_that_passed_over_an_expired_field_is_replayed_as_it_was() {
    let server = Server::start(&["--enable-debug-command", "yes"]);
    let mut client = server.connect();
    client.transcript(
        "DEBUG SET-ACTIVE-EXPIRE 0 => OK
         RPUSH l a => 1
         HSET h:a short 1 long 2 => 2
         HPEXPIRE h:a 1 FIELDS 1 short => [1]",
    );
    wait_until("the field expires", || client.call("HKEYS h:a").to_string() == r#"["long"]"#);
    client.expect("SORT l ALPHA GET h:*->short GET h:*->long STORE out", "2");
    server.kill().start().connect().expect("LRANGE out 0 -1", r#"["", "2"]"#);
}

#[test]
fn patterns_are_only_for_users_who_may_read_every_key() {
    Server::start(&[]).connect().transcript(
        r#"RPUSH l 1 => 1
           ACL SETUSER narrow on nopass +@all ~l => OK
           AUTH narrow any => OK
           SORT l BY nosort => ["1"]
           SORT l BY secret:* => -ERR BY option of SORT denied…
           SORT_RO l GET secret:* => -ERR GET option of SORT denied…
           SORT l STORE other => -NOPERM…"#,
    );
}
