//! A t-digest as the value of a key. In a dump it is a value of RedisBloom's module type.
//!
//! That has no place for waiting points, so the usual form holds the compressed copy, as Redis's
//! does. The exact form has the same fields, with the waiting points among the centroids. A half
//! that is added to the weight marks each one, and Redis drops that fraction on loading.

use std::io::Write;

use amber_rdb::ModuleItem::{Double, Unsigned};
use amber_rdb::{Error, ValueReader, ValueWriter, WriteError};

use super::centroids::{Centroid, sort, weight_of};
use super::{TDigest, TDigestParts};
use crate::compaction::{Compact, Cursor, Relocate};
use crate::digest::Digest;
use crate::types::module_fields::ModuleFields;
use crate::types::sketch;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis, ValueKind};

const VERSION: u16 = 0;
const WAITING_MARK: f64 = 0.5;

impl TDigest {
    /// A digest that is loaded from this form goes on just as this one does.
    pub(crate) fn save_exact<W: Write>(
        &self,
        writer: ValueWriter<'_, W>,
    ) -> Result<(), WriteError> {
        let TDigestParts { centroids, waiting, compressions, .. } = self.parts();
        let marked = |point: &Centroid| Centroid { weight: point.weight + WAITING_MARK, ..*point };
        let mut nodes = Vec::from_iter(centroids.iter().copied().chain(waiting.iter().map(marked)));
        sort(&mut nodes);
        self.save_nodes(writer, &nodes, self.weight(), *compressions)
    }

    fn save_nodes<W: Write>(
        &self,
        writer: ValueWriter<'_, W>,
        nodes: &[Centroid],
        weight: f64,
        compressions: u64,
    ) -> Result<(), WriteError> {
        let TDigestParts { compression, min, max, .. } = *self.parts();
        let head = [
            Double(compression as f64),
            Double(min),
            Double(max),
            Unsigned(self.capacity()),
            Unsigned(nodes.len() as u64),
            Unsigned(0),
            Unsigned(compressions),
            Double(weight),
            Double(0.0),
        ];
        let means = nodes.iter().map(|node| Double(node.mean));
        let weights = nodes.iter().map(|node| Double(node.weight));
        let items = head.into_iter().chain(means).chain(weights);
        sketch::save(writer, ValueKind::TDigest, VERSION, items)
    }
}

impl Compact for TDigest {
    fn compact(&mut self, _cursor: Cursor) -> Option<Cursor> {
        self.0.relocate();
        self.0.parts.centroids.relocate();
        self.0.parts.waiting.relocate();
        if let Some(copy) = self.0.for_reads.get_mut() {
            copy.centroids.relocate();
        }
        None
    }
}

impl ValueType for TDigest {
    fn size(&self) -> usize {
        self.parts().centroids.len() + self.parts().waiting.len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn heap_bytes(&self, _samples: usize) -> usize {
        self.byte_len()
    }

    fn digest(&self, digest: &mut Digest, _now: Millis) {
        let TDigestParts { compression, min, max, .. } = *self.parts();
        digest.push([compression as f64, min, max].map(f64::to_le_bytes).as_flattened());
        for Centroid { mean, weight } in &self.compressed().centroids {
            digest.push([*mean, *weight].map(f64::to_le_bytes).as_flattened());
        }
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        let copy = self.compressed();
        self.save_nodes(writer, &copy.centroids, weight_of(&copy.centroids), copy.compressions)
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let mut fields = ModuleFields::new(reader, "a t-digest's fields do not fit together");
        let compression = fields.double()?;
        let min = fields.double()?;
        let max = fields.double()?;
        let capacity: u64 = fields.number()?;
        let count: u64 = fields.number()?;
        let unsaved: u64 = fields.number()?;
        let compressions = fields.number()?;
        // The two sums of weights. The nodes are the better witness.
        doubles(&mut fields, 2)?;
        let means = doubles(&mut fields, count)?;
        let weights = doubles(&mut fields, count)?;
        fields.end()?;

        let nodes = means.into_iter().zip(weights).map(|(mean, weight)| Centroid { mean, weight });
        let nodes = match (count, unsaved) {
            (_, 0) => mended(nodes, min, max),
            // Redis does not save a lone value, but it is the minimum.
            (0, 1) => vec![Centroid { mean: min, weight: 1.0 }],
            _ => return Err(fields.malformed()),
        };
        let (mut waiting, centroids): (Vec<_>, _) =
            nodes.into_iter().partition(|node| node.weight.fract() == WAITING_MARK);
        waiting.iter_mut().for_each(|point| point.weight -= WAITING_MARK);
        let is_whole = compression.fract() == 0.0;
        let compression = compression as u64;
        let parts = TDigestParts { compression, min, max, centroids, waiting, compressions };
        let digest = Self::from_parts(parts).ok();
        let digest = digest.filter(|digest| is_whole && digest.capacity() == capacity);
        digest.map(Some).ok_or_else(|| fields.malformed())
    }
}

fn doubles(fields: &mut ModuleFields<'_, '_>, count: u64) -> Result<Vec<f64>, Error> {
    (0..count).map(|_| fields.double()).collect()
}

/// Once Redis has loaded a lone value, it has a node without weight in its place. Its means can
/// also overflow, and so lose their order.
fn mended(nodes: impl Iterator<Item = Centroid>, min: f64, max: f64) -> Vec<Centroid> {
    let mut nodes = Vec::from_iter(nodes.filter(|node| node.weight != 0.0));
    for node in nodes.iter_mut().filter(|node| !node.mean.is_finite()) {
        node.mean = node.mean.max(min).min(max);
    }
    sort(&mut nodes);
    nodes
}
