//! What the tests of the types share.

use amber_rdb::payload::{Payload, dump_value};
use amber_rdb::{Element, WriteOptions};

use crate::Limits;
use crate::digest::Digest;
use crate::value::ValueType;

/// The value after a save, and a load under `limits`.
pub(super) fn reloaded<T: ValueType + Default>(value: &T, limits: &Limits) -> T {
    let payload = dump_value(WriteOptions::default(), |writer| value.save(writer)).unwrap();
    let raw = Payload::verify(&payload).unwrap().value().unwrap();
    T::load(&mut raw.read().unwrap(), limits).unwrap().unwrap_or_default()
}

pub(super) fn digest_of(value: &impl ValueType) -> u128 {
    let mut digest = Digest::default();
    value.digest(&mut digest, 0);
    digest.finish()
}

pub(super) fn texts<'a>(elements: impl Iterator<Item = Element<'a>>) -> Vec<Vec<u8>> {
    elements.map(|element| element.text().to_vec()).collect()
}

/// A command's worth of words, with repeats, integers and now and then a long one.
pub(super) fn random_words(rng: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let count = rng.usize(1..12);
    let word = |_| match rng.u8(..40) {
        0 => vec![b'x'; rng.usize(..3000)],
        1..12 => rng.i8(-9..9).to_string().into(),
        _ => format!("0{}", rng.u8(..60)).into(),
    };
    (0..count).map(word).collect()
}
