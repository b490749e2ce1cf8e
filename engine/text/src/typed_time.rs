//! Times as people type them.

use std::str::FromStr;
use std::sync::LazyLock;

use jiff::civil::{self, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{Timestamp, ToSpan};

use crate::{Millis, Time};

/// As seconds this is the year 5138, and as milliseconds 1973.
const FIRST_MILLISECONDS: i64 = 100_000_000_000;
/// In 1990. A smaller number is meant as something else, as `14.02`, `20261231` or `202612311402` is.
const FIRST_UNIX_TIME: Time = Time(631_152_000_000);
/// The last is that of a server's log.
const DATES: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%d %b %Y"];
const TIMES_OF_DAY: [&str; 5] = ["%H:%M", "%H:%M:%S%.f", "%I%p", "%I:%M%p", "%I:%M:%S%p"];
const DAYS: [(&str, i64); 3] = [("yesterday", -1), ("today", 0), ("tomorrow", 1)];

const FORMS: &str = "give a local time (14:02, `yesterday 14:02`, `2025-06-01 14:02:30`, \
    2025-06-01), RFC 3339 (2025-06-01T12:00:00Z), Unix seconds or milliseconds, `now`, `10m ago` \
    or `in 2h`";

/// All times of one command line count from the same moment.
static NOW: LazyLock<Time> = LazyLock::new(Time::now);

/// The instant that a text on the command line stands for.
#[derive(Debug, PartialEq, Eq)]
pub struct TypedTime {
    pub time: Time,
    /// The instant in words, if it depends on the present or on the local zone.
    pub explanation: Option<String>,
}

impl FromStr for TypedTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text, *NOW, local_zone)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(|TypedTime { time, .. }| time)
    }
}

/// A machine that has no zone is in UTC. A `TZ` with a typing error is not.
fn local_zone() -> Result<TimeZone, String> {
    match (TimeZone::try_system(), std::env::var_os("TZ")) {
        (Ok(zone), _) => Ok(zone),
        (Err(_), None) => Ok(TimeZone::UTC),
        (Err(_), Some(name)) => Err(format!(
            "TZ={name:?} names no time zone that this machine knows. Mend it, or give the offset, \
             as in 2025-06-01T14:02+02:00"
        )),
    }
}

fn parse(
    text: &str,
    now: Time,
    local_zone: impl FnOnce() -> Result<TimeZone, String>,
) -> Result<TypedTime, String> {
    let text = text.trim().to_ascii_lowercase();
    if let Some(time) = absolute(&text).or((text == "now").then_some(now)) {
        return Ok(TypedTime { time, explanation: None });
    } else if let Some(time) = relative(&text, now) {
        return Ok(TypedTime { time, explanation: Some(time.to_string()) });
    }
    match split_offset(&text) {
        Some((text, offset)) => in_zone(text.trim_end(), now, &TimeZone::fixed(offset)),
        None => in_local_zone(&text, now, &local_zone()?),
    }
}

/// What comes before a final `UTC` or `+01:00`, and that offset.
fn split_offset(text: &str) -> Option<(&str, Offset)> {
    if let Some(rest) = text.strip_suffix("utc").or(text.strip_suffix('z')) {
        return Some((rest, Offset::UTC));
    }
    let (rest, word) = text.rsplit_once(' ')?;
    let offset = ["%z", "%:z"].iter().find_map(|form| BrokenDownTime::parse(form, word).ok())?;
    Some((rest, offset.offset()?))
}

/// It may end with the name that the zone had at that time, such as `CET`.
fn in_local_zone(text: &str, now: Time, zone: &TimeZone) -> Result<TypedTime, String> {
    let with_name = || {
        let (rest, name) = text.rsplit_once(' ')?;
        let typed = in_zone(rest.trim_end(), now, zone).ok()?;
        let local = Timestamp::from_millisecond(typed.time.0).ok()?.to_zoned_datetime(zone.clone());
        local.strftime("%Z").to_string().eq_ignore_ascii_case(name).then_some(typed)
    };
    in_zone(text, now, zone).or_else(|problem| with_name().ok_or(problem))
}

