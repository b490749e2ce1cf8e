//! A snapshot of each of a cluster's shards, which together miss no key.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use amber_backup::Tap;
use amber_backup::snapshot::Facts;
use amber_cli::Failure;
use amber_client::{Node, Server};
use amber_resp::{SLOTS, key_slot};
use amber_text::{Escaped, Time};

use super::layout::Layout;
use super::live::Live;
use super::source::Source;

/// More would bring the snapshots closer in time, but each has its buffers here, and a fork there.
const SHARDS_AT_ONCE: usize = 8;

/// A shard whose snapshot has begun to arrive.
pub(crate) struct PendingShard<'a> {
    /// From 1, in the order of the shards' first slots.
    pub(crate) number: u32,
    pub(crate) node: &'a Node,
    source: Source<'a>,
    first_failure: &'a OnceLock<Failure>,
}

struct Pull<'a, T> {
    keep: &'a (dyn Fn(PendingShard<'_>) -> Result<T, Failure> + Sync),
    max_wait: Duration,
    primaries: &'a [Node],
    begun: AtomicUsize,
    /// It stops the other shards.
    first_failure: OnceLock<Failure>,
}

/// Gives what `keep` makes of each shard of the cluster that `first` is in.
pub(crate) fn take_shards<T: Send + Sync>(
    mut first: Server,
    max_wait: Duration,
    keep: impl Fn(PendingShard<'_>) -> Result<T, Failure> + Sync,
) -> Result<Vec<T>, Failure> {
    let (before, endpoint) = (Layout::agreed(&mut first)?, first.endpoint().clone());
    drop(first);
    let (begun, first_failure) = Default::default();
    let shards =
        Pull { keep: &keep, max_wait, primaries: &before.0, begun, first_failure }.run()?;
    before.require_unchanged(&Layout::agreed(&mut endpoint.connect()?)?)?;
    Ok(shards)
}

impl<T: Send + Sync> Pull<'_, T> {
    fn run(self) -> Result<Vec<T>, Failure> {
        let shards: Vec<_> = self.primaries.iter().map(|_| OnceLock::new()).collect();
        thread::scope(|scope| {
            for _ in 0..SHARDS_AT_ONCE.min(shards.len()) {
                scope.spawn(|| self.work(&shards));
            }
        });
        match self.first_failure.into_inner() {
            Some(failure) => Err(failure),
            None => Ok(shards.into_iter().filter_map(OnceLock::into_inner).collect()),
        }
    }

    fn work(&self, shards: &[OnceLock<T>]) {
        while self.first_failure.get().is_none() {
            let place = self.begun.fetch_add(1, Ordering::Relaxed);
            let Some(node) = self.primaries.get(place) else { return };
            match self.take_shard(place as u32 + 1, node) {
                Ok(shard) => drop(shards[place].set(shard)),
                Err(failure) => drop(self.first_failure.set(failure)),
            }
        }
    }

    fn take_shard(&self, number: u32, node: &Node) -> Result<T, Failure> {
        let mut live = Live::request(node.endpoint.connect()?, self.max_wait)?;
        live.evidence.add_id(&node.id);
        live.evidence.is_whole_cluster = true;
        let source = Source::of_live(&mut live)?;
        (self.keep)(PendingShard { number, node, source, first_failure: &self.first_failure })
    }
}

impl PendingShard<'_> {
    pub(crate) fn taken_at(&self) -> Time {
        self.source.taken_at()
    }

    /// Like [`Source::copy`], and also fails if a key is outside the shard's slots.
    pub(crate) fn copy(self, sink: &mut dyn Write) -> Result<Facts, Failure> {
        let Self { node, source, first_failure, .. } = self;
        let is_owned: Vec<_> = (0..SLOTS).map(|slot| node.slots.contains(slot)).collect();
        let go_on = |_: &[u8]| match first_failure.get() {
            Some(_) => Err(io::Error::other("another shard has failed")),
            None => Ok(()),
        };
        let mut stray = None;
        let facts = source.copy(&mut Tap(sink, go_on), &mut |key| {
            if stray.is_none() && !is_owned[usize::from(key_slot(key))] {
                stray = Some(key.to_vec());
            }
        })?;
        stray.map_or(Ok(facts), |key| Err(misplaced(node, &key)))
    }
}

/// A node that started on such a snapshot would claim the slot, and could win it from its owner.
fn misplaced(node: &Node, key: &[u8]) -> Failure {
    Failure::Unable(format!(
        "{} has the key \"{:.60}\" but not its slot, {}. Try again when any resharding is over, or \
         run `redis-cli --cluster fix --cluster-search-multiple-owners`",
        node.endpoint,
        Escaped(key),
        key_slot(key)
    ))
}
