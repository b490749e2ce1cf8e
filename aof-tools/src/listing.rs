//! A report of any number of keys, which is printed as they come.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use amber_cli::Failure;
use serde::Serialize;

/// As JSON it is one object: the array `keys`, and then the fields of the summary.
pub(crate) struct Listing {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
    is_empty: bool,
}

impl Listing {
    pub(crate) fn new(json: bool) -> Self {
        Self { out: BufWriter::new(io::stdout().lock()), json, is_empty: true }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub(crate) fn add(&mut self, row: &(impl Display + Serialize)) -> Result<(), Failure> {
        let is_first = std::mem::take(&mut self.is_empty);
        let start = if is_first { "{\"keys\":[" } else { "," };
        unless_closed(match self.json {
            true => write!(self.out, "{start}\n{}", serde_json::to_string(row)?),
            false => writeln!(self.out, "{row}"),
        })
    }

    pub(crate) fn flush(&mut self) -> Result<(), Failure> {
        unless_closed(self.out.flush())
    }

    pub(crate) fn finish(mut self, summary: &(impl Display + Serialize)) -> Result<(), Failure> {
        let fields = serde_json::to_string(summary)?;
        unless_closed(match (self.json, self.is_empty) {
            (true, true) => writeln!(self.out, "{{\"keys\":[],{}", &fields[1..]),
            (true, false) => writeln!(self.out, "\n],{}", &fields[1..]),
            (false, true) => writeln!(self.out, "{summary}"),
            (false, false) => writeln!(self.out, "\n{summary}"),
        })?;
        self.flush()
    }
}

/// A closed pipe is no failure: the work goes on, and the exit code still gives the answer.
fn unless_closed(printed: io::Result<()>) -> Result<(), Failure> {
    match printed.map_err(Failure::output) {
        Err(Failure::PipeClosed) => Ok(()),
        other => other,
    }
}