fn absolute(text: &str) -> Option<Time> {
    let Some(time) = unix_time(text) else { return text.parse().ok().map(time_of) };
    let is_compact_date = text.len() == 14 && DateTime::strptime("%Y%m%d%H%M%S", text).is_ok();
    (time == Time(0) || time >= FIRST_UNIX_TIME && !is_compact_date).then_some(time)
}

fn unix_time(text: &str) -> Option<Time> {
    if let Ok(number @ 0..) = text.parse::<i64>() {
        Some(Time(if number < FIRST_MILLISECONDS { number * 1000 } else { number }))
    } else {
        let seconds = text.parse::<f64>().ok()?;
        let is_plausible = (0.0..FIRST_MILLISECONDS as f64).contains(&seconds);
        is_plausible.then(|| Time((seconds * 1000.0).round() as i64))
    }
}

fn relative(text: &str, Time(now): Time) -> Option<Time> {
    match text.strip_suffix(" ago") {
        Some(span) => now.checked_sub(span.parse::<Millis>().ok()?.0).map(Time),
        None => now.checked_add(text.strip_prefix("in ")?.parse::<Millis>().ok()?.0).map(Time),
    }
}

/// A day, a time of day, or both.
fn in_zone(text: &str, now: Time, zone: &TimeZone) -> Result<TypedTime, String> {
    let today = zone.to_datetime(Timestamp::from_millisecond(now.0).or(Err(FORMS))?).date();
    let (day, rest) = split_day(text, today).unzip();
    let instant = match (day, rest.unwrap_or(text)) {
        // Where the clocks skip midnight, the day begins when they have done so.
        (Some(day), "") => zone.to_ambiguous_timestamp(day.into()).compatible().or(Err(FORMS))?,
        (_, clock) => {
            let shown = day.unwrap_or(today).to_datetime(time_of_day(clock).ok_or(FORMS)?);
            only_instant(shown, zone)?
        }
    };
    let (time, local) = (time_of(instant), instant.to_zoned_datetime(zone.clone()));
    let mut explanation = format!("{time} ({})", local.strftime("%F %T%.f %Z"));
    if day.is_none() && time > now {
        explanation += &format!(", which is still to come. The last one was `yesterday {text}`");
    }
    Ok(TypedTime { time, explanation: Some(explanation) })
}

/// The day that `text` starts with, and what follows it.
fn split_day(text: &str, today: civil::Date) -> Option<(civil::Date, &str)> {
    for (word, days) in DAYS {
        if let Some(rest) = text.strip_prefix(word) {
            return Some((today.checked_add(days.days()).ok()?, rest.trim_start()));
        }
    }
    let (date, len) =
        DATES.iter().find_map(|form| BrokenDownTime::parse_prefix(form, text).ok())?;
    // Nobody means the year 25.
    let date = date.to_date().ok().filter(|date| date.year() >= 1000)?;
    match &text[len..] {
        "" => Some((date, "")),
        rest => Some((date, rest.strip_prefix([' ', 't'])?.trim_start())),
    }
}

fn time_of_day(text: &str) -> Option<civil::Time> {
    let text = text.replace(" am", "am").replace(" pm", "pm").replace(',', ".");
    TIMES_OF_DAY.iter().find_map(|form| civil::Time::strptime(form, &text).ok())
}

/// When the clocks of `zone` showed that, unless they did twice or never.
fn only_instant(shown: DateTime, zone: &TimeZone) -> Result<Timestamp, String> {
    let (what, before, after) = match zone.to_ambiguous_timestamp(shown).offset() {
        AmbiguousOffset::Unambiguous { offset } => {
            return offset.to_timestamp(shown).or(Err(FORMS.into()));
        }
        AmbiguousOffset::Fold { before, after } => {
            ("is ambiguous: the clocks go back, and show it twice", before, after)
        }
        AmbiguousOffset::Gap { before, after } => {
            ("does not exist: the clocks go forward, and skip it", before, after)
        }
    };
    let with = |offset: Offset| match offset.to_timestamp(shown) {
        Ok(instant) => Ok(instant.display_with_offset(offset)),
        Err(_) => Err(FORMS),
    };
    Err(format!(
        "{} in {} {what}. Give {} for the time before the change, or {} for the time after it",
        shown.strftime("%F %T"),
        zone.iana_name().unwrap_or("the local zone"),
        with(before)?,
        with(after)?
    ))
}

