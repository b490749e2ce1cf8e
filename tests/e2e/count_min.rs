//! Count-min sketches. The known answers are those of Redis 8.8.

use amberkv_tests::{Server, assert_survives};

#[test]
fn commands_reply_as_redis_does() {
    let server = Server::start(&["--maxmemory", "50mb"]);
    server.connect().transcript(
        "
        CMS.INITBYDIM row 13 1 => OK
        CMS.INCRBY row w10 6 w16 13 w9 14 w4 4 w34 8 w5 10 w11 11 w12 4 w3 2 w35 6 => [6, 13, 14, 4, 8, 10, 15, 10, 2, 6]
        CMS.INCRBY row w10 1 b x => -CMS: Cannot parse number
        CMS.INCRBY row w10 -1 => -CMS: Number cannot be negative
        CMS.INCRBY row w10 1 b => -ERR wrong number of arguments…
        CMS.INFO row => [width, 13, depth, 1, count, 78]
        TYPE row => CMSk-TYPE
        CMS.INITBYPROB row 0.1 0.1 => -CMS: key already exists
        CMS.INITBYPROB p 0.07 0.125 => OK
        CMS.INFO p => [width, 29, depth, 3, count, 0]
        CMS.INCRBY p a 4294967294 => [4294967294]
        CMS.INCRBY p a 9223372036854775807 b 1 => [-CMS: INCRBY overflow, 1]
        CMS.QUERY p a b c => [4294967295, 1, 0]
        CMS.INITBYPROB q 1 0.1 => -CMS: invalid overestimation value
        CMS.INITBYDIM q 5 0 => -CMS: invalid depth
        CMS.INITBYDIM q 100000000 1 => -CMS: Insufficient memory to create the key
        CMS.INITBYDIM q 9223372036854775807 9 => -CMS: Insufficient memory to create the key
        CMS.QUERY q a => -CMS: key does not exist
        ",
    );
    assert_survives(server);
}

#[test]
fn a_merge_replaces_its_target_or_changes_nothing() {
    let server = Server::start(&[]);
    server.connect().transcript(
        r#"
        CMS.INITBYDIM a 100 3 => OK
        CMS.INITBYDIM b 100 3 => OK
        CMS.INITBYDIM other 3 100 => OK
        CMS.INCRBY a x 5 y 1 => [5, 1]
        CMS.INCRBY b x 2 => [2]
        EXPIRE b 5000 => 1
        CMS.MERGE b 2 a b WEIGHTS 3 -1 => OK
        CMS.MERGE b 2 a b WEIGHTS 1 -1 => -CMS: MERGE overflow
        CMS.MERGE b 1 a WEIGHTS 9223372036854775807 => -CMS: MERGE overflow
        CMS.MERGE b 2 a other => -CMS: width/depth is not equal
        CMS.MERGE b 2 a absent => -CMS: key does not exist
        CMS.MERGE b 2 a => -CMS: wrong number of keys
        CMS.MERGE b 1 a WEIGHTS 1 2 => -CMS: wrong number of keys/weights
        CMS.QUERY b x y => [13, 3]
        CMS.INFO b => [width, 100, depth, 3, count, 16]
        PERSIST b => 1
        COMMAND GETKEYS CMS.MERGE b 1 a WEIGHTS 2 => ["b", "a"]
        "#,
    );
    assert_survives(server);
}
