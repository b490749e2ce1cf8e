//! Top-k sketches.

use std::io::{self, Write};

use amber_store::types::top_k::{Cell, Leader, Shape, TopK};
use serde::{Deserialize, Serialize};

use super::float::Float;
use super::{Built, Data, Rows, invalid, write_form};
use crate::Digest;
use crate::json::model::Bytes;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a top-k sketch as `export` writes it")]
struct TopKData<'a> {
    k: u32,
    width: u32,
    depth: u32,
    decay: f64,
    /// In the order of the heap, which decides ties.
    #[serde(borrow)]
    top: Vec<Place<'a>>,
    /// Fingerprints and counts, row after row.
    cells: Vec<(u32, u32)>,
    #[serde(default)]
    draws: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Place<'a> {
    #[serde(borrow)]
    item: Option<Bytes<'a>>,
    count: u32,
    fingerprint: u32,
}

pub fn build(json: &str) -> Built {
    let TopKData { k, width, depth, decay, top, cells, draws } = serde_json::from_str(json)?;
    let cells = cells.into_iter().map(|(fingerprint, count)| Cell { fingerprint, count });
    let heap = top.into_iter().map(|Place { item, count, fingerprint }| Leader {
        item: item.map(|item| item.0.into()),
        fingerprint,
        count,
    });
    let sketch = TopK::from_parts(Shape { k, width, depth, decay }, cells, heap.collect(), draws);
    sketch.map(Into::into).map_err(|_| {
        invalid(
            "a top-k sketch needs `k` places in `top`, `width` times `depth` cells, and a `decay` \
             above 0 and up to 1",
        )
    })
}

impl Data for TopK {
    fn elements(&self) -> u64 {
        self.list().len() as u64
    }

    fn rows(&self, rows: &mut Rows<'_>) -> io::Result<()> {
        let Shape { k, width, depth, decay } = self.shape();
        rows.parameter("k", k)?;
        rows.parameter("width", width)?;
        rows.parameter("depth", depth)?;
        rows.parameter("decay", Float(decay))?;
        self.list().into_iter().try_for_each(|(item, count)| rows.item("top", item, count))
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let Shape { k, width, depth, decay } = self.shape();
        let top = self.heap().iter().map(|&Leader { ref item, fingerprint, count }| Place {
            item: item.as_deref().map(Bytes::of),
            count,
            fingerprint,
        });
        let cells = self.cells().map(|cell| (cell.fingerprint, cell.count)).collect();
        let form =
            TopKData { k, width, depth, decay, top: top.collect(), cells, draws: self.draws() };
        write_form(out, &form)
    }

    /// Leaves out the order of the heap, and the draws, where Redis saves a stale pointer.
    fn digest(&self, seed: Digest) -> Digest {
        let Shape { k, width, decay, .. } = self.shape();
        let top =
            self.list().into_iter().map(|(item, count)| seed.bytes(item).number(count.into()));
        let head =
            seed.number(k.into()).number(width.into()).number(decay.to_bits()).unordered(top);
        self.cells()
            .fold(head, |all, cell| all.number(cell.fingerprint.into()).number(cell.count.into()))
    }
}
