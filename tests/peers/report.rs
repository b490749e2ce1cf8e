//! The page of `rdb-tools report`, in a headless Chromium.

use std::path::Path;

use amberkv_tests::{Launch, Peer, Server, Value, tool};
use serde_json::json;

use crate::browser::Browser;

const VISIT: &str = include_str!("../../rdb-tools/page/visit.js");
const HOSTILE: &str = "</script><!--<img/src=x/onerror=alert()>/*SCRIPT*/";
const DESKTOP: u32 = 1280;
const PHONE: u32 = 390;

/// Opens the report on the data that `commands` make. The server's folder holds the page.
fn visit(policy: &str, commands: &[String]) -> (Browser, Server) {
    let server = Launch::new().peer(Peer::Redis74).args(&["--maxmemory-policy", policy]).start();
    let mut connection = server.connect();
    // Counters must not depend on how long the test takes.
    connection.expect("CONFIG SET lfu-decay-time 0", "OK");
    for line in commands.iter().map(String::as_str).chain(["SAVE"]) {
        let reply = connection.call(line);
        assert!(!matches!(reply, Value::Error(_)), "{line:.80}: {reply}");
    }
    let page = server.dir().join("report.html");
    let made = tool("rdb-tools", [Path::new("report"), server.dir(), Path::new("-o"), &page]);
    assert_eq!(made.code, 0, "{}", made.stderr);
    let mut browser = Browser::start(VISIT);
    browser.open(&format!("file://{}", page.display()));
    browser.resize(DESKTOP);
    (browser, server)
}

/// A name that does not look like an id.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect()
}

fn shop() -> Vec<String> {
    let mut commands = vec![format!("SETRANGE {HOSTILE}:a 100000 x"), format!("SET {HOSTILE}:b x")];
    for n in 0..300 {
        commands.push(format!("HSET user:{n}:profile name ann"));
        commands.push(format!("SADD user:{n}:tags:{} 1", ["new", "old"][n % 2]));
        commands.push(format!("SET session:{n} x EX 3000"));
    }
    commands.push("GET session:7".into());
    commands
}

#[test]
fn the_page_shows_the_dump_and_keeps_keys_as_text() {
    let (mut page, _server) = visit("allkeys-lfu", &shop());
    let hostile = format!("{HOSTILE}:a");
    assert_eq!(page.see("texts('#largest .name')[0]"), hostile);
    assert_eq!(page.see("texts('#lasting-keys .name')[0]"), hostile);
    assert_eq!(page.see("texts('#lasting-prefixes td')[0]"), hostile);
    assert_eq!(page.see("texts('#hot .name')"), json!(["session:7"]));
    assert_eq!(
        page.see("texts('#types td:first-child')"),
        json!(["string", "hash", "set", "db 0"])
    );
    let figures = page.see("texts('#figures dd')");
    assert_eq!([&figures[1], &figures[3]], ["902", "602 66.7%"]);
    let memory =
        page.see("rowsOf('level').find((row) => row.startsWith('session:')).split('|')[2]");
    let timeline = format!("10 min – 1 h|300|{}", memory.as_str().unwrap());
    assert_eq!(page.see("rowsOf('timeline')"), json!([timeline]));
    assert!(page.see("tileShares()")[format!("{HOSTILE}:")].as_u64() > Some(50));
    assert_eq!(
        page.see("texts('#legend li')"),
        json!([format!("{HOSTILE}:"), "user:*:", "session:*"])
    );

    page.click("#treemap button");
    page.reload();
    assert_eq!(page.see("place()[0]"), format!("{HOSTILE}:"));
    page.see(&format!("location.hash = 'prefix={HOSTILE}%zz&area={HOSTILE}&colour=a b'"));
    page.wait_for("place()[0]", json!("all keys"));
    assert_eq!(page.see("matches('select').map((one) => one.value)"), json!(["bytes", "prefix"]));
    assert_eq!(page.see("matches('img, [onerror]').length"), 0);
}