fn time_of(instant: Timestamp) -> Time {
    Time(instant.as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 23:13:20 on 14 November 2023, in central Europe.
    const NOW: Time = Time(1_700_000_000_000);

    fn read(text: &str) -> Result<TypedTime, String> {
        parse(text, NOW, || Ok(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()))
    }

    #[test]
    fn times_are_read_in_every_form() {
        let cases = [
            ("2023-11-14T22:13:20.120Z", "2023-11-14T22:13:20.120Z"),
            ("2023-11-14 23:13:20+01:00", "2023-11-14T22:13:20Z"),
            ("2023-10-29T02:30+02:00", "2023-10-29T00:30:00Z"),
            ("1700000000", "2023-11-14T22:13:20Z"),
            ("1700000000.123", "2023-11-14T22:13:20.123Z"),
            ("1700000000123", "2023-11-14T22:13:20.123Z"),
            ("Now", "2023-11-14T22:13:20Z"),
            ("10m ago", "2023-11-14T22:03:20Z"),
            ("2 days ago", "2023-11-12T22:13:20Z"),
            ("in 1h 500ms", "2023-11-14T23:13:20.500Z"),
            (" 14:02 ", "2023-11-14T13:02:00Z"),
            ("9:02:30.25", "2023-11-14T08:02:30.250Z"),
            ("2:02 PM", "2023-11-14T13:02:00Z"),
            ("12am", "2023-11-13T23:00:00Z"),
            ("23:30", "2023-11-14T22:30:00Z"),
            ("14:02 UTC", "2023-11-14T14:02:00Z"),
            ("Yesterday 23:30", "2023-11-13T22:30:00Z"),
            ("tomorrow", "2023-11-14T23:00:00Z"),
            ("2023-07-01 14:02", "2023-07-01T12:02:00Z"),
            ("2023-11-14T23:13:20", "2023-11-14T22:13:20Z"),
            ("2023-07-01", "2023-06-30T22:00:00Z"),
            ("2023/07/01 14:02", "2023-07-01T12:02:00Z"),
            ("01 Jul 2023 14:02:30.123", "2023-07-01T12:02:30.123Z"),
            ("2023-07-01  14:02:30,123", "2023-07-01T12:02:30.123Z"),
            ("2023-07-01 14:02:30 -0400", "2023-07-01T18:02:30Z"),
            ("2023-07-01 14:02 +05:30", "2023-07-01T08:32:00Z"),
            ("2023-07-01 14:02:00 CEST", "2023-07-01T12:02:00Z"),
            ("0", "1970-01-01T00:00:00Z"),
        ];
        for (text, want) in cases {
            assert_eq!(read(text).map(|typed| typed.time.to_string()), Ok(want.into()), "{text}");
        }
        let malformed = ["", "10m", "-5", "nan", "24:00", "14:2x", "2023-02-30", "23-11-14"];
        let doubtful = ["1/2/2023", "2023-07-01 14:02 CET", "14:02 IST", "2023-11-1414:02"];
        let no_unix_times = ["14.02", "1402", "2023", "20231114", "202311141402", "20231114140230"];
        for text in [&malformed[..], &doubtful, &no_unix_times].concat() {
            assert_eq!(read(text), Err(FORMS.into()), "{text}");
        }
    }

    #[test]
    fn only_a_time_that_could_be_misread_is_explained() {
        let explained = |text| read(text).unwrap().explanation;
        assert_eq!(explained("1700000000"), None);
        assert_eq!(explained("14:02").unwrap(), "2023-11-14T13:02:00Z (2023-11-14 14:02:00 CET)");
        assert!(explained("23:30").unwrap().ends_with("The last one was `yesterday 23:30`"));
    }

    #[test]
    fn a_time_at_a_change_of_the_clocks_is_refused_with_both_readings() {
        for (day, problem) in [("2023-10-29", "is ambiguous"), ("2023-03-26", "does not exist")] {
            let message = read(&format!("{day} 02:30")).unwrap_err();
            for part in [problem, "T02:30:00+01:00", "T02:30:00+02:00"] {
                assert!(message.contains(part), "{message}");
            }
        }
    }
}
