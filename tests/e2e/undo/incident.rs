//! A deploy damages `cart:*`, while other writes go on.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use amberkv_tests::log_tools::rewrite;
use amberkv_tests::{Load, Server, contents, wait_until};

use super::{BY_DEPLOY, apply, assert_same_data, client_named, play, undo_from};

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

    let (written, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            let mut app = client_named(&server, "app");
            while !is_over.load(Ordering::SeqCst) {
                app.call(&good_write(written.fetch_add(1, Ordering::SeqCst)));
                thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        wait_until("the writes have begun", || written.load(Ordering::SeqCst) > 20);
        let options = ["--client-name", "deploy", "--match", "cart:*", "--apply"];
        let outcome = undo_from(server.dir(), &server, &options);
        is_over.store(true, Ordering::SeqCst);
        outcome
    });
    assert_eq!(outcome.code, 0, "{}{}", outcome.text(), outcome.stderr);
    play(&twin, &Vec::from_iter((0..written.into_inner()).map(good_write)).join(";"));
    assert_same_data(&server, &twin, "the server after the undo");
}

#[test]
fn a_counter_that_never_rests_loses_no_increment_through_rewrites() {
    let server = Server::start(&[]);
    play(&server, "!INCRBY counter 1000000000");
    let load = Load::start(&server);
    assert_eq!(apply(&server, &BY_DEPLOY, 0)["conflicts"], 0);
    drop(load);
    let mut client = server.connect();
    let stats = client.info("cmdstat_incr");
    let increments = stats.strip_prefix("calls=").unwrap().split(',').next().unwrap();
    assert_eq!(client.text("GET counter"), increments);
}

#[test]
fn a_queue_that_is_being_worked_off_loses_and_repeats_no_job() {
    let server = Server::start(&[]);
    play(&server, "!RPUSH queue junk1 junk2 junk3");
    let is_over = AtomicBool::new(false);
    let (outcome, jobs) = thread::scope(|scope| {
        let worker = scope.spawn(|| {
            let mut app = client_named(&server, "app");
            let mut jobs = 0;
            while !is_over.load(Ordering::SeqCst) || jobs < 5 {
                app.call(&format!("RPUSH queue {jobs}"));
                app.call("LMOVE queue done LEFT RIGHT");
                jobs += 1;
                thread::sleep(std::time::Duration::from_millis(1));
            }
            jobs
        });
        let outcome = undo_from(server.dir(), &server, &["--client-name", "deploy", "--apply"]);
        is_over.store(true, Ordering::SeqCst);
        (outcome, worker.join().unwrap())
    });
    assert_eq!(outcome.code, 0, "{outcome:?}");
    let done = server.connect().call("LRANGE done 0 -1");
    let done = done.as_items().unwrap().iter().map(|job| job.as_bytes().unwrap().to_vec());
    assert!(done.eq((0..jobs).map(|job| job.to_string().into_bytes())), "{outcome:?}");
    server.connect().expect("EXISTS queue", "0");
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
