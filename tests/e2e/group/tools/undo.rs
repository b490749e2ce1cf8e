//! `aof-tools undo` on a group.

use amberkv_tests::Load;
use amberkv_tests::group::{Group, STEADY};
use amberkv_tests::log_tools::aof_tools;
use amberkv_tests::snapshot_store::{assert_fails, url};

use super::*;

#[test]
fn a_mistake_is_undone_on_the_leader_from_any_folder_while_writes_go_on() {
    let group = Group::form(&STEADY);
    group.expect("MSET a right b right", "OK");
    // The log of the first leader has to serve for a later one too.
    group.hand_over(1);
    let (leader, load) = (url(&group[1]), Load::start(&group[1]));
    for place in [1, 0] {
        let name = format!("deploy-{place}");
        let mut deploy = group.connect(1);
        deploy.expect(&format!("CLIENT SETNAME {name}"), "OK");
        deploy.transcript("SET a wrong => OK\nDEL b => 1");
        deploy.int("INCRBY counter 1000000");
        deploy.expect("WAIT 2 0", "2");

        let line = ["undo", "--client-name", &name, "--apply", "--to", &leader];
        // On a loaded machine, the log may not show a busy key before the pause has to end.
        wait_until("no key is left alone", || {
            let undone = aof_tools(&line, &group.dir(place));
            assert!(undone.code <= 1, "{}", undone.stderr);
            undone.code == 0
        });
        group.expect("MGET a b", r#"["right", "right"]"#);
    }
    drop(load);
    group.connect(1).transcript("SET done 1 => OK\nWAIT 2 0 => 2");
    let increments = commands_in(&group.dir(1)).into_iter().filter(|it| it == "INCR counter");
    assert_eq!(Load::counter_in(&group[1]), increments.count() as i64);

    let writers_at = |place| {
        let commands = logged(&["cat", "--client-name", "deploy-*"], &group.dir(place));
        Vec::from_iter(commands.iter().map(|it| (it["args"].clone(), it["writer"].clone())))
    };
    let writers = writers_at(1);
    assert_eq!((writers.len(), &writers[0].1["client_name"]), (6, &"deploy-1".into()));
    assert_eq!([writers_at(0), writers_at(2)], [writers.clone(), writers]);

    let line = ["undo", "--client-name", "deploy-0", "--apply", "--to", &url(&group[2])];
    assert_fails(&aof_tools(&line, &group.dir(2)), 2, &group.address(1));
}
