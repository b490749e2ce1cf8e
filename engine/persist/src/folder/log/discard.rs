//! Takes entries off the end of a member's log, which its group's leader lacks.

use amber_aof::{EntryPlace, Predecessor};
use amber_disk::{Access, Result};

use super::{Attempt, LogFolder};
use crate::folder::{free_name, keep_copy};
use crate::job::Failure;

impl LogFolder {
    /// Moves all from `place` on to side files, and returns what is left of that segment. After a
    /// crash at any line the log is a part of what it was, which has all before `place`.
    pub(crate) fn discard_from(&self, place: EntryPlace) -> Attempt<Predecessor> {
        let mut listing = self.listing.lock();
        let mut next = listing.manifest.clone();
        let number = next.segments.iter().position(|entry| entry.id == Some(place.segment));
        let number = number.expect("a segment is archived only once it is committed");
        let path = self.path.join(&next.segments[number].name);
        let later = next.segments.split_off(number + 1);
        // First, as a later segment states the length of the one before it.
        if !later.is_empty() {
            self.commit(&mut listing, next, || Ok(()))?;
        }
        for entry in later {
            let path = self.path.join(entry.name);
            let aside = free_name(&*self.disk, &path.with_added_extension("uncommitted-0"))?;
            self.disk.rename(&path, &aside)?;
        }
        let file = self.disk.open(&path, Access::ReadWrite)?;
        if file.size()? > place.offset {
            let label = format!("uncommitted-{}", place.offset);
            let copy = keep_copy(&*self.disk, &path, place.offset, &label)?;
            tracing::warn!(
                "The entries from {} on are no longer part of this log, and were moved to {}",
                place.index,
                copy.display()
            );
        }
        file.set_len(place.offset)?;
        file.sync().map_err(Failure::Fatal)?;
        Ok(Predecessor { id: Some(place.segment), len: place.offset })
    }

    /// The size of the files that the manifest lists.
    pub(crate) fn listed_size(&self) -> Result<u64> {
        let listing = self.listing.lock();
        let sizes =
            listing.manifest.files().map(|entry| self.disk.require(&self.path.join(&entry.name)));
        sizes.map(|file| Ok(file?.size)).sum()
    }
}
