//! `BF.DEBUG`, which describes each layer of a filter.

use amber_store::types::bloom::{Bloom, Layer, Shape};

use super::NOT_FOUND;
use crate::families::prelude::*;

pub(super) fn debug(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let chain = cx.db.read_as::<Bloom>(args[1])?.ok_or(NOT_FOUND)?.parts();
    cx.reply.array(1 + chain.layers.len());
    cx.reply.bulk(format!("size:{}", chain.items));
    for Layer { shape, items, bytes } in &chain.layers {
        let Shape { bits, hashes, capacity, .. } = shape;
        cx.reply.bulk(format!(
            "bytes:{} bits:{bits} hashes:{hashes} hashwidth:64 capacity:{capacity} size:{items} \
             ratio:{}",
            bytes.len(),
            six_digits(shape.error_rate),
        ));
    }
    Ok(())
}

/// A rate between 0 and 1, as C's `%g` prints it.
fn six_digits(rate: f64) -> String {
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    let scientific = format!("{rate:.5e}");
    let (digits, exponent) = scientific.split_once('e').expect("the format has an exponent");
    match exponent.parse::<i32>().expect("it is a number").unsigned_abs() as usize {
        zeros @ ..=4 => trimmed(&format!("{rate:.*}", 5 + zeros)),
        zeros => format!("{}e-{zeros:02}", trimmed(digits)),
    }
}
