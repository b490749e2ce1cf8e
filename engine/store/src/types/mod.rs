//! The value types. Each has a compact encoding for small values and a scalable one for large.

pub mod array;
pub mod bloom;
pub mod carried;
pub mod count_min;
pub mod cuckoo;
mod distinct;
pub mod hash;
pub mod hyperloglog;
pub mod json;
pub mod list;
mod module_fields;
pub mod set;
mod sketch;
pub mod sorted_set;
pub mod stream;
pub mod string;
pub mod t_digest;
#[cfg(test)]
mod testing;
pub mod time_series;
pub mod top_k;

use amber_rdb::Element;
use amber_rdb::listpack::Listpack;

/// Adds `elements` at the back of `pack`, with one allocation.
#[inline]
fn extend_pack(pack: &mut Listpack, elements: &[Element<'_>]) {
    if pack.is_empty() {
        *pack = Listpack::from_elements(elements);
    } else {
        pack.extend_from_slice(elements);
    }
}

/// The sum of `len` sizes, judged by the first `samples` of them, or by all if that is 0.
fn estimate_total(sizes: impl Iterator<Item = usize>, len: usize, samples: usize) -> usize {
    let samples = if samples == 0 { len } else { samples.min(len) };
    let sampled: usize = sizes.take(samples).sum();
    (sampled as u128 * len as u128 / samples.max(1) as u128) as usize
}
