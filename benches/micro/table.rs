//! The key table through the store, by the number of keys: within the cache, and far beyond it.

use amber_store::{Settings, Store, Ttl};
use divan::Bencher;

use crate::key;

const SIZES: [usize; 2] = [1_000, 1_000_000];
const BATCH_LEN: usize = 1_000;
const VALUE: &[u8] = &[b'v'; 32];

fn filled(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Store {
    let mut store = Store::new(1, Settings::default());
    let mut db = store.db(0, 0);
    keys.into_iter().for_each(|key| db.set_string(key.as_ref(), VALUE, Ttl::Clear));
    store
}

/// Times `action` on a store of `size` keys. Each batch is new, lest the cache learn it.
fn on_random_keys(bencher: Bencher, size: usize, action: impl Fn(&mut Store, &[u8])) {
    let mut store = filled((0..size).map(key));
    bencher
        .counter(BATCH_LEN)
        .with_inputs(|| Vec::from_iter((0..BATCH_LEN).map(|_| key(fastrand::usize(..size)))))
        .bench_local_refs(|keys| keys.iter().for_each(|key| action(&mut store, key.as_bytes())));
}

#[divan::bench(args = SIZES, sample_count = 5)]
fn grow(bencher: Bencher, size: usize) {
    let keys: Vec<_> = (0..size).map(key).collect();
    bencher.counter(size).bench_local(|| filled(&keys));
}

#[divan::bench(args = SIZES)]
fn hit(bencher: Bencher, size: usize) {
    on_random_keys(bencher, size, |store, key| assert!(store.db(0, 0).read(key).is_some()));
}

#[divan::bench(args = SIZES)]
fn miss(bencher: Bencher, size: usize) {
    on_random_keys(bencher, size, |store, key| assert!(store.db(0, 0).read(&key[1..]).is_none()));
}

#[divan::bench(args = SIZES)]
fn overwrite(bencher: Bencher, size: usize) {
    on_random_keys(bencher, size, |store, key| store.db(0, 0).set_string(key, VALUE, Ttl::Clear));
}

#[divan::bench(args = SIZES)]
fn remove_and_insert(bencher: Bencher, size: usize) {
    on_random_keys(bencher, size, |store, key| {
        let mut db = store.db(0, 0);
        assert!(db.remove(key));
        db.set_string(key, VALUE, Ttl::Clear);
    });
}
