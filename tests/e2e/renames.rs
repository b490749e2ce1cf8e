//! `rename-command`.

use std::fs;

use amberkv_tests::{Launch, Server, wait_until};

const RENAMES: &str = "rename-command CONFIG Setup\nrename-command flushall \"\"\n\
    rename-command SET put\nrename-command BLPOP take\nrename-command EXEC go\n";

#[test]
fn clients_and_scripts_know_only_the_new_names() {
    Launch::new().config(RENAMES).start().connect().transcript(
        r#"
        CONFIG GET hz => -ERR unknown command 'CONFIG', with args beginning with: 'GET' 'hz'…
        CONFIG        => -ERR unknown command 'CONFIG'…
        FLUSHALL      => -ERR unknown command 'FLUSHALL'…
        ""            => -ERR unknown command ''…
        SETUP GET hz  => ["hz", "10"]
        setup nothing => -ERR unknown subcommand 'nothing'. Try SETUP HELP.
        setup help    => [CONFIG <subcommand>…
        put k         => -ERR wrong number of arguments for 'set' command
        MULTI         => OK
        put k v       => QUEUED
        go            => [OK]
        EVAL "return redis.call('put', 'k', 'w')" 0           => OK
        EVAL "return redis.call('set', 'k', 'x')" 0           => -ERR Unknown Redis command called from script…
        EVAL "return redis.call('flushall')" 0                => -ERR Unknown Redis command called from script…
        EVAL "return redis.acl_check_cmd('put', 'k', 'v')" 0  => 1
        GET k         => "w"
        "#,
    );
}

#[test]
fn command_looks_up_new_names_and_acl_rules_take_real_ones() {
    let server = Launch::new().config(RENAMES).start();
    let all = Server::start(&[]).connect().int("COMMAND COUNT");
    server.connect().transcript(&format!(
        r#"
        COMMAND COUNT                        => {}
        COMMAND LIST FILTERBY PATTERN flush* => ["flushdb"]
        COMMAND INFO set flushall config|get => [nil, nil, nil]
        COMMAND INFO setup|get               => [["config|get", -3…
        COMMAND GETKEYS put k v              => ["k"]
        ACL SETUSER ann +put                 => -ERR Error in ACL SETUSER modifier '+put'…
        ACL SETUSER ann on >p ~* +set        => OK
        ACL DRYRUN ann put k v               => OK
        AUTH ann p                           => OK
        put k v                              => OK
        setup get hz                         => -NOPERM User ann has no permissions to run the 'config|get' command
        "#,
        all - 1
    ));
}

#[test]
fn the_log_has_the_real_names_and_loads_without_the_renames() {
    let server = Launch::new().config(RENAMES).start();
    let (mut client, mut waiter) = (server.connect(), server.connect());
    waiter.send("take list 0");
    wait_until("it blocks", || client.info("blocked_clients") == "1");
    client.transcript(
        r#"
        put a 1                                     => OK
        EVAL "return redis.call('put', 'b', '2')" 0 => OK
        RPUSH list x y                              => 2
        "#,
    );
    assert_eq!(waiter.receive().to_string(), r#"["list", "x"]"#);
    server.kill().config("").start().connect().transcript(
        r#"
        MGET a b         => ["1", "2"]
        LRANGE list 0 -1 => ["y"]
        "#,
    );
}

#[test]
fn a_log_of_redis_may_have_both_names() {
    let launch = Launch::new().config(RENAMES);
    let write = |name, key| format!("*3\r\n$3\r\n{name}\r\n$1\r\n{key}\r\n$1\r\n1\r\n");
    fs::write(launch.dir().join("appendonly.aof"), write("put", "a") + &write("SET", "b")).unwrap();
    launch.start().connect().expect("MGET a b", r#"["1", "1"]"#);
}

#[test]
fn a_name_that_is_missing_or_taken_is_refused() {
    let file = "rename-command SET put\nrename-command SET other\nrename-command GET PUT\n\
        rename-command GET set\nrename-command config|get x\nrename-command GET\n";
    let output = Launch::new().config(file).try_start().unwrap_err().output;
    for problem in [
        "line 2: rename-command: no such command",
        "line 3: rename-command: the new name belongs to another command",
        "line 4: rename-command: the new name belongs to another command",
        "line 5: rename-command: no such command",
        "line 6: rename-command takes two names, not 1",
    ] {
        assert!(output.contains(problem), "{problem} is not in {output}");
    }
}
