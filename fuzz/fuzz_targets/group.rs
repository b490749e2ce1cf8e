//! What the members of a group accept from each other, and from their own files.

#![no_main]

use amberkv_fuzz::{group, within_memory};

libfuzzer_sys::fuzz_target!(|input: &[u8]| within_memory(input, || group::feed(input)));
