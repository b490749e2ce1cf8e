//! The files of Redis 8.10 and 8.12, Valkey 9.2, later releases, Dragonfly and KeyDB.

mod backups;
mod dumps;
mod server;
mod tools;

use std::fs;
use std::io::Write;
use std::process::Command;

use amberkv_tests::{Launch, Outcome, binary, run};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

/// A data folder with a dump, in which the tools run.
struct Folder(Launch);

impl Folder {
    fn with(dump: &[u8]) -> Self {
        let launch = Launch::new();
        fs::write(launch.dir().join("dump.rdb"), dump).unwrap();
        Self(launch)
    }

    /// A folder with a log instead, whose `commands` are separated by semicolons.
    fn with_log(base: &[u8], commands: &str) -> Self {
        let launch = Launch::new();
        let folder = launch.dir().join("appendonlydir");
        let mut log = Vec::new();
        for command in commands.split_terminator("; ") {
            amber_resp::write_command(&mut log, &Vec::from_iter(command.split(' ')));
        }
        let manifest = "file appendonly.aof.1.base.rdb seq 1 type b\n\
            file appendonly.aof.1.incr.aof seq 1 type i\n";
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("appendonly.aof.1.base.rdb"), base).unwrap();
        fs::write(folder.join("appendonly.aof.1.incr.aof"), log).unwrap();
        fs::write(folder.join("appendonly.aof.manifest"), manifest).unwrap();
        Self(launch)
    }

    /// Runs a line that begins with a tool's name. Returns all that it printed.
    #[track_caller]
    fn run(&self, line: &str, code: i32) -> String {
        let outcome = self.outcome(line);
        let printed = String::from_utf8_lossy(&outcome.stdout).into_owned() + &outcome.stderr;
        assert_eq!(outcome.code, code, "{line}: {printed}");
        printed
    }

    fn outcome(&self, line: &str) -> Outcome {
        let (tool, args) = line.split_once(' ').unwrap();
        run(Command::new(binary(tool)).args(args.split(' ')).current_dir(self.0.dir()))
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.dir().join(name)).unwrap()
    }

    /// A folder with what `convert` makes of the dump.
    #[track_caller]
    fn converted(&self, options: &str) -> Self {
        self.run(&format!("rdb-tools convert dump.rdb -o out.rdb --force {options}"), 0);
        Self::with(&self.read("out.rdb"))
    }

    #[track_caller]
    fn refusal(&self) -> String {
        self.0.try_start().expect_err("the server refuses to start").output
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in: {text}"));
}

/// `dump` in Valkey's envelope, with LZ4 and with Zstandard.
fn envelopes(dump: &[u8]) -> [Vec<u8>; 2] {
    let unsummed = [&dump[..dump.len() - 8], &[0; 8]].concat();
    let blocks = FrameInfo::new().block_mode(BlockMode::Linked).block_size(BlockSize::Max64KB);
    let frame = blocks.block_checksums(true).content_checksum(true);
    let mut lz4 = FrameEncoder::with_frame_info(frame, b"VCS\x01\x01\0\x01".to_vec());
    lz4.write_all(&unsummed).unwrap();
    let mut zstd = zstd::Encoder::new(b"VCS\x01\x02\0\x01".to_vec(), 1).unwrap();
    zstd.include_checksum(true).unwrap();
    zstd.write_all(&unsummed).unwrap();
    [lz4.finish().unwrap(), zstd.finish().unwrap()]
}

/// Sound dumps that cannot be decoded, each with what names its writer.
fn undecodable() -> [(Vec<u8>, &'static str); 4] {
    use dumps::{aux, dump, key, string};
    let with = |header, writer: &[u8], value_type| {
        dump(
            header,
            &[writer, &string("a"), &key(value_type, "novel", &[b"\xFF\x02{}"]), &string("z")],
        )
    };
    [
        (with("REDIS0009", &aux("df-ver", "1"), 30), "Dragonfly"),
        (with("REDIS0009", &aux("redis-ver", "6.3.4"), 64), "KeyDB"),
        (with("REDIS0099", &[], 77), "REDIS0099"),
        (with("VALKEY090", &[], 240), "VALKEY090"),
    ]
}
