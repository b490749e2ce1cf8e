//! Who made the most writes. The connections of one program count as one writer.

use amber_aof::Writer;
use serde::Serialize;

use super::hot_keys::HotKeys;
use crate::writer::ShownWriter;

#[derive(Debug, Serialize)]
pub(super) struct BusyWriter {
    #[serde(flatten)]
    pub(super) writer: ShownWriter,
    pub(super) writes: u64,
}

/// They are counted as keys are, since clients that name themselves anew can be as many.
#[derive(Default)]
pub(super) struct BusyWriters(HotKeys);

impl BusyWriters {
    pub(super) fn add(&mut self, writer: Writer<'_>) {
        self.0.add(0, writer.group());
    }

    pub(super) fn is_exact(&self) -> bool {
        self.0.is_exact()
    }

    pub(super) fn into_top(self) -> Vec<BusyWriter> {
        let top = self.0.into_top().into_iter().filter_map(|counted| {
            let writer = Writer::of_group(&counted.key.0)?.into();
            Some(BusyWriter { writer, writes: counted.writes })
        });
        top.collect()
    }
}
