//! Which time series of a database have each label, so that a search meets no other keys.

use std::collections::{BTreeMap, BTreeSet};

use crate::Object;
use crate::entry::Entry;
use crate::types::time_series::{Label, Matcher, Name, TimeSeries};

type ByValue = BTreeMap<Box<[u8]>, BTreeSet<Name>>;

#[derive(Default)]
pub(crate) struct LabelIndex(BTreeMap<Box<[u8]>, ByValue>);

impl LabelIndex {
    /// Must see each entry that enters the database. A series also learns its key here.
    #[inline]
    pub(crate) fn enter(&mut self, entry: &mut Entry<Object>) {
        if matches!(entry.object(), Some(Object::TimeSeries(_))) {
            self.enter_series(entry);
        }
    }

    /// Must see each entry that leaves it.
    #[inline]
    pub(crate) fn leave(&mut self, entry: &Entry<Object>) {
        if let Some(Object::TimeSeries(series)) = entry.object() {
            self.remove(series);
        }
    }

    pub(crate) fn relabel(&mut self, series: &mut TimeSeries, labels: Vec<Label>) {
        self.remove(series);
        series.set_labels(labels);
        self.add(series);
    }

    /// In order, the series that pass the narrowest matcher which requires a label. If there is no
    /// such matcher, all that have labels.
    pub(crate) fn candidates(&self, matchers: &[Matcher<'_>]) -> Vec<&Name> {
        let sets_of = |(name, values): (&[u8], &[&[u8]])| -> Vec<&BTreeSet<Name>> {
            values.iter().filter_map(|&value| self.0.get(name)?.get(value)).collect()
        };
        let choices = matchers.iter().filter_map(Matcher::required).map(sets_of);
        let narrowest = choices.min_by_key(|sets| sets.iter().map(|set| set.len()).sum::<usize>());
        let sets = narrowest.unwrap_or_else(|| self.0.values().flat_map(ByValue::values).collect());
        let mut names: Vec<_> = sets.into_iter().flatten().collect();
        names.sort();
        names.dedup();
        names
    }

    #[cold]
    fn enter_series(&mut self, entry: &mut Entry<Object>) {
        let key = entry.key().to_vec();
        if let Some(Object::TimeSeries(series)) = entry.object_mut() {
            series.set_name(&key);
            self.add(series);
        }
    }

    fn add(&mut self, series: &TimeSeries) {
        for Label { name, value } in series.labels() {
            let names = self.0.entry(name.clone()).or_default().entry(value.clone()).or_default();
            names.insert(series.name().clone());
        }
    }

    #[cold]
    fn remove(&mut self, series: &TimeSeries) {
        for Label { name, value } in series.labels() {
            // A series may have the same label twice.
            let Some(by_value) = self.0.get_mut(name) else { continue };
            let Some(names) = by_value.get_mut(value) else { continue };
            names.remove(series.name());
            if names.is_empty() {
                by_value.remove(value);
            }
            if by_value.is_empty() {
                self.0.remove(name);
            }
        }
    }
}
