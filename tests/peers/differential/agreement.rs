//! When two answers count as the same: exactly, but for order, chance and the clock where Redis
//! promises nothing.

use std::collections::BTreeMap;
use std::mem::discriminant;

use amberkv_tests::generator::{Request, Step, Wrapping};
use amberkv_tests::{HANG_TIMEOUT, Value};

/// Later expiries were given as absolute times, so they do not depend on a server's clock.
const YEAR_2100_MS: i64 = 4_102_444_800_000;
const SLACK_MS: u64 = HANG_TIMEOUT.as_millis() as u64;

pub(super) fn can_be_compared(step: &Step) -> bool {
    step.requests.iter().all(|request @ Request { command, words }| match *command {
        _ if has_malformed_digest(request) => false,
        // What these leave to chance is made equal before the next step.
        "spop" | "randomkey" | "scan" => step.wrapping == Wrapping::Alone,
        // These are Valkey's options.
        "hsetex" => !request.has_word("NX") && !request.has_word("XX"),
        // A range of names means nothing once the scores differ.
        "zadd" if words.get(1).is_some_and(|key| key == b"names") => {
            words[2..].iter().step_by(2).all(|score| score == b"0")
        }
        // Redis cuts this index to 32 bits.
        "lset" => words.get(2).is_none_or(|index| index.len() < 10),
        // Redis's arithmetic overflows on these.
        "bitfield" => !words.iter().any(|word| *word == i64::MIN.to_string().as_bytes()),
        "restore" => !words.iter().any(|word| *word == i64::MAX.to_string().as_bytes()),
        _ => true,
    })
}

/// Redis 8.8 may answer that twice.
pub(super) fn has_malformed_digest(request: &Request) -> bool {
    request.words.windows(2).any(|pair| pair[0].starts_with(b"IFD") && pair[1].len() != 16)
}

pub(super) fn replies_agree(request: &Request, ours: &Value, theirs: &Value) -> bool {
    if let (Value::Error(ours), Value::Error(theirs)) = (ours, theirs) {
        // Of several libraries that clash, either may be named.
        let is_clash = |error: &[u8]| error.ends_with(b"already exists");
        return ours == theirs
            || request.command == "function|restore" && is_clash(ours) && is_clash(theirs);
    }
    let alike = |simplify: &dyn Fn(&Value) -> String| simplify(ours) == simplify(theirs);
    match request.command {
        "smembers" | "sinter" | "sunion" | "sdiff" | "keys" | "hkeys" | "hvals" => {
            alike(&|reply| unordered(reply, 1))
        }
        "hgetall" => alike(&|reply| unordered(reply, 2)),
        "scan" | "sscan" | "hscan" | "zscan" => scans_agree(request, ours, theirs),
        "spop" | "srandmember" | "hrandfield" | "zrandmember" | "randomkey" | "dump"
        | "function|dump" | "memory|usage" | "object|encoding" | "object|idletime"
        | "object|refcount" => same_shape(ours, theirs),
        "sort" | "sort_ro" if may_be_unsorted(request) => same_shape(ours, theirs),
        "ttl" | "expiretime" | "httl" | "hexpiretime" => near(ours, theirs, SLACK_MS / 1000),
        "pttl" | "pexpiretime" | "hpttl" | "hpexpiretime" => near(ours, theirs, SLACK_MS),
        // The rest describes the layout.
        "arinfo" => alike(&|reply| reply.to_string().split("directory-size").take(1).collect()),
        "xpending" => alike(&without_idle_column),
        "xinfo|stream" | "xinfo|consumers" => alike(&without_clocks),
        name if name.starts_with('z') || name.starts_with("bz") => {
            alike(&|reply| without_negative_zero(&reply.to_string()))
        }
        _ => alike(&Value::to_string),
    }
}

pub(super) fn events_agree(step: &Step, ours: &[String], theirs: &[String]) -> bool {
    // Redis neither logs nor announces it when a write that fails has lengthened the string.
    let may_only_pad =
        |request: &Request| request.command == "bitfield" && request.has_word("FAIL");
    // With a time that has passed, Redis sets and removes a field as often as it is named.
    let sets_with_expiry = step.requests.iter().any(|request| request.command == "hsetex");
    let is_compared = |event: &&String| {
        !(sets_with_expiry && event.starts_with("__subkey") && event.contains(":hdel "))
    };
    ours.iter().filter(is_compared).eq(theirs.iter().filter(is_compared))
        || step.requests.iter().any(may_only_pad)
}

/// Redis keeps a score of -0 in a large sorted set.
pub(super) fn without_negative_zero(text: &str) -> String {
    text.replace("\"-0\"", "\"0\"").replace("-0f", "0f")
}

