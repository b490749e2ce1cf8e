//! Passwords, users and TLS between members.

use std::io::Write;

use amberkv_tests::group::{Group, QUICK, STEADY};
use amberkv_tests::{Certificates, Launch, free_port, wait_until};

const LINK: &str = "PSYNC amberkv-group-1 name=main";

#[test]
fn members_log_in_as_a_user_that_may_only_replicate_and_no_other_user_can_link() {
    let config = "requirepass admin-word
        user member on >member-word +psync +replconf
        user app on >app-word ~* &* +@all -@admin -@dangerous
        masteruser member
        masterauth member-word";
    let mut group = Group::default();
    group.use_password("admin-word");
    for _ in 0..3 {
        group.start_server(&Launch::new().config(config), &STEADY);
    }
    group.create();
    group.expect("SET k 1", "OK");
    let address = format!(r#"["127.0.0.1", "{}"]"#, group.port(0));
    let other = group.address(2);
    for place in [0, 1] {
        group[place].connect().transcript(&format!(
            r#"{LINK} => -NOAUTH…
            SENTINEL MASTERS => -NOAUTH…
            AUTH app app-word => OK
            {LINK} => -NOPERM…
            GROUP TAKEOVER FORCE => -NOPERM…
            GROUP REMOVE {other} => -NOPERM…
            GROUP INFO => -NOPERM…
            SENTINEL FAILOVER main => -NOPERM…
            SENTINEL GET-MASTER-ADDR-BY-NAME main => {address}"#
        ));
    }
    let mut admin = group.connect(1);
    admin.expect(&format!("EVAL \"return redis.call(unpack(ARGV))\" 0 {LINK}"), "-ERR…");
    admin.transcript(&format!("MULTI => OK\n{LINK} => -ERR Command not allowed…"));

    // A link that sends what no member would is closed, and harms nothing.
    let mut link = group.connect(1);
    link.expect(LINK, "OK");
    link.client.stream().get_mut().write_all(b"\0\0\0\0\0\0\0\x03abc").unwrap();
    assert!(link.is_closed());

    for revocation in ["ACL SETUSER former -psync", "ACL DELUSER former"] {
        let mut admin = group.connect(1);
        admin.expect("ACL SETUSER former on >former-word +psync", "OK");
        let mut link = group[1].connect();
        link.transcript(&format!("AUTH former former-word => OK\n{LINK} => OK"));
        admin.call(revocation);
        assert!(link.is_closed(), "{revocation}");
    }

    // A wrong password is told, but not shown, and can be mended without a restart.
    group.connect(0).expect("CONFIG SET masterauth wrong-word", "OK");
    group.stop(2);
    group.restart(2);
    let told = || group.connect(0).text("GROUP INFO");
    wait_until("the leader tells", || told().contains("it refuses AUTH. Check masterauth"));
    assert!(!told().contains("-word") && !group[0].output().contains("-word"));
    group.connect(0).expect("CONFIG SET masterauth member-word", "OK");
    group.wait_until_alike();
}

#[test]
fn members_talk_over_tls() {
    let files = Certificates::generate();
    let [ca, certificate, key] =
        ["ca.crt", "server.crt", "server.key"].map(|name| files.path(name));
    let ports = [(); 3].map(|()| free_port());
    let mut group = Group::default();
    for port in ports {
        let launch = Launch::new().config(format!(
            "tls-port {port}\ntls-replication yes\n\
             tls-ca-cert-file {ca}\ntls-cert-file {certificate}\ntls-key-file {key}\n"
        ));
        group.start_server(&launch, &STEADY);
    }
    let addresses = ports.map(|port| format!("localhost:{port}")).join(" ");
    let mut c = group.connect(0);
    c.expect(&format!("GROUP CREATE {addresses}"), "OK");
    // It takes many of TLS's records.
    c.expect(&format!("SET large {}", "x".repeat(1_000_000)), "OK");
    c.expect(&format!("FAILOVER TO localhost {}", ports[1]), "OK");
    group.wait_for(1, "state", "leading");
    group.expect("APPEND large x", "1000001");
    group.wait_until_alike();
}

fn group_with_password(args: &[&str]) -> Group {
    let mut group =
        Group::start(3, &[args, &["--requirepass", "pw", "--masterauth", "pw"]].concat());
    group.use_password("pw");
    group.create();
    group
}

#[test]
fn a_follower_that_cannot_answer_its_leader_says_so_and_serves_no_reads() {
    let mut group = group_with_password(&QUICK);
    group.stop(2);
    group.restart_with(2, &[&QUICK[..], &["--requirepass", "pw"]].concat());
    group.expect("SET k 1", "OK");
    let cause = "it cannot reach the leader: it needs a password. Set masterauth";
    wait_until("the leader tells", || group.call("GROUP INFO").to_string().contains(cause));
    group.wait_for(2, "error", cause);
    group.wait_for_reply(2, "GET k", "-MASTERDOWN");
    wait_until("it is mended", || group.try_call(2, "CONFIG SET masterauth pw").is_some());
    group.wait_until_alike();
}

#[test]
fn a_follower_needs_no_new_login_to_lead() {
    let group = group_with_password(&STEADY);
    let is_linked = || group.info(1).get("voters_up") == "3";
    wait_until("it has reached both others", is_linked);
    group.connect(1).expect("CONFIG SET masterauth outdated", "OK");
    group.hand_over(1);
    group.connect(1).expect("SET k 1", "OK");
}
