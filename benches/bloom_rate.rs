//! Measures the false-positive rate of Bloom filters, and prints the table of `docs/sketches.md`.

use amberkv_tests::{Connection, Server, Value};

const RATES: [f64; 4] = [0.1, 0.01, 0.001, 0.0001];
const CAPACITY: usize = 10_000;
/// A title, the options of `BF.RESERVE`, and how many items are added.
const FILTERS: [(&str, &str, usize); 3] = [
    ("`NONSCALING`, full", "NONSCALING", CAPACITY),
    ("Scaling, at its capacity", "", CAPACITY),
    ("Scaling, at 15 times that", "", 15 * CAPACITY),
];
/// Enough absent items are asked for that the rate allows this many false positives.
const EXPECTED_POSITIVES: f64 = 400.0;
const MIN_PROBES: usize = 200_000;
const BATCH: usize = 1000;

fn main() {
    let server = Server::start(&["--appendonly", "no", "--save", ""]);
    let mut client = server.connect();
    println!("| Asked for | {} |", FILTERS.map(|(title, ..)| title).join(" | "));
    println!("|---{}|", "|---".repeat(FILTERS.len()));
    for rate in RATES {
        let probes = MIN_PROBES.max((EXPECTED_POSITIVES / rate) as usize);
        let cells = FILTERS.map(|(_, options, items)| {
            client.expect("FLUSHALL", "OK");
            client.expect(&format!("BF.RESERVE filter {rate} {CAPACITY} {options}"), "OK");
            count_ones(&mut client, "BF.MADD", "added", items);
            let found = count_ones(&mut client, "BF.MEXISTS", "added", items);
            assert_eq!(found, items, "an item that was added is missing");
            let positives = count_ones(&mut client, "BF.MEXISTS", "absent", probes);
            format!("{:.4}%", 100.0 * positives as f64 / probes as f64)
        });
        println!("| {}% | {} |", 100.0 * rate, cells.join(" | "));
    }
}

/// Gives `command` that many distinct items, and counts those for which it replies 1.
fn count_ones(client: &mut Connection, command: &str, prefix: &str, items: usize) -> usize {
    let ones_of_batch = |first: usize| {
        let mut words = vec![command.to_owned(), "filter".to_owned()];
        words.extend((first..items.min(first + BATCH)).map(|number| format!("{prefix}:{number}")));
        let reply = client.call_words(&words);
        let answers = reply.as_items().unwrap_or_else(|| panic!("{command} gave {reply}"));
        answers.iter().filter(|answer| **answer == Value::Int(1)).count()
    };
    (0..items).step_by(BATCH).map(ones_of_batch).sum()
}
