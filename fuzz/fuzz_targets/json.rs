//! A path, a line feed, and a document as JSON text or as CBOR. The document must come back from
//! both forms, and whatever the commands do with the path must come back from the log.

#![no_main]

use amber_store::types::json::{ElementType, Json};
use amberkv_fuzz::{Session, within_memory};

const WORDS_AFTER_PATH: &[(&str, &[&str])] = &[
    ("JSON.GET", &["INDENT", " "]),
    ("JSON.RESP", &[]),
    ("JSON.ARRINDEX", &["1"]),
    ("JSON.NUMINCRBY", &["100"]),
    ("JSON.NUMMULTBY", &["1.5"]),
    ("JSON.TOGGLE", &[]),
    ("JSON.STRAPPEND", &["\"é\""]),
    ("JSON.ARRINSERT", &["0", "300"]),
    ("JSON.ARRAPPEND", &["[0.5]"]),
    ("JSON.ARRPOP", &["1"]),
    ("JSON.ARRTRIM", &["1", "-1"]),
    ("JSON.MERGE", &[r#"{"a":null,"b":{"c":1}}"#]),
    ("JSON.SET", &["[0.1]", "FPHA", "BF16"]),
    ("JSON.CLEAR", &[]),
    ("JSON.DEL", &[]),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let (Some(path), Some(document)) = (parts.next(), parts.next()) else { return };
    let mut read = Vec::new();
    within_memory(input, || {
        read.extend(Json::parse(document, Some(ElementType::F16)));
        read.extend(Json::from_saved_text(document));
        read.extend(Json::from_cbor(document));
    });
    for json in &read {
        let reloaded = Json::from_cbor(&json.to_cbor()).expect("what was saved loads");
        assert!(reloaded.to_cbor() == json.to_cbor());
        let reread = Json::from_saved_text(&json.root().to_exact_text()).expect("our text is JSON");
        assert!(reread.root() == json.root());
    }
    let Some(text) = read.last().map(|json| json.root().to_text()) else { return };

    let mut session = Session::default();
    for (command, rest) in WORDS_AFTER_PATH {
        let key = command.as_bytes();
        session.call(&[b"JSON.SET", key, b"$", &text]);
        let mut words = vec![command.as_bytes(), key, path];
        words.extend(rest.iter().map(|word| word.as_bytes()));
        session.call(&words);
    }
    session.check_recovery();
});
