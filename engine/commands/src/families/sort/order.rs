//! Choosing the members that `SORT` gives, and their order.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Once;

use amber_rdb::Element;
use amber_resp::{parse_f64, parse_f64_loosely};
use amber_store::types::list::List;
use amber_store::types::set::Set;
use amber_store::types::sorted_set::SortedSet;
use amber_store::{Db, Stored, ValueKind};

use super::pattern::Pattern;
use super::request::Request;
use super::stock;
use crate::families::prelude::*;
use crate::origin::Origin;

type Members = Vec<Vec<u8>>;

pub(super) fn arrange(
    cx: &mut Context<'_>,
    key: &[u8],
    request: &Request<'_>,
) -> Result<Members, Error> {
    let Some(stored) = cx.db.read(key) else { return Ok(Vec::new()) };
    // A set has no order of its own, and what may be written must not depend on chance.
    let must_be_repeatable = request.destination.is_some() || cx.origin == Origin::Script;
    let (pattern, is_alphabetic) = match request.weight {
        Some(pattern) => (pattern, request.is_alphabetic),
        None if stored.kind() == ValueKind::Set && must_be_repeatable => (Pattern::Member, true),
        None => return in_own_order(stored, request),
    };
    let is_set = stored.kind() == ValueKind::Set;
    let mut members = match stored.kind() {
        ValueKind::List => copied(stored.as_type::<List>()?.iter()),
        ValueKind::Set => copied(stored.as_type::<Set>()?.iter()),
        _ => copied(stored.as_type::<SortedSet>()?.iter().map(|(member, _)| member)),
    };
    let is_in_hash_table =
        stored.kind() == ValueKind::SortedSet || stored.encoding() == "hashtable";
    // Only here can different members tie. They then go by the order that they have now.
    let may_tie = is_alphabetic && pattern.names_keys();
    // We log the result of such a `SORT`, so one that is replayed is Redis's or Valkey's.
    let follows_stock = may_tie && cx.is_replay();
    if may_tie && is_set && must_be_repeatable && (is_in_hash_table || !follows_stock) {
        members.sort_unstable();
    }
    let places = if follows_stock {
        stock_places(&mut cx.db, &members, pattern, is_in_hash_table, request)
    } else {
        sorted_places(&mut cx.db, &members, pattern, is_alphabetic, request)?
    };
    Ok(places.into_iter().map(|place| members[place].clone()).collect())
}

/// Breaks ties as Redis does. Where it has the members in a hash table, it begins with an order that
/// no other server can know.
fn stock_places(
    db: &mut Db<'_>,
    members: &[Vec<u8>],
    pattern: Pattern<'_>,
    is_in_hash_table: bool,
    request: &Request<'_>,
) -> Vec<usize> {
    static WARNING: Once = Once::new();
    let weights: Vec<_> = members.iter().map(|member| pattern.look_up(db, member)).collect();
    if is_in_hash_table && HashSet::<_>::from_iter(&weights).len() < weights.len() {
        WARNING.call_once(|| {
            tracing::warn!(
                "A SORT with BY and ALPHA from a primary or a log has equal weights in a sorted set \
                 or a large set, so its result may be in another order here than it was there. \
                 This is reported only once"
            );
        });
    }
    let window = request.window(weights.len());
    let mut places: Vec<_> = (0..weights.len()).collect();
    stock::sort_window(&mut places, window.clone(), |&a, &b| {
        request.directed(weights[a].cmp(&weights[b]))
    });
    places[window].to_vec()
}

/// Reads no more than the window.
fn in_own_order(stored: Stored<'_>, request: &Request<'_>) -> Result<Members, Error> {
    if let Ok(set) = stored.as_type::<Set>() {
        let window = request.window(set.len());
        return Ok(copied(set.iter().take(window.end).skip(window.start)));
    }
    let (len, mut window) = (stored.size(), request.window(stored.size()));
    if request.is_descending {
        window = len - window.end..len - window.start;
    }
    let mut members = match stored.as_type::<List>() {
        Ok(list) => copied(list.range(window)),
        Err(_) => copied(stored.as_type::<SortedSet>()?.range(window).map(|(member, _)| member)),
    };
    if request.is_descending {
        members.reverse();
    }
    Ok(members)
}

fn copied<'a>(members: impl Iterator<Item = Element<'a>>) -> Members {
    members.map(|member| member.text().to_vec()).collect()
}

fn sorted_places(
    db: &mut Db<'_>,
    members: &[Vec<u8>],
    pattern: Pattern<'_>,
    is_alphabetic: bool,
    request: &Request<'_>,
) -> Result<Vec<usize>, Error> {
    if is_alphabetic {
        let weights: Vec<_> = members.iter().map(|member| pattern.look_up(db, member)).collect();
        return Ok(places_by_weight(&weights, request));
    }
    let number = if db.is_replay() { number_before_redis_8 } else { parse_f64 };
    let weigh = |member| {
        Some((pattern.look_up(db, member).map_or(Some(0.0), |text| number(&text))?, member))
    };
    let weights: Option<Vec<_>> = members.iter().map(Vec::as_slice).map(weigh).collect();
    let error = Error::fixed("ERR One or more scores can't be converted into double");
    Ok(places_by_weight(&weights.ok_or(error)?, request))
}

/// Empty text is zero and space may come first, but the number must be in the range of doubles.
fn number_before_redis_8(text: &[u8]) -> Option<f64> {
    let value = parse_f64_loosely(text)?;
    let digits = text.split(|&byte| byte == 0).next()?.trim_ascii_start();
    (value.is_normal() || digits.is_empty() || parse_f64(digits).is_some()).then_some(value)
}

/// The places of the weights that fall in the window, in order. Equal ones keep their order.
fn places_by_weight(weights: &[impl PartialOrd], request: &Request<'_>) -> Vec<usize> {
    let compare = |&a: &usize, &b: &usize| {
        let order = weights[a].partial_cmp(&weights[b]).unwrap_or(Ordering::Equal);
        request.directed(order).then(a.cmp(&b))
    };
    let window = request.window(weights.len());
    let mut places: Vec<_> = (0..weights.len()).collect();
    if window.end < places.len() {
        places.select_nth_unstable_by(window.end, compare);
        places.truncate(window.end);
    }
    places.sort_unstable_by(compare);
    places.split_off(window.start)
}
