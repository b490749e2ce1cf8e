//! Lua scripts and functions.

mod busy;
mod durability;
mod limits;
mod recipes;

use amberkv_tests::{Connection, Server};

/// Loads a library, and returns the reply.
fn load_library(client: &mut Connection, name: &str, code: &str) -> String {
    let source = format!("#!lua name={name}\n{code}");
    client.call_words(&["FUNCTION", "LOAD", "REPLACE", &source]).to_string()
}

#[test]
fn scripts_reply_as_in_redis() {
    let mut cases = Vec::from_iter(include_str!("replies.txt").lines());
    if cfg!(sanitized) {
        // The sanitizer's larger frames use up the stack's budget before JSON is 1,000 levels deep.
        cases.retain(|case| !case.contains("(1001)") && !case.contains("('['):rep(1000)"));
    }
    Server::start(&[]).connect().scripts(&cases.join("\n"));
}

#[test]
fn scripts_are_kept_by_their_hash_until_flushed() {
    Server::start(&[]).connect().transcript(
        r#"SCRIPT LOAD "return 1" => "e0e1f9fabfc9d4800c877a703b823ac0578ff8db"
           EVALSHA E0E1F9FABFC9D4800C877A703B823AC0578FF8DB 0 => 1
           SCRIPT EXISTS e0e1f9fabfc9d4800c877a703b823ac0578ff8db other => [1, 0]
           SCRIPT FLUSH => OK
           EVALSHA_RO e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 => -NOSCRIPT…
           EVAL "return {KEYS, ARGV}" 1 key first second => [["key"], ["first", "second"]]
           EVAL "return 1" 2 key => -ERR Number of keys can't be greater than number of args"#,
    );
}

#[test]
fn read_only_scripts_and_functions_cannot_write() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let code = "local function write() return redis.call('SET', 'k', 1) end
                redis.register_function('writer', write)
                redis.register_function{function_name='liar', callback=write, flags={'no-writes'}}";
    assert_eq!(load_library(&mut client, "lib", code), r#""lib""#);
    client.transcript(
        r##"EVAL_RO "return redis.call('SET', 'k', 1)" 0 => -ERR Write commands are not allowed…
            EVAL "#!lua flags=no-writes\nreturn redis.call('SET', 'k', 1)" 0 => -ERR Write commands…
            FCALL liar 0 => -ERR Write commands are not allowed…
            FCALL_RO writer 0 => -ERR Can not execute a script with write flag…
            EVAL_RO "return redis.call('EXISTS', 'k')" 0 => 0"##,
    );
}

#[test]
fn a_library_that_fails_to_load_leaves_the_old_one() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    load_library(&mut client, "lib", "redis.register_function('f', function() return 1 end)");
    load_library(&mut client, "other", "redis.register_function('g', function() return 1 end)");
    for (ending, problem) in [
        ("return +", "Error compiling function"),
        ("redis.call('PING')", "nonexistent global variable 'call'"),
        ("while true do end", "FUNCTION LOAD timeout"),
        ("redis.register_function('g', function() end)", "Function g already exists"),
    ] {
        let code = format!("redis.register_function('f', function() return 2 end) {ending}");
        let reply = load_library(&mut client, "lib", &code);
        assert!(reply.contains(problem), "{ending}: {reply}");
        client.expect("FCALL f 0", "1");
    }
}
