//! The summary as text.

use std::fmt::{self, Display};

use amber_cli::Align::{Left, Right};
use amber_cli::Table;
use amber_text::{Count, Counted, Size};

use super::Summary;
use crate::Tally;
use crate::prefixes::walk;

/// The screen has room for fewer than the JSON lists.
const SHOWN_KEYS: usize = 5;
const SHOWN_DATABASES: usize = 16;

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.facts())?;
        if let Some(trailer) = self.seal.trailer() {
            writeln!(f, "{trailer}")?;
        }
        write!(f, "{}", self.fit)?;
        if self.keys == 0 {
            return Ok(());
        }
        let mut shares = Shares::new(self.bytes);
        self.by_database(&mut shares);
        shares.heading("by type");
        self.types.iter().for_each(|row| shares.row(row.tally, true, &row.kind));
        shares.heading("largest prefixes");
        walk(&self.largest_prefixes, self.other_prefixes.as_ref(), &mut |row| {
            shares.row(row.figures, row.exact, &format!("{}{:.50}", row.indent(), row.name));
        });
        self.by_expiry(&mut shares);
        write!(f, "{}\n{}", shares.table, self.key_table())
    }
}

impl Summary {
    fn facts(&self) -> Table<2> {
        let mut facts = Table::new([("", Left), ("", Left)]);
        let origin = &self.origin;
        facts.row([&"File", &format!("{}, {}", self.file, Size(self.bytes))]);
        let writer = origin.writer_name().unwrap_or("not recorded".into());
        facts.row([&"Writer", &format!("{writer}, format {}", self.format)]);
        if let Some(time) = origin.saved_at {
            let memory = origin.used_memory.map(|used| format!(", with {} in memory", Size(used)));
            facts.row([&"Saved", &format!("{time}{}", memory.unwrap_or_default())]);
        }
        facts.row([&"Checksum", &self.seal]);
        let mut holds = vec![Counted(self.keys, "key").to_string()];
        if self.expiry.expired_by_now > 0 {
            holds[0] += &format!(" ({} expired by now)", Count(self.expiry.expired_by_now));
        }
        if self.fields_with_ttl > 0 {
            holds.push(format!("{} with a TTL", Counted(self.fields_with_ttl, "hash field")));
        }
        if self.members_with_ttl > 0 {
            holds.push(format!("{} with a TTL", Counted(self.members_with_ttl, "member")));
        }
        if self.never_evicted_keys > 0 {
            holds.push(Counted(self.never_evicted_keys, "never-evict mark").to_string());
        }
        if self.functions > 0 {
            let noun = if self.functions == 1 { "library" } else { "libraries" };
            holds.push(format!("{} function {noun}", Count(self.functions)));
        }
        holds.extend(self.module_data.iter().map(|module| format!("data of the module {module}")));
        facts.row([&"Holds", &holds.join(", ")]);
        facts
    }

    fn by_database(&self, shares: &mut Shares) {
        shares.heading("by database");
        let (shown, rest) = self.databases.split_at(self.databases.len().min(SHOWN_DATABASES));
        for row in shown {
            shares.row(row.tally, true, &format!("db {}", row.database));
        }
        if !rest.is_empty() {
            let keys = rest.iter().map(|row| row.tally.keys).sum();
            let bytes = rest.iter().map(|row| row.tally.bytes).sum();
            shares.row(Tally { keys, bytes }, true, &format!("{} more", rest.len()));
        }
    }

    fn by_expiry(&self, shares: &mut Shares) {
        let from = if self.origin.saved_at.is_some() { "the save" } else { "now" };
        shares.heading(&format!("by expiry, from {from}"));
        for range in self.expiry.ranges.iter().filter(|range| range.tally.keys > 0) {
            shares.row(range.tally, true, &range.expires);
        }
    }

    fn key_table(&self) -> Table<5> {
        let mut table = Table::new([
            ("items", Right),
            ("in file", Right),
            ("type", Left),
            ("db", Right),
            ("largest keys", Left),
        ]);
        for key in self.largest_keys.iter().take(SHOWN_KEYS) {
            let items = key.items.map_or("-".into(), |items| Count(items).to_string());
            let name = format!("\"{:.50}\"", key.key);
            table.row([&items, &Size(key.bytes), &key.kind, &key.database, &name]);
        }
        table
    }
}

/// Several breakdowns of the file, in one table so that their columns line up.
struct Shares {
    table: Table<4>,
    file_bytes: u64,
}

impl Shares {
    fn new(file_bytes: u64) -> Self {
        Self { table: Table::new([("", Right), ("", Right), ("", Right), ("", Left)]), file_bytes }
    }

    fn heading(&mut self, title: &str) {
        self.table.row([&""; 4]);
        self.table.row([&"keys", &"in file", &"share", &title]);
    }

    fn row(&mut self, tally: Tally, exact: bool, name: &dyn Display) {
        let at_least = if exact { "" } else { "≥" };
        let percent = 100.0 * tally.bytes as f64 / self.file_bytes as f64;
        self.table.row([
            &format!("{at_least}{}", Count(tally.keys)),
            &format!("{at_least}{}", Size(tally.bytes)),
            &format!("{percent:.1}%"),
            name,
        ]);
    }
}