/// Takes over those of `theirs` that differ only as two servers' clocks do, or by a zero's sign.
pub(super) fn align(ours: &mut BTreeMap<String, String>, theirs: &BTreeMap<String, String>) {
    let same_word = |(ours, theirs): (&str, &str)| {
        let time = |word: &str| word.trim_end_matches([',', ']']).parse::<i64>().ok();
        let times = time(ours).zip(time(theirs));
        without_negative_zero(ours) == without_negative_zero(theirs)
            || times.is_some_and(|(ours, theirs)| {
                (YEAR_2100_MS / 4..YEAR_2100_MS).contains(&ours) && ours.abs_diff(theirs) < SLACK_MS
            })
    };
    for (name, value) in ours {
        if let Some(other) = theirs.get(name)
            && value.split(' ').count() == other.split(' ').count()
            && value.split(' ').zip(other.split(' ')).all(same_word)
        {
            value.clone_from(other);
        }
    }
}

/// A set that is not sorted comes in any order.
fn may_be_unsorted(request: &Request) -> bool {
    request.words.windows(2).any(|pair| pair[0] == b"BY" && !pair[1].contains(&b'*'))
}

fn unordered(reply: &Value, width: usize) -> String {
    let mut parts: Vec<_> = match (reply, reply.as_items()) {
        (Value::Map(pairs), _) => pairs.iter().map(|pair| format!("{pair:?}")).collect(),
        (_, Some(items)) => items.chunks(width).map(|chunk| format!("{chunk:?}")).collect(),
        _ => return reply.to_string(),
    };
    parts.sort();
    format!("{:?} {parts:?}", discriminant(reply))
}

/// Only scans that cover everything in one call can be compared.
fn scans_agree(request: &Request, ours: &Value, theirs: &Value) -> bool {
    let (Some([our_cursor, ours]), Some([their_cursor, theirs])) =
        (ours.as_items(), theirs.as_items())
    else {
        return ours == theirs;
    };
    let start = &request.words[if request.command == "scan" { 1 } else { 2 }];
    let is_whole = start == b"0"
        && [our_cursor, their_cursor].iter().all(|cursor| cursor.as_bytes() == Some(b"0"));
    let has_pairs = matches!(request.command, "hscan" | "zscan") && !request.has_word("NOVALUES");
    let width = if has_pairs { 2 } else { 1 };
    let simplify = |found: &Value| match request.command {
        "zscan" => unordered(&with_scores_parsed(found), width),
        _ => unordered(found, width),
    };
    !is_whole || simplify(ours) == simplify(theirs)
}

/// For a large sorted set, Redis's `ZSCAN` prints 17 digits where fewer name the same double.
fn with_scores_parsed(flat: &Value) -> Value {
    let parsed = |pair: &[Value]| {
        let score = pair[1].as_bytes().and_then(amber_resp::parse_f64).expect("a score");
        [pair[0].clone(), Value::Double(score + 0.0)]
    };
    Value::Array(flat.as_items().expect("an array").chunks(2).flat_map(parsed).collect())
}

fn same_shape(ours: &Value, theirs: &Value) -> bool {
    let (our_items, their_items) =
        (ours.as_items().unwrap_or_default(), theirs.as_items().unwrap_or_default());
    let may_be_absent = |item: &Value| matches!(item, Value::Null | Value::Bulk(_));
    let same_item = |(a, b)| may_be_absent(a) && may_be_absent(b) || same_shape(a, b);
    discriminant(ours) == discriminant(theirs)
        && our_items.len() == their_items.len()
        && our_items.iter().zip(their_items).all(same_item)
}

fn near(ours: &Value, theirs: &Value, slack: u64) -> bool {
    match (ours, theirs) {
        (Value::Int(ours @ 0..), Value::Int(theirs @ 0..)) => ours.abs_diff(*theirs) <= slack,
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| near(a, b, slack))
        }
        _ => ours == theirs,
    }
}

fn without_idle_column(reply: &Value) -> String {
    let row = |row: &Value| match row.as_items() {
        Some([id, consumer, Value::Int(_), deliveries]) => format!("{id} {consumer} {deliveries}"),
        _ => row.to_string(),
    };
    reply.as_items().map_or_else(|| reply.to_string(), |rows| rows.iter().map(row).collect())
}

/// Also without the figures of Redis's radix tree.
fn without_clocks(reply: &Value) -> String {
    const VARYING: [&str; 4] = ["idle", "inactive", "radix-tree-keys", "radix-tree-nodes"];
    let text = reply.to_string();
    let words: Vec<_> = text.split(' ').collect();
    let kept = words.windows(2).map(|pair| {
        let number = pair[1].trim_end_matches([',', ']', '}']).parse::<i64>();
        let is_time = number.is_ok_and(|number| number > YEAR_2100_MS / 4);
        if is_time || VARYING.contains(&pair[0].trim_matches(['"', ',', ':'])) {
            "_"
        } else {
            pair[1]
        }
    });
    words[..1].iter().copied().chain(kept).collect::<Vec<_>>().join(" ")
}
