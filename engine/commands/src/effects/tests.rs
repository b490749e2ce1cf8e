use bstr::ByteSlice;

use super::*;
use crate::writer_line::EXPIRY;

fn logging(records_writers: bool) -> Effects {
    let mut effects = Effects::default();
    effects.set_records_writers(records_writers);
    effects.restart(true);
    effects
}

fn client(port: u16) -> WriterLine {
    WriterLine::of_client(&format!("h:{port}"), b"default", b"")
}

fn request(effects: &mut Effects, writer: &WriterLine, word: &str) {
    effects.push(writer, 0, &[word]);
    effects.end_unit(|_| {});
}

/// Without the protocol's lengths.
fn shown(bytes: &[u8]) -> String {
    let words = bytes.lines().filter(|line| !matches!(line[0], b'*' | b'$'));
    words.map(|word| word.to_str_lossy()).collect::<Vec<_>>().join("|")
}

fn take(effects: &mut Effects) -> String {
    let mut taken = Vec::new();
    effects.take(&mut taken);
    shown(&taken)
}

#[test]
fn each_take_names_its_writers_by_itself() {
    let mut effects = logging(true);
    let [one, two] = [1, 2].map(client);
    request(&mut effects, &one, "A");
    request(&mut effects, &one, "B");
    request(&mut effects, &two, "C");
    assert_eq!(take(&mut effects), "SELECT|0|#W h:1|A|B|#W :2|C");
    request(&mut effects, &two, "D");
    assert_eq!(take(&mut effects), "#W h:2|D");
}

#[test]
fn turning_it_off_ends_the_reach_of_the_last_line_once() {
    let mut effects = logging(true);
    let writer = client(1);
    request(&mut effects, &writer, "A");
    take(&mut effects);
    effects.set_records_writers(false);
    effects.push(&writer, 0, &["dropped"]);
    effects.abandon_unit();
    request(&mut effects, &writer, "B");
    assert_eq!(take(&mut effects), "#W -|B");
    request(&mut effects, &writer, "C");
    assert_eq!(take(&mut effects), "C");
}

#[test]
fn a_suspended_request_shows_no_byte_of_its_effects() {
    for records_writers in [false, true] {
        let mut effects = logging(records_writers);
        request(&mut effects, &client(1), "A");
        let end = effects.end();
        effects.push(&client(2), 1, &["B"]);
        let unit = effects.suspend_unit();
        assert_eq!(effects.take(&mut Vec::new()), Taken { first_db: 0, last_db: 0, end });
        effects.resume_unit(unit);
        effects.end_unit(|_| {});
        let want = if records_writers { "SELECT|1|#W h:2|B" } else { "SELECT|1|B" };
        assert_eq!(take(&mut effects), want);
    }
}

#[test]
fn lines_inside_a_request_outlast_its_suspension_and_stay_out_of_the_feed() {
    let large = "x".repeat(2 * KEPT_CAPACITY);
    for (earlier, own) in [("A", "B"), (&*large, "B"), ("A", &*large)] {
        let mut effects = logging(true);
        effects.set_feeding(true);
        let writer = client(1);
        request(&mut effects, &writer, earlier);
        effects.push(&writer, 0, &[own]);
        effects.push(&EXPIRY, 0, &["DEL"]);
        for want in [format!("SELECT|0|#W h:1|{earlier}"), String::new()] {
            let unit = effects.suspend_unit();
            assert_eq!(take(&mut effects), want);
            effects.resume_unit(unit);
        }
        effects.push(&writer, 0, &["C"]);
        let mut fed = String::new();
        effects.end_unit(|left| {
            if let ForFeed::Effects { commands, .. } = left {
                fed = shown(commands);
            }
        });
        assert_eq!(fed, format!("MULTI|{own}|DEL|C|EXEC"));
        assert_eq!(take(&mut effects), format!("#W h:1|MULTI|{own}|#W expiry|DEL|#W h:1|C|EXEC"));
    }
}
