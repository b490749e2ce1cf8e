//! Cuckoo filters.

use std::io::{self, Write};

use amber_store::types::cuckoo::{Cuckoo, CuckooParts};
use serde::{Deserialize, Serialize};

use super::{Built, Data, Rows, invalid, write_form};
use crate::json::model::{Bytes, Hex};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a cuckoo filter as `export` writes it")]
struct CuckooData<'a> {
    items: u64,
    deletes: u64,
    bucket_size: u8,
    max_iterations: u16,
    expansion: u16,
    #[serde(borrow)]
    tables: Vec<Hex<'a>>,
}

pub fn build(json: &str) -> Built {
    let CuckooData { items, deletes, bucket_size, max_iterations, expansion, tables } =
        serde_json::from_str(json)?;
    let tables = tables.into_iter().map(Into::into).collect();
    let parts = CuckooParts { tables, items, deletes, bucket_size, max_iterations, expansion };
    Cuckoo::from_parts(parts).map(Into::into).map_err(|_| {
        invalid(
            "a cuckoo filter needs `max_iterations` above 0, and tables of `bucket_size` times a \
             power of two bytes, each `expansion` times as long as the one before",
        )
    })
}

impl Data for Cuckoo {
    fn elements(&self) -> u64 {
        self.parts().items
    }

    fn rows(&self, rows: &mut Rows<'_>) -> io::Result<()> {
        let parts = self.parts();
        rows.parameter("items", parts.items)?;
        rows.parameter("deletes", parts.deletes)?;
        rows.parameter("buckets", self.buckets())?;
        rows.parameter("bucket_size", parts.bucket_size)?;
        rows.parameter("max_iterations", parts.max_iterations)?;
        rows.parameter("expansion", parts.expansion)?;
        rows.parameter("tables", parts.tables.len())
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let CuckooParts { items, deletes, bucket_size, max_iterations, expansion, ref tables } =
            *self.parts();
        let tables = tables.iter().map(|table| Hex(Bytes::of(table))).collect();
        write_form(
            out,
            &CuckooData { items, deletes, bucket_size, max_iterations, expansion, tables },
        )
    }
}
