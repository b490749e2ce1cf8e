//! `GROUP CREATE`.

use amberkv_tests::group::{Group, STEADY};

#[test]
fn a_new_group_takes_writes() {
    Group::form(&STEADY).expect("SET a 1", "OK");
}
