//! A script that goes too far gets an error, and the server goes on.

use amberkv_tests::{Connection, Server};

use crate::limits::capped;

const SMALL: [&str; 2] = ["--script-memory-limit", "4mb"];

#[track_caller]
fn assert_refused(client: &mut Connection, cases: &[(&str, &str)]) {
    for (script, problem) in cases {
        let reply = client.call_words(&["EVAL", script, "0"]).to_string();
        assert!(reply.starts_with("-ERR") && reply.contains(problem), "{script}: {reply:.200}");
        client.scripts("return #('x'):rep(500000) => 500000");
    }
}

#[test]
fn recursion_is_bounded() {
    let cases = [
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("local function f() coroutine.wrap(f)() end f()", "stack overflow"),
        ("local function f() ('x'):gsub('.', f) end f()", "stack overflow"),
        ("local function f() table.sort({1, 2}, f) end f()", "stack overflow"),
        ("local function f() assert(pcall(f)) end f()", "stack overflow"),
        ("assert(loadstring('return ' .. ('('):rep(1e5)))", "too many syntax levels"),
        ("return ('a'):rep(3e5):match(('a?'):rep(3e5))", "pattern too complex"),
        ("cmsgpack.unpack(('\\145'):rep(1e6))", "stack overflow"),
        ("local c = cjson.new() c.decode_max_depth(1e9) c.decode(('['):rep(1e6))", "nested"),
        ("local c, t = cjson.new(), {} t[1] = t c.encode_max_depth(1e9) c.encode(t)", "nesting"),
    ];
    assert_refused(&mut capped(&[]).connect(), &cases);
}

#[test]
fn memory_is_bounded() {
    let repeated = "local t, s = {}, ('x'):rep(1e5) for i = 1, 5000 do t[i] = s end";
    let cases = [
        ("local s = 'x' while true do s = s .. s end", "not enough memory"),
        ("local t = {} while true do t = {t} end", "not enough memory"),
        ("local t = {} for i = 1, 1e9 do t[i] = redis.call('TIME') end", "not enough memory"),
        ("cjson.decode('[' .. ('[],'):rep(2e5) .. '1]')", "not enough memory"),
        (&format!("{repeated} cjson.encode(t)"), "not enough memory"),
        (&format!("{repeated} cmsgpack.pack(t)"), "not enough memory"),
        (&format!("{repeated} struct.pack(('s'):rep(#t), unpack(t))"), "not enough memory"),
        (&format!("{repeated} return t"), "larger than script-memory-limit"),
    ];
    assert_refused(&mut capped(&SMALL).connect(), &cases);
}

#[test]
fn garbage_and_earlier_arguments_do_not_count_against_a_script() {
    let server = Server::start(&SMALL);
    let mut client = server.connect();
    let churn = "local held = {} for i = 1, 25 do held[i] = ('x'):rep(1e3):rep(100) .. i end
                 for i = 1, 1e5 do local _ = {i} end return #held";
    assert_eq!(client.call_words(&["EVAL", churn, "0"]).to_string(), "25");
    client.call_words(&["EVAL", "return 1", "0", &"x".repeat(5 << 20)]);
    client.scripts("return 'a new script' => \"a new script\"");
}

/// Lua makes the text of this error where it can catch no other.
#[test]
fn resuming_too_deep_with_no_memory_left_is_an_error() {
    let script = "
        local threads, small, held = {}, {0, 0, 0, 0, 0, 0, 0, 0}
        local function nest(depth)
            return select(2, coroutine.resume(threads[depth], depth + 1))
        end
        for depth = 1, 200 do threads[depth] = coroutine.create(nest) end
        local fill = coroutine.create(function() while true do held = {held} end end)
        local function add_small() for i = 1, 8 do small[i] = string.char(i) end end
        local top_up = coroutine.create(add_small)
        coroutine.resume(fill)
        coroutine.resume(top_up)
        return nest(1)";
    let reply = Server::start(&SMALL).connect().call_words(&["EVAL", script, "0"]);
    assert_eq!(reply.to_string(), r#""C stack overflow""#);
}

#[test]
fn no_bytecode_is_loaded_and_no_environment_is_reached() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect(r#"EVAL "\x1bLuaQ" 0"#, "-ERR Error compiling script (new function): only…");
    let cases = [
        ("assert(loadstring(string.dump(function() end)))", "only source text"),
        (
            "local t = {string.dump(function() end)} assert(load(function() return table.remove(t) end))",
            "only source text",
        ),
        ("getfenv()", "nonexistent global variable"),
        ("newproxy()", "nonexistent global variable"),
        ("table.insert(redis, 1)", "readonly table"),
        ("getmetatable('').__index.rep = nil", "readonly table"),
        ("getmetatable(_G).__index = {}", "readonly table"),
    ];
    assert_refused(&mut client, &cases);
}

#[test]
fn a_chunk_keeps_its_name_while_the_collector_runs() {
    Server::start(&[]).connect().scripts(
        r#"collectgarbage('setpause', 0) collectgarbage('setstepmul', 0) => nil
           return select(2, loadstring(('a = "b" '):rep(99) .. '+', '=name\0rest')) => "name:1: …"#,
    );
}

#[test]
fn a_logged_message_is_one_short_line() {
    let server = Server::start(&[]);
    let script = "redis.log(redis.LOG_WARNING, 'two\\nlines', ('x'):rep(1e6)) => nil";
    server.connect().scripts(script);
    let output = server.output();
    assert!(output.contains(r"two\nlines xxx") && output.len() < 10_000, "{output:.2000}");
}
