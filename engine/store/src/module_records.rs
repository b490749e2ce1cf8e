//! What modules keep outside keys, such as the definitions of search indexes. It is only carried.

use std::collections::{BTreeMap, BTreeSet};

use amber_rdb::support::{Carried, StoredRecord};

use crate::types::carried::CarriedValue;
use crate::{RareValue, Store};

impl Store {
    /// In the order of their dump. Like [`Self::keys`], this is no lookup.
    pub fn module_records(&self) -> &[StoredRecord] {
        &self.module_records
    }

    /// Returns how many went.
    pub fn drop_module_records(&mut self, goes: impl Fn(&StoredRecord) -> bool) -> usize {
        let count = self.module_records.extract_if(.., |record| goes(record)).count();
        if count > 0 {
            self.offsets.change_all();
        } else {
            self.offsets.read_floor();
        }
        count
    }

    /// Takes in those of a dump, which replace any of the same types.
    pub(crate) fn add_module_records(&mut self, records: Vec<StoredRecord>) {
        let names = BTreeSet::from_iter(records.iter().map(|record| record.module().name()));
        self.module_records.retain(|record| !names.contains(&record.module().name()));
        self.module_records.extend(records);
    }

    /// How many keys or records of each kind are carried. If any key is, this visits them all.
    pub fn count_carried(&mut self) -> BTreeMap<Carried, usize> {
        let searched = if self.holds_any(RareValue::Carried) { self.databases() } else { 0 };
        let keys = (0..searched).flat_map(|db| self.keys(db));
        let values = keys.filter_map(|stored| stored.as_type().ok().map(CarriedValue::kind));
        let records = self.module_records.iter().map(StoredRecord::module);
        let mut counts = BTreeMap::new();
        for kind in values.chain(records.map(Carried::ModuleRecord)) {
            *counts.entry(kind).or_default() += 1;
        }
        counts
    }
}