#[test]
fn history_follows_the_zoom_and_the_focus_stays_in_the_map() {
    let (mut page, _server) = visit("noeviction", &shop());
    for key in ["Tab", "ArrowDown", "Tab", "ArrowDown", "Tab"] {
        page.press(key);
    }
    assert_eq!(page.see("tileShares()")["user:*:"], 67, "the area is by keys");
    assert_eq!(page.see("texts('#legend li')"), json!(["Share with no TTL: 0%100%"]));
    let top = json!(["all keys", "treemap", "user:*:"]);
    let middle = json!(["user:*:", "treemap", "user:*:tags:"]);
    let bottom = json!(["user:*:tags:", "treemap", ""]);
    assert_eq!(page.see("place()"), top);
    for (key, want) in [("Enter", &middle), ("Enter", &bottom), ("Escape", &middle)] {
        page.press(key);
        assert_eq!(&page.see("place()"), want, "after {key}");
    }
    for (step, want) in [(-1, &bottom), (-1, &middle), (-1, &top), (1, &middle)] {
        page.see(&format!("history.go({step})"));
        page.wait_for("place()", want.clone());
    }
    page.resize(PHONE);
    assert_eq!(page.see("place()"), middle);

    page.reload();
    assert_eq!(page.see("tileShares()"), json!({"user:*:profile": 50, "user:*:tags:": 50}));
    assert_eq!(page.see("matches('select').map((one) => one.value)"), json!(["keys", "ttl"]));
    page.click("#level button");
    assert_eq!(page.see("place()"), bottom);
    page.click("#trail button");
    assert_eq!(page.see("place()"), top);
}

#[test]
fn every_name_can_be_read_and_copied_whole() {
    let long = format!("cache:{}:end", "größe 🔑 ".repeat(700));
    let medium = format!("{0}:{0}", "w".repeat(55));
    let commands = [
        format!("SETRANGE '{long}' 90000 x"),
        format!("SETRANGE {medium} 50000 x"),
        "SET '' x EX 5000".into(),
    ];
    let (mut page, _server) = visit("noeviction", &commands);
    for width in [PHONE, DESKTOP] {
        page.resize(width);
        assert_eq!(page.see("texts('#largest .name')[1]"), medium);
        assert_eq!(page.see("tooWide()"), json!([]), "at {width} px");
        page.click("#largest .more");
        assert_eq!(page.see("texts('#largest .name')[0]"), long);
        assert_eq!(page.see("tooWide()"), json!([]), "at {width} px");
        assert_eq!(page.see("matches('#largest tbody tr')[0].offsetHeight < 300"), true);
        page.click("#largest .more");
        for (row, name) in [(1, &long), (2, &medium)] {
            page.click(&format!("#largest tr:nth-child({row}) .copy"));
            page.wait_for("navigator.clipboard.readText()", json!(name));
        }
    }
    // As on a page that is served over plain HTTP.
    page.see("delete Navigator.prototype.clipboard");
    page.click("#largest .copy");
    page.wait_for("getSelection().toString()", json!(long));
}

#[test]
fn many_small_names_are_accounted_for_and_none_is_hot() {
    let mut commands = Vec::from_iter((0..900).map(|n| format!("SET page:{} x", word(n))));
    commands.extend((0..100).map(|n| format!("GET page:{}", word(n))));
    commands.extend(["SET flag 1".into(), "SET visit x EX 5000".into()]);
    let (mut page, _server) = visit("allkeys-lfu", &commands);
    let rows = page.see("rowsOf('lasting-prefixes').map((row) => row.split('|').toSpliced(3, 1))");
    assert_eq!(rows, json!([["page:", "900", "100%", "99.9%"], ["flag", "1", "100%", "<0.1%"]]));
    let amount = page.see("matches('#figures dd')[4].firstChild.data");
    let amount = amount.as_str().unwrap();
    let note = format!("{amount} in 901 keys will never expire. The rows add up to that.");
    assert!(amount.ends_with(" KiB"), "{amount}");
    assert_eq!(page.see("texts('#lasting-note')[0]"), note);
    let note = "No key stands out. The highest LFU counter is 6, and the median is 5.";
    assert_eq!(page.see("texts('#hot-note, #hot tr')"), json!([note]));

    page.resize(PHONE);
    page.click("#treemap button");
    let memory = page.see("texts('#treemap > .rest small')[0]");
    let memory = memory.as_str().unwrap();
    assert_eq!(page.see("rowsOf('level').at(-1)"), format!("700 more|700|{memory}|100%"));
    let legend = page.see("texts('#legend li').at(-1)");
    assert!(legend.as_str().unwrap().starts_with(&format!("700 smaller prefixes: {memory}, 7")));
    assert_eq!(page.see("tooWide()"), json!([]));
}

#[test]
fn the_page_of_an_empty_dump_says_so() {
    let (mut page, _server) = visit("noeviction", &[]);
    assert_eq!(page.see("tileShares()"), json!({}));
    let notes = page.see("texts('section .note').join()");
    for want in ["No keys.", "No key has a TTL.", "only under an LFU or LRU"] {
        assert!(notes.as_str().unwrap().contains(want), "{notes}");
    }
}
