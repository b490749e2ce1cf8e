//! Replaying some keys gives what replaying the whole log does, for random writes and selections.

use amberkv_tests::Server;
use amberkv_tests::generator::{CommandTable, Generator, Repertoire, Request, seeds};
use amberkv_tests::log_tools::{converted, logged, rewrite};
use fastrand::Rng;

use super::{apply, assert_same_data, client_named};

const STEPS: usize = 250;
const WRITERS: [&str; 3] = ["first", "second", "app"];
/// A time series loses its rule with the other key, so the keys are deleted and not just ignored.
const KEEP_ONLY_MATCHING: &str = "for db = 0, 15 do
    redis.call('SELECT', db)
    for _, key in ipairs(redis.call('KEYS', '*')) do
        if key:sub(-1) ~= '1' then redis.call('DEL', key) end
    end
end";

/// Its key would go at different moments on the servers that are compared.
fn may_expire_soon(request: &Request) -> bool {
    ["pexpire", "hpexpire", "psetex", "restore"].contains(&request.command)
        || request.has_word("PX")
}

/// Two libraries may come to define one function, which the server rightly refuses as a conflict.
fn is_of_libraries(request: &Request) -> bool {
    request.command.starts_with("function")
}

#[test]
fn replaying_some_keys_gives_what_replaying_all_does() {
    let table = CommandTable::of(&mut Server::start(&[]).connect());
    let mut generator = Generator::new(table, Repertoire::Everything);
    for seed in seeds(12) {
        let server = after_random_writes(&mut generator, seed);
        let has_written =
            |name: &&str| !logged(&["cat", "--client-name", name], server.dir()).is_empty();
        if WRITERS[..2].iter().all(has_written) {
            check_undos(&server, seed);
        }
        let partial = converted(&["--match", "*1"], server.dir()).start();
        server.connect().call_words(&["EVAL", KEEP_ONLY_MATCHING, "0"]);
        assert_same_data(&partial, &server, &format!("seed {seed}: convert --match"));
    }
}

fn after_random_writes(generator: &mut Generator, seed: u64) -> Server {
    let server = Server::start(&generator.restart(seed));
    let mut clients = WRITERS.map(|name| client_named(&server, name));
    let mut rng = Rng::with_seed(seed);
    let rarity = rng.usize(4..40);
    for _ in 0..STEPS {
        if rng.u8(..100) == 0 {
            rewrite(&mut server.connect());
        }
        let step = generator.step();
        if !step.requests.iter().any(|it| may_expire_soon(it) || is_of_libraries(it)) {
            let replies = step.run(&mut clients[rng.usize(..rarity).min(2)]);
            generator.observe(&step, &replies);
        }
    }
    server
}

fn check_undos(server: &Server, seed: u64) {
    let without = |names: &[&str]| {
        let skips = names.iter().flat_map(|name| ["--skip-client-name", name]);
        converted(&Vec::from_iter(skips.chain(["--skip-failing"])), server.dir()).start()
    };
    let [without_first, without_both] = [&WRITERS[..1], &WRITERS[..2]].map(without);
    apply(server, &["--client-name", "first", "--skip-failing"], 0);
    assert_same_data(server, &without_first, &format!("seed {seed}: the first undo"));
    let report = apply(server, &["--client-name", "second", "--skip-failing"], 0);
    // The second mistake may have hidden a part of the first.
    apply(server, &["--client-name", "first", "--skip-failing"], 0);
    assert_same_data(server, &without_both, &format!("seed {seed}: the second undo"));
    if let Some(run) = report["run"].as_str() {
        apply(server, &["--run", run], 0);
        assert_same_data(server, &without_first, &format!("seed {seed}: the undone undo"));
    }
}
