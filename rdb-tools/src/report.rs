//! `rdb-tools report`: one HTML file, made of the files in `page/` and the dump's figures.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use amber_cli::{Answer, Failure, Output, warn};
use amber_convert::{Dump, Filter, Origin};
use amber_rdb::{Key, Kind};
use amber_text::{Escaped, Time};
use serde::Serialize;

use crate::expiry::{DAY, HOUR, MINUTE, Spread};
use crate::heat::{Heat, HeatCensus};
use crate::memory::{Footprint, Server, ServerChoice};
use crate::prefixes::{LastingPrefix, Others, Prefix, Tree, Usage, lasting_prefixes};
use crate::top::Top;
use crate::{Input, Tally, as_text};

const PAGE: &str = include_str!("../page/report.html");
const STYLE: &str = include_str!("../page/report.css");
const SCRIPT: &str = concat!(
    include_str!("../page/format.js"),
    include_str!("../page/names.js"),
    include_str!("../page/squarify.js"),
    include_str!("../page/treemap.js"),
    include_str!("../page/report.js"),
);

const LISTED_KEYS: usize = 50;
const LISTED_PER_PREFIX: usize = 200;
/// The bytes that a page has for long names. One name alone can have 512 MiB.
const ROOM_FOR_NAMES: usize = 16 << 20;
/// A name of up to this many bytes needs none of that room.
const SHORT_NAME: usize = 1024;
/// A prefix is listed if it has one part in this many of the memory.
const LISTED_FRACTION: u64 = 20_000;
const TIMELINE: &[(&str, i64)] = &[
    ("past", -1),
    ("1 min", MINUTE),
    ("10 min", 10 * MINUTE),
    ("1 h", HOUR),
    ("3 h", 3 * HOUR),
    ("12 h", 12 * HOUR),
    ("1 d", DAY),
    ("3 d", 3 * DAY),
    ("7 d", 7 * DAY),
    ("30 d", 30 * DAY),
    ("90 d", 90 * DAY),
    ("1 y", 365 * DAY),
    ("later", i64::MAX),
];

/// Write one HTML page on a dump: a treemap of prefixes, large and hot keys, and expiries
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    input: Input,
    /// The page to write
    #[arg(short, long, value_name = "OUT", required_unless_present = "json")]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    server: ServerChoice,
    /// Print the page's figures as JSON instead
    #[arg(long, conflicts_with = "output")]
    json: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let dump = self.input.open()?;
        let Some(path) = &self.output else {
            let json = serde_json::to_string_pretty(&self.gather(&dump)?)?;
            writeln!(std::io::stdout(), "{json}").map_err(Failure::output)?;
            return Ok(Answer::Yes);
        };
        let mut output = Output::create(path, self.force, &[dump.path()])?;
        output.write_all(page(self.gather(&dump)?)?.as_bytes())?;
        output.commit()?;
        warn(format_args!("Wrote {}", path.display()));
        Ok(Answer::Yes)
    }

    fn gather(&self, dump: &Dump) -> Result<Report, Failure> {
        let origin = Origin::of(dump).map_err(|error| dump.failure(&error))?;
        let mut estimator = self.server.estimator(dump)?;
        let mut expiry = Spread::new(TIMELINE, origin.saved_at, Time::now());
        let mut prefixes = Tree::default();
        let mut types = BTreeMap::<Kind, Tally>::new();
        let mut databases = BTreeMap::<u32, Tally>::new();
        let mut uses = HeatCensus::default();
        let [mut largest, mut lasting, mut hot] = [LISTED_KEYS; 3].map(Top::new);
        estimator.survey(dump, &self.filter, |key, footprint| {
            let (header, bytes) = (key.header, footprint.bytes);
            prefixes.add(header.name, Usage::of(key, bytes));
            types.entry(key.kind.in_newest_encoding()).or_default().add(bytes);
            databases.entry(key.db).or_default().add(bytes);
            expiry.add(header.expires_at, bytes);
            let row = || KeyRow::new(key, footprint);
            largest.offer(bytes, row);
            if header.expires_at.is_none() {
                lasting.offer(bytes, row);
            }
            let heat = Heat::of(&header);
            uses.add(heat);
            if let Some(rank) = heat.rank() {
                hot.offer(rank, row);
            }
            Ok(())
        })?;
        let mut prefixes = prefixes.finish();
        let prefixes_without_ttl = lasting_prefixes(&prefixes);
        prefixes.prune(usize::MAX, LISTED_PER_PREFIX, prefixes.figures.all.bytes / LISTED_FRACTION);
        let hot_keys = hot.finish();
        let hottest = Vec::from_iter(hot_keys.iter().map(|row| row.heat));
        Ok(Report {
            file: title(dump.path()),
            file_bytes: dump.size(),
            writer: origin.writer_name(),
            saved_at: origin.saved_at,
            server: estimator.server,
            is_filtered: self.filter.is_active(),
            prefixes,
            prefixes_without_ttl,
            types: shares(types, |kind| kind.to_string()),
            databases: shares(databases, |db| format!("db {db}")),
            largest_keys: largest.finish(),
            largest_without_ttl: lasting.finish(),
            hot_keys,
            keys_standing_out: uses.standing_out(&hottest),
            typical_use: uses.median(),
            expiry,
        })
    }
}

