//! A group without a majority, and `GROUP TAKEOVER`.

use std::fs;

use amberkv_tests::group::{Group, QUICK, STEADY};
use amberkv_tests::{Launch, wait_until};

const NO_LEADER: &str = "The group has no leader that this member can reach";

#[test]
fn without_a_majority_commands_get_an_error_until_it_is_back() {
    let mut group = Group::form(&QUICK);
    group.expect("SET k 1", "OK");
    let (leader, mut writer) = group.connect_to_leader();
    let others = group.others(leader);
    others.iter().for_each(|place| group.freeze(*place));
    let reply = writer.client.call(&["SET", "unknown", "1"]).map(|reply| reply.to_string());
    assert!(reply.as_ref().map_or(true, |text| text.starts_with("-MASTERDOWN")), "{reply:?}");
    assert!(writer.is_closed());

    group.wait_for(leader, "state", "cut-off");
    let other = group.address(others[0]);
    let sha = group.connect(leader).text("SCRIPT LOAD \"return redis.call('GET', 'k')\"");
    group.connect(leader).transcript(&format!(
        r#"GET k => -MASTERDOWN {NO_LEADER}…
        SET k 2 => -READONLY {NO_LEADER}…
        EVAL "return redis.call('GET', 'k')" 0 => -MASTERDOWN…
        EVAL_RO "return redis.call('GET', 'k')" 0 => -MASTERDOWN…
        EVALSHA_RO {sha} 0 => -MASTERDOWN…
        FCALL_RO get 0 => -MASTERDOWN…
        MULTI => OK
        GET k => -MASTERDOWN…
        EXEC => -EXECABORT…
        PSYNC ? -1 => -MASTERDOWN…
        GROUP REMOVE {other} => -MASTERDOWN {NO_LEADER}…
        SENTINEL GET-MASTER-ADDR-BY-NAME main => nil
        SENTINEL MASTERS => []
        SENTINEL MASTER main => -MASTERDOWN…
        ROLE => ["slave", "?", 0, "connect", -1]
        PING => PONG"#
    ));

    group.thaw(others[0]);
    group.expect("GET k", r#""1""#);

    // A follower is left alone.
    let leader = group.settle();
    let follower = group.others(leader)[0];
    group.kill(leader);
    group.wait_for_reply(follower, "GET k", &format!("-MASTERDOWN {NO_LEADER}"));
}

#[test]
fn a_takeover_says_what_it_would_lose_and_then_goes_on_with_the_longest_log() {
    let mut group = Group::start(5, &QUICK);
    group.create();
    let old_group = group.info(0).get("id").to_owned();
    group.stop(4);
    group.expect("SET kept 1", "OK");
    group.settle();
    group.kill(3);
    group.expect("SET lost 1", "OK");
    for place in 0..3 {
        group.kill(place);
    }
    group.restart(3);
    group.restart(4);

    let advice = format!("-ERR {} has more of the log. Run GROUP TAKEOVER there", group.address(3));
    group.wait_for_reply(4, "GROUP TAKEOVER", &advice);
    group.wait_for_reply(3, "GROUP TAKEOVER", "-ERR This member has the entries up to");
    let warning = group.ask(3, "GROUP TAKEOVER").to_string();
    assert!((0..3).all(|place| warning.contains(&group.address(place))), "{warning}");
    group.connect(3).expect("GROUP TAKEOVER NOW", "-ERR syntax error");
    assert_eq!(group.info(3).get("state"), "cut-off");

    group.connect(3).expect("GROUP TAKEOVER FORCE", "OK");
    group.expect("MGET kept lost", r#"["1", nil]"#);
    group.expect("SET after 1", "OK");
    assert_ne!(group.info(3).get("id"), old_group);

    let address = group.address(4);
    let refusal = format!("-ERR {address} cannot join: it is in a group already");
    group.wait_for_reply(3, &format!("GROUP ADD {address}"), &refusal);
    group.stop(4);
    fs::remove_file(group.dir(4).join("amberkv.member")).unwrap();
    group.restart(4);
    for place in [4, group.start_server(&Launch::new(), &QUICK)] {
        wait_until("it is added", || {
            group.try_call(group.leader(), &format!("GROUP ADD {}", group.address(place)));
            !group.info(group.leader()).member(&group.address(place)).is_empty()
        });
    }
    group.wait_until_alike();
    group.kill(3);
    group.expect("MGET kept after", r#"["1", "1"]"#);
}

#[test]
fn a_member_that_has_had_no_time_to_hear_from_the_others_takes_nothing_over() {
    let mut group = Group::form(&STEADY);
    group.kill(2);
    group.freeze(0);
    group.freeze(1);
    group.restart_with(2, &["--group-timeout", "600000"]);
    group.connect(2).expect("GROUP TAKEOVER FORCE", "-ERR This member has only just started…");
}
