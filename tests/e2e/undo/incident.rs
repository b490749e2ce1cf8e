//! A deploy damages `cart:*`, while other writes go on.

use amberkv_tests::log_tools::rewrite;
use amberkv_tests::{Connection, Server, contents};

use super::{BY_DEPLOY, apply, assert_same_data, play, undo_from, while_writing};

const CARTS: usize = 600;

/// Each has the same effect with and without the damage.
fn good_write(number: usize) -> String {
    let cart = number * 7 % CARTS;
    match number % 10 {
        0 => format!("HSET cart:{cart} note {number}"),
        1 => format!("RPUSH orders {number}"),
        2 => "HINCRBY cart:1 visits 1".to_owned(),
        3 => format!("SET session:{} {number}", number % 50),
        _ => format!("HINCRBY cart:{cart} apples 1"),
    }
}

#[test]
fn the_carts_end_as_on_a_server_that_never_saw_the_deploy() {
    let [server, twin] = [(); 2].map(|()| Server::start(&[]));
    let both = |script: &str| [&server, &twin].map(|server| play(server, script));
    let for_carts = |line: &dyn Fn(usize) -> String| Vec::from_iter((0..CARTS).map(line)).join(";");
    both(&for_carts(&|n| format!("HSET cart:{n} apples {n} owner user{n}")));
    rewrite(&mut server.connect());
    play(
        &server,
        &for_carts(&|n| match n % 4 {
            0 => format!("!DEL cart:{n}"),
            1 => format!("!HSET cart:{n} apples 0 junk 1"),
            2 => format!("!HINCRBY cart:{n} apples 1000; !SET cart:{n}:junk x"),
            _ => format!("!EXPIRE cart:{n} 100000"),
        }),
    );
    both("DEL cart:5; HSET cart:9 coupon SPRING; RENAME cart:13 saved:13");
    rewrite(&mut server.connect());

    let before = contents(&mut server.connect());
    let plan = undo_from(server.dir(), &server, &BY_DEPLOY);
    let want = "remove   0 \"cart:2:junk\"  \"x\" -> nothing";
    assert!(plan.code == 0 && plan.text().contains(want), "{plan:?}");
    assert_eq!(contents(&mut server.connect()), before);

    let write = |app: &mut Connection, number| _ = app.call(&good_write(number));
    let undo = || _ = apply(&server, &["--client-name", "deploy", "--match", "cart:*"], 0);
    let written = while_writing(&server, write, undo);
    play(&twin, &Vec::from_iter((0..written).map(good_write)).join(";"));
    assert_same_data(&server, &twin, "the server after the undo");
}

#[test]
fn a_flush_of_many_keys_is_undone_in_few_transactions() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let fill = "for n = 1, 12000 do redis.call('SET', 'key:' .. n, n) end";
    client.call_words(&["EVAL", fill, "0"]);
    play(&server, "REWRITE; !FLUSHALL; INCR key:7; CONFIG RESETSTAT");
    let report = apply(&server, &["--command", "flushall"], 0);
    assert!(report["restored"] == 11_999 && report["replaced"] == 1, "{}", report["restored"]);
    client.transcript("DBSIZE => 12000\nGET key:7 => \"8\"");
    assert!(client.info("cmdstat_exec").starts_with("calls=25,"));
}
