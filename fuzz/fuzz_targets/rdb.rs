//! A dump. Reading it from memory and from a stream must agree, and the server must load it only
//! if it can be read.

#![no_main]

use amber_rdb::{Error, Reader, Record, Source};
use amber_store::Store;
use amber_store::snapshot::{LoadOptions, load};
use amberkv_fuzz::{has_long_bitmaps, within_memory};

/// The number of parts of all values.
fn read(reader: Result<Reader<impl Source>, Error>) -> Result<usize, Error> {
    let (mut reader, mut parts) = (reader?, 0);
    while let Some(record) = reader.next_record()? {
        if let Record::Key(_, value) = record {
            while value.next_part()?.is_some() {
                parts += 1;
            }
        }
    }
    Ok(parts)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if has_long_bitmaps(input) {
        return;
    }
    within_memory(input, || {
        let parts = read(Reader::new(input)).ok();
        assert_eq!(parts, read(Reader::from_stream(input)).ok());
        let mut store = Store::new(16, Default::default());
        let options =
            LoadOptions { now: 0, keep_expired: true, replace: false, takes_slot_imports: false };
        if load(input, &mut store, options, &|_| {}).is_ok() {
            assert!(parts.is_some(), "the server loads what the reader refuses");
            store.digest(0);
        }
    });
});
