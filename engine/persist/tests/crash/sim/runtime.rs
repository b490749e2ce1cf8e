//! What the policy runs on, in place of a server's threads and forks.

use amber_persist::{
    Dataset, Keeper, Mode, Order, Runtime, ServedData, SnapshotError, SnapshotKind,
};
use amber_resp::{Identity, Position};
use amber_time::Now;

use super::{Process, Strings};

/// The data has no identity and no replicas, and each transaction is one step.
impl ServedData for Process<'_> {
    type Staged = Strings;

    fn dataset(&mut self) -> &mut dyn Dataset {
        &mut self.data
    }

    fn is_nested(&self) -> bool {
        false
    }

    /// The snapshots of a process that has ended must fail, or its command would try them for ever.
    fn is_torn(&self) -> bool {
        self.has_ended()
    }

    fn identity(&self) -> Option<Identity> {
        None
    }

    fn position(&self) -> Option<Position> {
        Some(self.data.position())
    }

    fn offer_identity(&self, _: &mut Strings) {}

    fn stored_identity(_: &Strings) -> Option<Identity> {
        None
    }
}

impl Runtime for Process<'_> {
    fn now(&self) -> Now {
        self.world.now()
    }

    fn look<T>(&self, read: impl FnOnce(&Keeper) -> T) -> T {
        read(&self.keeper)
    }

    fn change<T>(&mut self, change: impl FnOnce(&mut Keeper, &mut dyn Dataset, Now) -> T) -> T {
        let saves = self.keeper.attempts(SnapshotKind::Save).begun;
        let result = change(&mut self.keeper, &mut self.data, self.world.now());
        if self.keeper.attempts(SnapshotKind::Save).begun > saves {
            self.note_save_begun();
        }
        result
    }

    fn when<T>(
        &mut self,
        condition: impl Fn(&Keeper) -> bool,
        read: impl FnOnce(&Keeper) -> T,
    ) -> T {
        self.run_until(|server| condition(&server.keeper));
        read(&self.keeper)
    }

    fn fork(&mut self, order: &Order) -> Result<(), SnapshotError> {
        self.start_child(order.clone());
        Ok(())
    }

    fn await_children(&mut self) {
        self.run_until(|server| !server.has_children());
    }

    fn request_commit(&mut self) {
        self.keeper.collect(&mut self.data);
    }

    fn show_signs(&mut self, _: Mode) {}
}