/// A server's whole URL, or a file's name without its folder.
fn title(source: &Path) -> String {
    let text = source.display().to_string();
    match text.split_once("://") {
        Some((scheme, _)) if scheme != "s3" => text,
        _ => source.file_name().unwrap_or_default().display().to_string(),
    }
}

fn page(mut report: Report) -> Result<String, Failure> {
    report.fit_names_in(ROOM_FOR_NAMES);
    // Only a `<` can end the script element that holds the data.
    let data = serde_json::to_string(&report)?.replace('<', "\\u003c");
    // The data goes in last, so that no key is taken for a marker.
    let page = PAGE.replacen("/*STYLE*/", STYLE, 1).replacen("/*SCRIPT*/", SCRIPT, 1);
    Ok(page.replacen("/*DATA*/", &data, 1))
}

/// `page/types.d.ts` describes it to the scripts.
#[derive(Serialize)]
struct Report {
    file: String,
    file_bytes: u64,
    writer: Option<String>,
    saved_at: Option<Time>,
    #[serde(serialize_with = "as_text")]
    server: Server,
    is_filtered: bool,
    prefixes: Prefix<Usage>,
    prefixes_without_ttl: Vec<LastingPrefix>,
    types: Vec<Share>,
    databases: Vec<Share>,
    largest_keys: Vec<KeyRow>,
    largest_without_ttl: Vec<KeyRow>,
    hot_keys: Vec<KeyRow>,
    /// How many of `hot_keys`, from the first on, are used far more than the median key.
    keys_standing_out: usize,
    typical_use: Heat,
    expiry: Spread,
}

impl Report {
    /// Cuts the longest names, if the long ones have more than `room` bytes in all.
    fn fit_names_in(&mut self, mut room: usize) {
        let lists = [&mut self.largest_keys, &mut self.largest_without_ttl, &mut self.hot_keys];
        let mut long = Vec::from_iter(lists.into_iter().flatten());
        long.retain(|row| row.key.0.len() > SHORT_NAME);
        long.sort_by_key(|row| row.key.0.len());
        for row in long {
            let length = row.key.0.len();
            if length <= room {
                room -= length;
            } else {
                row.key.0.truncate(SHORT_NAME);
                row.cut_from_bytes = Some(length);
            }
        }
    }
}

#[derive(Serialize)]
struct Share {
    name: String,
    #[serde(flatten)]
    tally: Tally,
}

fn shares<K>(tallies: BTreeMap<K, Tally>, name: impl Fn(K) -> String) -> Vec<Share> {
    let share = |(key, tally)| Share { name: name(key), tally };
    let mut shares = Vec::from_iter(tallies.into_iter().map(share));
    shares.sort_by_key(|share| Reverse(share.tally.bytes));
    if shares.len() > LISTED_PER_PREFIX {
        let others = shares.split_off(LISTED_PER_PREFIX);
        let others = Others::of(others.iter().map(|share| share.tally));
        shares.push(Share { name: others.to_string(), tally: others.figures });
    }
    shares
}

#[derive(Serialize)]
struct KeyRow {
    key: Escaped<Vec<u8>>,
    /// The length of the whole name, if `key` is only its beginning.
    #[serde(skip_serializing_if = "Option::is_none")]
    cut_from_bytes: Option<usize>,
    database: u32,
    #[serde(rename = "type", serialize_with = "as_text")]
    kind: Kind,
    bytes: u64,
    elements: u64,
    #[serde(flatten)]
    heat: Heat,
}

impl KeyRow {
    fn new(key: &Key<'_>, footprint: Footprint) -> Self {
        Self {
            key: Escaped(key.header.name.to_vec()),
            cut_from_bytes: None,
            database: key.db,
            kind: key.kind,
            bytes: footprint.bytes,
            elements: footprint.elements,
            heat: Heat::of(&key.header),
        }
    }
}
