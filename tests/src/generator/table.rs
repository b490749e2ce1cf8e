//! A server's commands, as `COMMAND` lists them.

use std::collections::BTreeMap;

use crate::{Connection, Value};

/// The flags of each command but two, by names such as `get` and `xgroup|create`.
#[derive(Debug, Clone)]
pub struct CommandTable(BTreeMap<String, Vec<String>>);

impl CommandTable {
    pub fn of(connection: &mut Connection) -> Self {
        let mut table = Self(BTreeMap::new());
        table.add_rows(&connection.call("COMMAND"));
        // Random arguments would name hosts that are not the test's own.
        table.0.remove("migrate");
        // No command makes what this one drops.
        table.0.remove("module|droprecords");
        table
    }

    fn add_rows(&mut self, rows: &Value) {
        for row in rows.as_items().unwrap_or_else(|| panic!("COMMAND gave {rows}")) {
            let row = row.as_items().expect("a row");
            let name = String::from_utf8_lossy(row[0].as_bytes().expect("a name")).to_lowercase();
            let flags = row[2].as_items().expect("flags").iter().map(Value::to_string);
            self.0.insert(name, flags.collect());
            row.get(9).into_iter().for_each(|subcommands| self.add_rows(subcommands));
        }
    }

    /// Leaves only the commands that `other` has too.
    pub fn shared_with(self, other: &Self) -> Self {
        self.only(|name| other.contains(name))
    }

    pub fn only(mut self, is_kept: impl Fn(&str) -> bool) -> Self {
        self.0.retain(|name, _| is_kept(name));
        self
    }

    pub fn without_flag(mut self, flag: &str) -> Self {
        self.0.retain(|_, flags| flags.iter().all(|held| held != flag));
        self
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn has_flag(&self, name: &str, flag: &str) -> bool {
        self.0.get(name).is_some_and(|flags| flags.iter().any(|held| held == flag))
    }

    pub fn with_flag<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.keys().map(String::as_str).filter(|name| self.has_flag(name, flag))
    }
}
