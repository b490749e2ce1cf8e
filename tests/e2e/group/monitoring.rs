//! What `INFO`, the metrics and the health port tell of a group.

use std::fs;

use amberkv_tests::group::{Group, QUICK, STEADY};
use amberkv_tests::{Launch, Server, wait_until};

use crate::metrics::Port;

const MANUAL: &str = include_str!("../../../docs/monitoring.md");

#[test]
fn a_server_without_a_group_name_leads_itself_and_has_no_thread_for_a_group() {
    let port = Port::free();
    let server = Server::start(&["--metrics-port", &port.1.to_string()]);
    assert_eq!(server.connect().text("INFO group"), "# Group\r\ngroup_enabled:0\r\n");
    assert_eq!(port.get("/leader"), "200 OK");
    for thread in fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap() {
        let name = fs::read_to_string(thread.unwrap().path().join("comm")).unwrap_or_default();
        assert!(!name.starts_with("group"), "{name}");
    }
}

#[test]
fn role_term_lag_and_quorum_are_shown_and_a_load_balancer_finds_the_leader() {
    let ports = [(); 3].map(|()| Port::free());
    let mut group = Group::default();
    for port in ports {
        let metrics = ["--metrics-port", &port.1.to_string()];
        group.start_server(&Launch::new(), &[STEADY, metrics].concat());
    }
    assert!(ports[0].health().starts_with("503 READONLY This server has a group-name"));
    assert!(ports[0].get("/leader").starts_with("503 READONLY"));
    group.create();
    let first_term = group.info(0).number("term");
    group.hand_over(1);
    group.settle();

    for (place, port) in ports.into_iter().enumerate() {
        let is_leader = place == 1;
        assert_eq!(port.health(), "200 OK");
        let want = if is_leader { "200 OK" } else { "503 READONLY This server follows another" };
        assert_eq!(port.get("/leader"), want);
        group.wait_for(place, "voters_up", "3");
        port.expect(&[
            ("group_leader", f64::from(is_leader)),
            ("group_quorum", 1.0),
            ("group_term", first_term as f64 + 1.0),
            ("group_lag_entries", 0.0),
            ("group_voters", 3.0),
            ("group_voters_up", 3.0),
        ]);
        let mut c = group.connect(place);
        assert_eq!(c.info("group_role"), if is_leader { "leader" } else { "follower" });
        assert_eq!(c.info("group_leader"), group.address(1));
        assert_eq!(c.info("group_name"), "main");
    }
    let text = group.connect(1).text("GROUP INFO");
    let names = text.lines().map(|line| line.split_once(':').unwrap().0);
    for name in names.filter(|name| *name != "member2") {
        assert!(MANUAL.contains(&format!("`{name}`")), "the manual lacks {name}");
    }

    group.kill(2);
    group.wait_for(1, "voters_up", "2");
    group.connect(1).transcript("INCR n => 1\nINCR n => 2");
    let info = group.info(1);
    assert_eq!(info.member(&group.address(2)), "role=follower,link=down,lag=2");
    assert_eq!(info.member(&group.address(0)), "role=follower,link=up,lag=0");
    let errors = (0..3).filter(|number| !info.get(&format!("member{number}_error")).is_empty());
    assert_eq!(errors.count(), 1, "{info:?}");

    group.kill(1);
    group.kill(0);
    group.restart_with(0, &[QUICK, ["--metrics-port", &ports[0].1.to_string()]].concat());
    wait_until("it is cut off", || ports[0].health().starts_with("503 READONLY The group has no"));
    ports[0].expect(&[("group_quorum", 0.0), ("group_leader", 0.0), ("group_voters_up", 1.0)]);
}
