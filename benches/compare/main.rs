//! Measures `amberkv` beside Redis and Valkey, and prints a Markdown table for each item.
//! `../README.md` gives the methods.

mod cpu;
mod data;
mod group;
mod growth;
mod memory;
mod mixed;
mod process;
mod rates;
mod soak;
mod table;
mod tails;
mod tools;
mod traffic;
mod trial;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use amberkv_tests::Peer;
use clap::{Parser, ValueEnum};

use trial::Trial;

/// Measures amberkv beside Redis 8.8 and Valkey 9.1.
#[derive(Parser)]
struct Options {
    /// What to measure; by default, everything
    items: Vec<Item>,
    /// Multiplies the numbers of keys, requests and connections
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Gives each server so many turns, and prints the medians
    #[arg(long, default_value = "1")]
    rounds: NonZeroUsize,
    /// Runs amberkv and Redis side by side under a mixed load for so long, instead of any item
    #[arg(long, value_name = "MINUTES", conflicts_with = "items")]
    soak: Option<u64>,
    /// `cargo bench` passes this.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Item {
    /// Requests a second, with the log at `everysec` and at `always`
    Serving,
    /// Requests a second with one and with two `io-threads`, also over TLS
    Threads,
    /// CPU time for requests that arrive at random, at moderate rates
    Cpu,
    /// Memory, load, save, rewrite and the tools at a million keys of mixed types
    Mixed,
    /// Waits while growing to 20 million keys
    Grow,
    /// Waits while a million keys expire at once
    Expire,
    /// Waits while a set of two million members, or a string of 500 MB, is deleted
    Delete,
    /// Waits of a writer during a rewrite of two million keys under load
    Rewrite,
    /// Pauses and extra memory of repeated saves of two million 200-byte values
    Forks,
    /// Resident memory when empty, and after deleting nine in ten of two million keys
    Resident,
    /// Load, save, rewrite and the tools at a million keys
    #[value(name = "keys-1m")]
    Keys1m,
    /// Load, save, rewrite and the tools at ten million keys
    #[value(name = "keys-10m")]
    Keys10m,
    /// 10,000 connections
    Connections,
    /// Values of 1 MB
    LargeValues,
    /// Ranges, streams and scripts, with 50 clients and pipelines of 16
    Commands,
    /// A group of three, beside a primary and two replicas at `always` with `WAITAOF 1 1 0`
    Group,
}

impl Item {
    fn measure(self, trial: &mut Trial) {
        match self {
            Self::Serving => rates::serving(trial),
            Self::Threads => rates::threads(trial),
            Self::Cpu => cpu::at_moderate_rates(trial),
            Self::Mixed => growth::at(trial, 1_000_000, mixed::fill),
            Self::Grow => tails::grow(trial),
            Self::Expire => tails::expire(trial),
            Self::Delete => tails::delete(trial),
            Self::Rewrite => tails::rewrite(trial),
            Self::Forks => memory::forks(trial),
            Self::Resident => memory::resident(trial),
            Self::Keys1m => growth::at(trial, 1_000_000, growth::small_keys),
            Self::Keys10m => growth::at(trial, 10_000_000, growth::small_keys),
            Self::Connections => rates::connections(trial),
            Self::LargeValues => rates::large_values(trial),
            Self::Commands => rates::commands(trial),
            Self::Group => group::measure(trial),
        }
    }
}

fn main() {
    let Options { items, scale, rounds, soak, .. } = Options::parse();
    if let Some(minutes) = soak {
        return soak::run(Duration::from_mins(minutes));
    }
    let items = if items.is_empty() { Item::value_variants() } else { &items };
    for item in items {
        let began = Instant::now();
        let about = item.to_possible_value().expect("no item is hidden");
        let note = if scale == 1.0 { String::new() } else { format!(", scaled by {scale}") };
        println!("### {}{note}\n", about.get_help().expect("each item is described"));
        let mut turns: [Vec<_>; 3] = Default::default();
        for _ in 0..rounds.get() {
            for (peer, turns) in
                [Some(Peer::Redis88), Some(Peer::Valkey91), None].into_iter().zip(&mut turns)
            {
                let mut trial = Trial::new(peer, scale);
                item.measure(&mut trial);
                turns.push(trial.into_figures());
            }
        }
        table::print(&turns.map(table::medians));
        eprintln!("{} took {:.0?}", about.get_name(), began.elapsed());
    }
}
