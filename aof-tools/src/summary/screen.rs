//! The summary as text.

use std::fmt;

use amber_cli::Align::{Left, Right};
use amber_cli::Table;
use amber_text::{Count, Counted, Size};

use super::Summary;
use super::tally::Volume;
use crate::line::OrDash;

/// The rows that each table has on the screen. JSON has more.
const FILE_ROWS: usize = 6;
const COMMAND_ROWS: usize = 8;
const KEY_ROWS: usize = 5;
const WRITER_ROWS: usize = 5;

impl Summary {
    fn overview(&self) -> Table<2> {
        let writers = match self.writers.as_slice() {
            [] => "unknown".to_owned(),
            [first, _, _, _, .., last] => format!("{first}, …, last {last}"),
            writers => writers.join(", then "),
        };
        let mut table = Table::new([("", Left), ("", Left)]);
        table.row([&"Written by", &writers]);
        table.row([&"Time range", &self.reachable]);
        for (index, step) in self.clock_steps.iter().enumerate() {
            table.row([&if index == 0 { "Clock" } else { "" }, step]);
        }
        if self.archive.generations > 0 {
            let count = Counted(self.archive.generations, "earlier generation");
            table.row([&"Archive", &format!("{count}, {}", Size(self.archive.bytes))]);
        }
        self.archive.faults.iter().for_each(|fault| table.row([&"", fault]));
        if let Some(chart) = &self.writes_over_time {
            table.row([&"Writes", &chart.bars()]);
            table.row([&"", &chart.legend()]);
        }
        table
    }

    fn file_table(&self) -> Table<5> {
        let mut table = Table::new([
            ("kind", Left),
            ("content", Left),
            ("size", Right),
            ("commands", Right),
            ("file", Left),
        ]);
        // The first file and the newest ones.
        let hidden = match self.files.len().saturating_sub(FILE_ROWS) {
            0 => 0..0,
            excess => 1..excess + 2,
        };
        for (index, file) in self.files.iter().enumerate() {
            if !hidden.contains(&index) {
                let (size, commands) = (Size(file.bytes), Count(file.commands));
                table.row([&file.kind, &file.content, &size, &commands, &file.name]);
            } else if index == hidden.start {
                let files = &self.files[hidden.clone()];
                let size = Size(files.iter().map(|file| file.bytes).sum());
                let commands = Count(files.iter().map(|file| file.commands).sum());
                table.row([&"", &"", &size, &commands, &format!("({} more)", files.len())]);
            }
        }
        if self.unread_files > 0 {
            let unread = Counted(self.unread_files as u64, "file");
            table.row([&"", &"", &"", &"", &format!("({unread} not read)")]);
        }
        table
    }

    fn command_table(&self) -> Table<3> {
        let mut table = Table::new([("count", Right), ("size", Right), ("command", Left)]);
        let mut row = |volume: Volume, name: &str| {
            table.row([&Count(volume.count), &Size(volume.bytes), &name]);
        };
        let (top, rest) = self.by_command.split_at(self.by_command.len().min(COMMAND_ROWS));
        top.iter().for_each(|command| row(command.volume, &command.name));
        if !rest.is_empty() {
            let mut total = Volume::default();
            rest.iter().for_each(|command| total.add(command.volume));
            row(total, &format!("({} more)", rest.len()));
        }
        table
    }

    fn key_table(&self) -> Table<3> {
        let title = if self.key_counts_are_exact { "writes" } else { "writes, at least" };
        let mut table = Table::new([(title, Right), ("db", Right), ("key", Left)]);
        for hot in self.most_written_keys.iter().take(KEY_ROWS) {
            table.row([&Count(hot.writes), &hot.db, &format!("{:.60}", hot.key)]);
        }
        table
    }

    fn writer_table(&self) -> Table<2> {
        let title = if self.writer_counts_are_exact { "writes" } else { "writes, at least" };
        let mut table = Table::new([(title, Right), ("writer", Left)]);
        for busy in self.busiest_writers.iter().take(WRITER_ROWS) {
            table.row([&Count(busy.writes), &busy.writer]);
        }
        table
    }

    fn flush_table(&self) -> Table<5> {
        let mut table = Table::new([
            ("flush", Left),
            ("db", Right),
            ("time", Left),
            ("id", Left),
            ("writer", Left),
        ]);
        for flush in &self.flushes {
            let db = OrDash((flush.command == "FLUSHDB").then_some(flush.db));
            table.row([
                &flush.command,
                &db,
                &OrDash(flush.time),
                &flush.id,
                &OrDash(flush.writer.as_ref()),
            ]);
        }
        table
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.files.is_empty() {
            writeln!(f, "{}\n{}", self.overview(), self.file_table())?;
        }
        if !self.by_command.is_empty() {
            writeln!(f, "{}", self.command_table())?;
        }
        if !self.most_written_keys.is_empty() {
            writeln!(f, "{}", self.key_table())?;
        }
        if !self.busiest_writers.is_empty() {
            writeln!(f, "{}", self.writer_table())?;
        }
        if !self.flushes.is_empty() {
            writeln!(f, "{}", self.flush_table())?;
        }
        self.check.fmt(f)
    }
}
