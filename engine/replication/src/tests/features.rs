//! What a replica is sent, by what it is known to support.

use amber_rdb::Version;
use amber_resp::write_command;

use super::*;

const A: PeerId = PeerId(1);

fn stream(lines: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines.split(';') {
        write_command(&mut bytes, &Vec::from_iter(line.split_whitespace()));
    }
    bytes
}

/// A primary with a replica of unknown version, which has loaded data with these needs.
fn primary(data_needs: Features) -> Server {
    let mut server = server(0, ReplicationSettings { backlog_size: 100, ..Default::default() });
    server.attach(A, SyncRequest { data_needs, ..psync(A, None) }, at(0)).unwrap();
    server.replicas_mut().choose_snapshot(A, data_needs).unwrap();
    server.begin_snapshot([A]);
    server.replicas_mut().acknowledge(A, FeedOffset::FIRST, None);
    server
}

#[test]
fn a_command_needs_what_its_options_need_and_not_what_its_values_say() {
    let cases = [
        ("set ifeq ifeq pxat 1", Features::empty()),
        ("SET k v IFEQ old", Features::MSETEX),
        ("PEXPIREAT k 1 NX", Features::REDIS_7_0),
        ("XADD idmp MAXLEN ~ 5 1-1 idmp acked", Features::empty()),
        ("XADD s NOMKSTREAM MINID 5 IDMP p 1 1-1 f v", Features::REDIS_8_6),
        ("XTRIM s MAXLEN = 5 LIMIT 1 acked", Features::REDIS_8_6),
        ("XGROUP CREATE entriesread entriesread 0", Features::empty()),
        ("XGROUP SETID s g 0 ENTRIESREAD 1", Features::REDIS_7_0),
        ("HSETEX nx FIELDS 1 nx xx", Features::HSETEX),
        ("HPEXPIREAT h 70368744177664 FIELDS 1 f", Features::FIELD_TTLS | Features::VALKEY_9),
        ("FUNCTION LOAD server.register_function()", Features::REDIS_7_0 | Features::SERVER_IN_LUA),
        ("SPUBLISH c m", Features::empty()),
        ("MULTI; SPUBLISH c m; bf.add f x; EXEC", Features::REDIS_7_0 | Features::BLOOM),
        ("TDIGEST.BYREVRANK t 1; json.set k $ 1", Features::BLOOM | Features::JSON),
        ("TS.ADD k 1 1; ARSET a 0 x", Features::TIME_SERIES | Features::REDIS_8_8),
        ("INVENTED-LATER k", Features::AMBERKV),
    ];
    for (lines, needed) in cases {
        assert_eq!(Features::for_stream(&stream(lines)), needed, "{lines}");
    }
}

#[test]
fn a_payload_of_a_later_server_is_passed_on_only_to_amberkv() {
    for (version, is_later) in [(14, false), (15, true), (17, true), (80, false), (81, true)] {
        let payload = amber_rdb::payload::with_checksum(vec![0, 1, b'v', version, 0]);
        let mut restore = Vec::new();
        write_command(&mut restore, &[&b"RESTORE"[..], b"k", b"0", &payload]);
        let needed = Features::for_stream(&restore);
        assert_eq!(needed.contains(Features::AMBERKV), is_later, "{version}");
    }
}

#[test]
fn a_write_is_found_wherever_the_backlog_wraps() {
    for writes_before in 0..40 {
        let mut server = primary(Features::empty());
        for _ in 0..writes_before {
            server.push_effects(&stream("SET k v"), 0, 0);
            flush(&mut server);
        }
        let held = Some((server.feed().id(), server.feed().end()));
        server.push_effects(&stream("HPERSIST h FIELDS 1 f"), 0, 0);
        assert_eq!(server.flush(|_, _| panic!("it is sent the write")), ToClose(vec![A]));
        assert_eq!(server.attach(A, psync(A, held), at(0)), Ok(Attachment::NeedsSnapshot));
    }
}

#[test]
fn what_a_replica_has_loaded_counts_for_as_long_as_it_holds_the_data() {
    let mut server = primary(Features::FIELD_TTLS);
    let held = Some((server.feed().id(), server.feed().end()));
    server.replicas_mut().detach(A);
    server.push_effects(&stream("HPERSIST h FIELDS 1 f"), 0, 0);
    assert!(matches!(server.attach(A, psync(A, held), at(0)), Ok(Attachment::Continues { .. })));

    server.attach(A, psync(A, None), at(0)).unwrap();
    let version = server.replicas_mut().choose_snapshot(A, Features::empty());
    assert_eq!(version, Ok(Some(Version::REDIS_7_2)));
}

#[test]
fn a_module_is_sent_only_to_a_replica_that_is_said_to_have_it() {
    let mut server = server(0, ReplicationSettings::default());
    let data_needs = Features::JSON | Features::OTHER_MODULES;
    let request = || SyncRequest { data_needs, ..psync(A, None) };
    assert!(server.attach(A, request(), at(0)).is_err());

    server.replicas_mut().expect(crate::Expected { version: None, modules: data_needs });
    server.attach(A, request(), at(0)).unwrap();
    server.replicas_mut().choose_snapshot(A, data_needs).unwrap();
    server.begin_snapshot([A]);

    // Loading has shown that it has JSON, but not that it has every other module.
    server.replicas_mut().expect(crate::Expected::default());
    server.push_effects(&stream("JSON.SET k $ 1"), 0, 0);
    assert_eq!(server.flush(|_, _| {}), ToClose::default());
    server.push_effects(&stream("GRAPH.QUERY k q"), 0, 0);
    assert_eq!(server.flush(|_, _| panic!("it is sent the write")), ToClose(vec![A]));
}

#[test]
fn snapshots_that_come_to_nothing_become_rare() {
    let mut server = server(0, ReplicationSettings::default());
    let mut forked_at = Vec::new();
    for second in 0..200 {
        let mut request = psync(A, None);
        request.handshake.listening_port = 1;
        if server.attach(A, request, at(second)).is_ok() {
            server.begin_snapshot([A]);
            server.replicas_mut().detach(A);
            forked_at.push(second);
        }
    }
    assert_eq!(forked_at, [0, 1, 5, 13, 29, 61, 125, 189]);
}

#[test]
fn resuming_from_a_snapshot_shows_that_it_was_loaded_though_no_acknowledgement_came() {
    let mut server = server(0, ReplicationSettings::default());
    let data_needs = Features::FIELD_TTLS;
    server.attach(A, SyncRequest { data_needs, ..psync(A, None) }, at(0)).unwrap();
    server.replicas_mut().choose_snapshot(A, data_needs).unwrap();
    let cut = server.begin_snapshot([A]);
    server.replicas_mut().detach(A);
    server.push_effects(&stream("HPERSIST h FIELDS 1 f"), 0, 0);
    let resumed = server.attach(A, psync(A, Some((cut.id, FeedOffset(cut.offset)))), at(0));
    assert!(matches!(resumed, Ok(Attachment::Continues { .. })));
}
