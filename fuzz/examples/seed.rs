//! Writes the first inputs of each target into `corpus/`. All come from this project: commands
//! from the transcripts of the end-to-end tests, and files from running those.

use std::path::Path;
use std::{fs, io};

use amber_aof::{Frame, FrameLine, SegmentId};
use amber_cluster::packet::{Beat, Body, Claim, Gossip, Header, Message, News, Packet};
use amber_cluster::{Flags, NodeId, Place};
use amber_rdb::listpack::{Element, Listpack};
use amber_resp::split_words;
use amberkv_fuzz::{Session, group};

#[path = "../../tests/e2e/newer_formats/dumps.rs"]
mod newer_dumps;

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn main() -> io::Result<()> {
    let project = Path::new(PROJECT);
    for file in fs::read_dir(project.join("tests/e2e"))? {
        let path = file?.path();
        if path.is_file() {
            fs::read_to_string(path)?.split("#[test]").try_for_each(seed_from_test)?;
        }
    }
    for file in fs::read_dir(project.join("engine/aof/tests/fixtures/v1"))? {
        save("log", &fs::read(file?.path())?)?;
    }
    for seed in 0..32 {
        let mut decisions = [0; 2000];
        fastrand::Rng::with_seed(seed).fill(&mut decisions);
        save("recovery", &decisions)?;
        save("group", &group::improvise(seed, |_, _| {}))?;
    }
    for row in fs::read_to_string(project.join("docs/configuration.md"))?.lines() {
        if let ["| ", name, " | ", value, ..] = row.split('`').collect::<Vec<_>>()[..] {
            save("config", format!("# a comment\n{name} {value}\r\n").as_bytes())?;
        }
    }
    seed_newer_formats()?;
    seed_json(&fs::read_to_string(project.join("tests/e2e/json.rs"))?)?;
    seed_bus()
}

/// Each path of the tests with the document that was set before it, as text and as CBOR.
fn seed_json(source: &str) -> io::Result<()> {
    let mut document = b"{}".to_vec();
    for (line, _) in source.lines().filter_map(|line| line.split_once(" => ")) {
        let words = split_words(line.as_bytes()).unwrap_or_default();
        let [command, _, path, rest @ ..] = &words[..] else { continue };
        if let (b"JSON.SET", b"$", [text, ..]) = (&command[..], &path[..], rest) {
            document.clone_from(text);
        }
        save("json", &[path, &b"\n"[..], &document].concat())?;
        if let Ok(json) = amber_store::types::json::Json::parse(&document, None) {
            save("json", &[path, &b"\n"[..], &json.to_cbor()].concat())?;
        }
    }
    Ok(())
}

fn seed_newer_formats() -> io::Result<()> {
    use newer_dumps::{bitmaps, keydb_hashes, keydb_members, redis_only, templates, valkey_only};
    for dump in
        [templates(), bitmaps(), redis_only(), valkey_only(), keydb_hashes(), keydb_members()]
    {
        save("rdb", &[&dump[..dump.len() - 8], &[0; 8]].concat())?;
        save("rdb_repair", &dump)?;
    }
    for payload in newer_dumps::template_payloads() {
        save("restore", &[b"HGETALL k\0", &payload[..payload.len() - 8]].concat())?;
    }
    Ok(())
}

/// Each kind of packet, from a primary and from a replica of the fixture that the target loads.
fn seed_bus() -> io::Result<()> {
    let [own, primary, replica] =
        [b'a', b'b', b'c'].map(|byte| NodeId::parse(&[byte; 40]).expect("an id"));
    let place = Place { host: "192.0.2.9".into(), port: 1, other_port: 2, bus_port: 3 };
    let (claim, flags) = (Claim { epoch: 20, slots: (50..9000).collect() }, Flags::SUSPECTED);
    let gossip =
        vec![Gossip { id: replica, pinged_at: 1, answered_at: 1, place: place.clone(), flags }];
    let news =
        News { gossip, hostname: "name".into(), shard: Some(own), forgotten: vec![(replica, 9)] };
    let message = Message { is_sharded: true, channel: "news".into(), text: "hi".into() };
    let beats =
        [Beat::Ping, Beat::Pong, Beat::Meet].map(|beat| Body::Heartbeat(beat, news.clone()));
    let others =
        [Body::Fail(replica), Body::Publish(message), Body::Update(replica, claim.clone())];
    for body in
        beats.into_iter().chain(others).chain([Body::VoteRequest, Body::Vote, Body::PauseRequest])
    {
        let packet = |sender, primary| {
            let header = Header {
                sender,
                primary,
                current_epoch: 20,
                claim: claim.clone(),
                offset: 0,
                place: place.clone(),
                flags,
                is_cluster_down: false,
                is_paused: true,
                is_forced: true,
            };
            Packet { header, body: body.clone() }.encode()
        };
        save("bus", &[packet(replica, Some(own)), packet(primary, None)].concat())?;
    }
    Ok(())
}

fn seed_from_test(source: &str) -> io::Result<()> {
    let lines = source.lines().filter_map(|line| Some(line.split_once(" => ")?.0.trim()));
    let lines: Vec<_> = lines.filter(|line| line.starts_with(char::is_uppercase)).collect();
    let commands = lines.join("\n");
    let mut session = Session::default();
    session.run_lines(commands.as_bytes());
    let effects = session.take_effects();
    save("commands", commands.as_bytes())?;
    save("requests", &[commands.as_bytes(), b"\n", &effects].concat())?;
    for target in ["log", "log_repair"] {
        save(target, &effects)?;
        save(target, &segment(&effects))?;
    }
    // With a checksum of zero, which is not checked, a changed dump can still be valid.
    let dump = session.dump();
    save("rdb", &[&dump[..dump.len() - 8], &[0; 8]].concat())?;
    save("rdb_repair", &dump)?;
    save("log_repair", &[&dump[..], &effects].concat())?;

    let words = split_words(commands.as_bytes()).unwrap_or_default();
    let elements: Vec<_> = words.iter().map(|word| Element::new(word)).collect();
    save("encodings", Listpack::from_elements(&elements).view().as_bytes())?;
    for key in lines.iter().filter_map(|line| line.split(' ').nth(1)) {
        let reply = session.call(&[b"DUMP", key.as_bytes()]);
        if let Some(payload) = reply.as_ref().and_then(|reply| reply.as_bytes()) {
            let on_k = commands.replace(&format!(" {key} "), " k ");
            save(
                "restore",
                &[on_k.as_bytes(), b"\0", &payload[..payload.len().saturating_sub(8)]].concat(),
            )?;
        }
    }
    Ok(())
}

fn segment(commands: &[u8]) -> Vec<u8> {
    let id = SegmentId::new(1);
    let mut bytes = FrameLine::opening(id, None, 1).to_vec();
    for commands in [commands, &[]] {
        let offset = bytes.len() as u64;
        let frame = Frame { time_ms: 2, offset, synced: offset, ..Frame::default() };
        bytes.extend([&frame.line(id, commands), commands].concat());
    }
    bytes
}

fn save(target: &str, input: &[u8]) -> io::Result<()> {
    let folder = Path::new(PROJECT).join("fuzz/corpus").join(target);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join(format!("{:016x}", amber_rdb::crc64::checksum(input))), input)
}
