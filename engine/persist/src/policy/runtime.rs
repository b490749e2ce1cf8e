//! What the policy needs of the program that runs it.

use amber_resp::{Identity, Position};
use amber_time::Now;

use crate::{Dataset, Keeper, Loader, Mode, Order, SnapshotError};

/// The data that clients see. Its lock is held for as long as the policy has this.
pub trait ServedData {
    /// Other data, which is loaded on the side.
    type Staged: Loader;

    fn dataset(&mut self) -> &mut dyn Dataset;

    /// Inside a transaction or script, which a snapshot or a cut of the log must not split.
    fn is_nested(&self) -> bool;

    /// A replica's halt has left part of a transaction in the data, which no file may get.
    fn is_torn(&self) -> bool;

    fn identity(&self) -> Option<Identity>;

    fn position(&self) -> Option<Position>;

    /// Gives `staged` this data's identity, unless it has brought its own.
    fn offer_identity(&self, staged: &mut Self::Staged);

    /// The identity that the files of `staged` have.
    fn stored_identity(staged: &Self::Staged) -> Option<Identity>;
}

/// The clock, and the threads and children that do the [`Keeper`]'s I/O.
pub trait Runtime: ServedData {
    fn now(&self) -> Now;

    fn look<T>(&self, read: impl FnOnce(&Keeper) -> T) -> T;

    /// Whatever jobs `change` brings about are started.
    fn change<T>(&mut self, change: impl FnOnce(&mut Keeper, &mut dyn Dataset, Now) -> T) -> T;

    /// Waits for `condition`, and lets no job begin or end until `read` returns.
    fn when<T>(
        &mut self,
        condition: impl Fn(&Keeper) -> bool,
        read: impl FnOnce(&Keeper) -> T,
    ) -> T;

    fn wait_until(&mut self, condition: impl Fn(&Keeper) -> bool) {
        self.when(condition, |_| ());
    }

    /// Starts a child that writes `order`. Its result goes to [`Keeper::snapshot_written`].
    fn fork(&mut self, order: &Order) -> Result<(), SnapshotError>;

    /// Waits until every child of [`fork`](Self::fork) has been reported, stopped ones included.
    fn await_children(&mut self);

    /// Has the effects collected and written soon, even if there are none.
    fn request_commit(&mut self);

    /// Brings the [signs](amber_aof::signs) in the folder up to date.
    fn show_signs(&mut self, mode: Mode);
}
