//! Replaying some keys gives what replaying the whole log does, for random writes and selections.

use amberkv_tests::generator::{CommandTable, Generator, Repertoire, Request, seeds};
use amberkv_tests::log_tools::{converted, logged, rewrite};
use amberkv_tests::{Server, assert_same_contents, exact_contents};
use fastrand::Rng;

use super::{apply, assert_same_data, client_named};

const STEPS: usize = 250;
const WRITERS: [&str; 3] = ["first", "second", "app"];

/// Its key would go at different moments on the servers that are compared.
fn may_expire_soon(request: &Request) -> bool {
    ["pexpire", "hpexpire", "psetex", "restore"].contains(&request.command)
        || request.has_word("PX")
}

#[test]
fn an_undo_gives_what_a_replay_without_those_writes_does() {
    let table = CommandTable::of(&mut Server::start(&[]).connect());
    let mut generator = Generator::new(table, Repertoire::Everything);
    for seed in seeds(24) {
        let server = Server::start(&generator.restart(seed));
        let mut clients = WRITERS.map(|name| client_named(&server, name));
        let mut rng = Rng::with_seed(seed);
        let rarity = rng.usize(4..40);
        for _ in 0..STEPS {
            if rng.u8(..100) == 0 {
                rewrite(&mut server.connect());
            }
            let step = generator.step();
            if step.requests.iter().any(may_expire_soon) {
                continue;
            }
            let replies = step.run(&mut clients[rng.usize(..rarity).min(2)]);
            generator.observe(&step, &replies);
        }
        let log = server.dir();

        let mut some_keys = exact_contents(&mut server.connect());
        some_keys.retain(|name, _| name.ends_with("1\"") || name.starts_with("function"));
        let partial = converted(&["--match", "*1"], log).start();
        let what = format!("seed {seed}: convert --match");
        assert_same_contents(&exact_contents(&mut partial.connect()), &some_keys, &what);

        if WRITERS[..2].iter().any(|name| logged(&["cat", "--client-name", name], log).is_empty()) {
            continue;
        }
        let without = |names: &[&str]| {
            let skips = names.iter().flat_map(|name| ["--skip-client-name", name]);
            converted(&Vec::from_iter(skips.chain(["--skip-failing"])), log).start()
        };
        let [without_first, without_both] = [&WRITERS[..1], &WRITERS[..2]].map(without);
        apply(&server, &["--client-name", "first", "--skip-failing"], 0);
        assert_same_data(&server, &without_first, &format!("seed {seed}: the first undo"));
        let report = apply(&server, &["--client-name", "second", "--skip-failing"], 0);
        assert_same_data(&server, &without_both, &format!("seed {seed}: the second undo"));
        if let Some(run) = report["run"].as_str() {
            apply(&server, &["--run", run], 0);
            assert_same_data(&server, &without_first, &format!("seed {seed}: the undone undo"));
        }
    }
}
