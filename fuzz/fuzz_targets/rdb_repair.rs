//! A damaged dump. Whatever a repair makes of it must pass `check`, and load unless the server
//! cannot hold what it has.

#![no_main]

use std::path::Path;

use amber_cli::Terminal;
use amber_convert::{Dump, Verdict, check};
use amber_rdb::salvage::{Salvage, Suspects};
use amber_rdb::support::Unloadable;
use amber_store::Store;
use amber_store::snapshot::{LoadOptions, inspect, load};
use amberkv_fuzz::{has_long_bitmaps, within_memory};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let suspects = if input.len().is_multiple_of(2) { Suspects::LeaveOut } else { Suspects::Keep };
    within_memory(input, || {
        let Ok(mut salvage) = Salvage::new(input, suspects) else { return };
        salvage.try_records(|record| inspect(record).is_ok());
        let mut repaired = Vec::new();
        salvage.write(&mut repaired, &[]).expect("memory takes any write");
        if has_long_bitmaps(&repaired) {
            return;
        }
        let options =
            LoadOptions { now: 0, keep_expired: true, replace: false, takes_slot_imports: false };
        match load(&repaired, &mut Store::new(16, Default::default()), options, &|_| {}) {
            Ok(_) => {}
            Err(Unloadable::Unsupported(_)) => return,
            Err(error) => panic!("the result does not load: {error}"),
        }
        let report = check(&Dump::from_mapping(Path::new("out"), repaired.into(), &Terminal));
        let report = report.expect("a small dump needs no scratch file");
        assert_eq!(report.verdict(), Verdict::Sound, "{report}");
    });
});
