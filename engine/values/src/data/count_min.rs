//! Count-min sketches.

use std::io::{self, Write};

use amber_store::types::count_min::CountMin;
use serde::{Deserialize, Serialize};

use super::{Built, Data, Rows, invalid, write_form};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a count-min sketch as `export` writes it")]
struct CountMinData {
    width: u64,
    depth: u64,
    count: u64,
    /// Row after row.
    counters: Vec<u32>,
}

pub fn build(json: &str) -> Built {
    let CountMinData { width, depth, count, counters } = serde_json::from_str(json)?;
    CountMin::from_parts(width, depth, count, counters).map(Into::into).map_err(invalid)
}

impl Data for CountMin {
    /// The sum of all increments.
    fn elements(&self) -> u64 {
        self.total()
    }

    fn rows(&self, rows: &mut Rows<'_>) -> io::Result<()> {
        rows.parameter("width", self.width())?;
        rows.parameter("depth", self.depth())?;
        rows.parameter("count", self.total())
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let counters = self.counters().collect();
        let form = CountMinData {
            width: self.width(),
            depth: self.depth(),
            count: self.total(),
            counters,
        };
        write_form(out, &form)
    }
}
