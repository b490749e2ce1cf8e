//! Divides the keys that have no TTL among a few prefixes, so that each key is in exactly one.

use std::cmp::Reverse;

use amber_text::Escaped;
use serde::Serialize;

use super::{Others, Prefix, Usage};

const LISTED_AT_THE_TOP: usize = 30;
/// A deeper prefix is listed if it has one part in this many of the memory that has no TTL.
const NOTABLE_FRACTION: u64 = 20;

#[derive(Serialize)]
pub(crate) struct LastingPrefix {
    prefix: Escaped<Vec<u8>>,
    /// Whether it counts only those keys of the prefix that no other row has.
    is_rest: bool,
    #[serde(flatten)]
    usage: Usage,
    exact: bool,
}

/// The heaviest first. `root` must not have been pruned.
pub(crate) fn lasting_prefixes(root: &Prefix<Usage>) -> Vec<LastingPrefix> {
    let whole = root.figures.without_ttl;
    let mut rows = Vec::new();
    if whole.keys > 0 {
        divide(root, LISTED_AT_THE_TOP, whole.bytes / NOTABLE_FRACTION, &mut rows);
    }
    rows.sort_by_key(|row| Reverse(row.usage.without_ttl.bytes));
    rows
}

/// Gives rows of their own to the prefixes within `outer` that are among the `always` heaviest, or
/// have over `notable` bytes, and one row to the rest.
fn divide(outer: &Prefix<Usage>, always: usize, notable: u64, rows: &mut Vec<LastingPrefix>) {
    let mut within = Vec::from_iter(&outer.within);
    within.sort_by_key(|inner| Reverse(inner.figures.without_ttl.bytes));
    let heavier_than =
        |bytes| within.partition_point(|inner| inner.figures.without_ttl.bytes > bytes);
    let lasting = heavier_than(0);
    let mut listed = heavier_than(notable).max(always).min(lasting);
    // A rest of one prefix might as well have its name.
    if listed + 1 == lasting {
        listed = lasting;
    }
    for inner in &within[..listed] {
        divide(inner, 0, notable, rows);
    }
    let row = |is_rest, usage| LastingPrefix {
        prefix: outer.prefix.clone(),
        is_rest,
        usage,
        exact: outer.exact,
    };
    if listed == 0 {
        rows.push(row(false, outer.figures));
    } else if listed < lasting {
        let rest = Others::of(within[listed..].iter().map(|inner| inner.figures));
        rows.push(row(true, rest.figures));
    }
}
