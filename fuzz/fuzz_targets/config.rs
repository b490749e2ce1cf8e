//! A config file. What is accepted must also be shown, as for `CONFIG GET`.

#![no_main]

#[path = "../../engine/server/src/config/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the server uses the rest")]
mod config;

use std::sync::LazyLock;

use amberkv_fuzz::within_memory;
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> =
    LazyLock::new(|| NamedTempFile::new().expect("a scratch file"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    std::fs::write(FILE.path(), input).expect("the scratch file is written");
    // An `include` finds nothing, so no input reads another file.
    let load = || config::Config::load(vec![FILE.path().into()], |_, _| Ok(Vec::new()));
    within_memory(input, || match load() {
        Ok(config) => assert!(!config.values().is_empty()),
        Err(error) => assert!(error.to_string().contains(&*FILE.path().to_string_lossy())),
    });
});
