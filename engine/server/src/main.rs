//! The `amberkv` server: sockets, threads, time and configuration around the engine.

mod arrival_order;
mod busy_poll;
mod busy_script;
mod cluster;
mod config;
mod config_file;
mod connection;
mod cycle_clock;
mod dial;
mod gate;
mod group;
mod host;
mod info;
mod listen;
mod logging;
mod memory;
mod metrics;
mod migrate;
mod persistence;
mod replace;
mod replication;
mod run;
mod server;
mod service;
mod system;
mod users;

use std::process::ExitCode;

use config::Config;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const USAGE: &str = "\
Usage: amberkv [CONFIG_FILE] [--DIRECTIVE VALUE ...] [-]
       amberkv --check-config [CONFIG_FILE] [--DIRECTIVE VALUE ...] [-]
       amberkv --version | --help

Starts a durable Redis-compatible server. With no arguments it listens on port 6379, serves only
this machine, and keeps its log in the current folder. Directives given here override the file.
With `-`, directives are also read from standard input.

--check-config reads the configuration, the users and the TLS files, and starts nothing. It exits
with 0 if they are valid, and otherwise with 1.

Examples:
  amberkv --port 7000 --dir /var/lib/amberkv
  amberkv /etc/redis/redis.conf --appendfsync always
  amberkv --check-config /etc/redis/redis.conf";

fn main() -> ExitCode {
    let mut args = service::take_arguments();
    match args.first().and_then(|arg| arg.to_str()) {
        Some("-h" | "--help") => println!("{USAGE}\n\nDirectives:\n{}", config::summary()),
        Some("-v" | "--version") => {
            println!("AmberKV {VERSION}, compatible with Redis {}", amber_commands::REDIS_VERSION);
        }
        Some(amber_manuals::WRITE_MANUALS) => return config::write_manuals(USAGE, &args[1..]),
        _ => {
            let only_checks = args.extract_if(.., |arg| *arg == "--check-config").count() > 0;
            return match Config::from_args(args) {
                Ok(config) if only_checks => config_file::check(&config),
                Ok(config) => run::run(config),
                Err(error) => {
                    eprintln!("{error}");
                    ExitCode::FAILURE
                }
            };
        }
    }
    ExitCode::SUCCESS
}
