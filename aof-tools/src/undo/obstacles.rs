//! The keys whose wanted value is in doubt, and which an undo therefore leaves alone.

use std::collections::HashMap;

use super::conflict::Conflict;
use crate::content::Item;
use crate::partial::{KeyName, Use, Write};

#[derive(Clone)]
struct Obstacle {
    db: u32,
    reason: Conflict,
    /// The mistake is known to have changed the key, though not how.
    hides_change: bool,
}

/// An obstacle holds for a name in every database, as keys may move between them.
#[derive(Default)]
pub(super) struct Obstacles {
    of_keys: HashMap<KeyName, Obstacle>,
    /// One reason holds for all function libraries.
    of_libraries: Option<Conflict>,
}

impl Obstacles {
    /// For the keys of a write that could not be run. The first reason stays.
    pub(super) fn add(&mut self, write: &Write<'_>, reason: &Conflict, hides_change: bool) {
        if write.is("FUNCTION") {
            self.of_libraries.get_or_insert_with(|| reason.clone());
        }
        for &Use { db, name, .. } in write.written() {
            let new = || Obstacle { db, reason: reason.clone(), hides_change };
            self.of_keys.entry(name.into()).or_insert_with(new).hides_change |= hides_change;
        }
    }

    /// Takes in a good write. It passes an obstacle on to the keys that it derives, or ends one by
    /// replacing the key.
    pub(super) fn follow(&mut self, write: &Write<'_>) {
        if self.of_keys.is_empty() {
            return;
        }
        if let Some(inherited) = write.sources().find_map(|key| self.of_keys.get(key.name)).cloned()
        {
            return self.add(write, &inherited.reason, inherited.hides_change);
        }
        for key in write.written().filter(|key| key.is_replaced) {
            if self.of_keys.get(key.name).is_some_and(|obstacle| obstacle.db == key.db) {
                self.of_keys.remove(key.name);
            }
        }
    }

    pub(super) fn reason_for(&self, item: &Item) -> Option<&Conflict> {
        match item.db {
            Some(_) => self.of_keys.get(&item.name).map(|obstacle| &obstacle.reason),
            None => self.of_libraries.as_ref(),
        }
    }

    /// The keys that have to change, even if no difference shows.
    pub(super) fn hidden_changes(&self) -> impl Iterator<Item = Item> {
        let hiding = self.of_keys.iter().filter(|(_, obstacle)| obstacle.hides_change);
        hiding.map(|(name, obstacle)| Item { db: Some(obstacle.db), name: name.clone() })
    }
}
