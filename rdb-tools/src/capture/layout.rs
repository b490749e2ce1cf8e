//! Which primary has which slots, in a cluster that is at rest.

use amber_cli::Failure;
use amber_client::{Node, Server, Topology};
use amber_resp::SLOTS;
use amber_text::Counted;

const CHECK: &str = "See `redis-cli --cluster check`";

/// The primaries that have slots, each as it tells of itself, in the order of their first slots.
pub(super) struct Layout(pub(super) Vec<Node>);

impl Layout {
    /// Fails unless every slot has an owner, all primaries agree on it, and no keys are being moved.
    /// Each has to be asked, since only the two nodes of a move know of it.
    pub(super) fn agreed(first: &mut Server) -> Result<Self, Failure> {
        let view = first.topology()?;
        let uncovered: Vec<_> = (0..SLOTS).filter(|&slot| view.owner_of(slot).is_none()).collect();
        if let Some(slot) = uncovered.first() {
            return Err(Failure::Unable(format!(
                "{} knows no owner for {}, such as {slot}. {CHECK}, or pass --node-only for just \
                 this node",
                first.name(),
                Counted(uncovered.len() as u64, "slot")
            )));
        }
        let mut primaries = Vec::new();
        for node in view.primaries() {
            let own_view = node.endpoint.connect().and_then(|mut server| server.topology());
            // One without slots may be gone for good. If it had keys, their source would say so.
            if own_view.is_err() && !node.has_slots() {
                continue;
            }
            let own_view = own_view?;
            if let Some(open) = own_view.myself().open_slots.first() {
                return Err(Failure::Unable(format!(
                    "slot {} is being moved to or from {}. Try again when the resharding is over, \
                     or end it with `redis-cli --cluster fix`",
                    open.slot, node.endpoint
                )));
            } else if node.has_slots() || own_view.myself().has_slots() {
                require_agreement(&view, node, &own_view)?;
                let mut primary = node.clone();
                primary.config_epoch = own_view.myself().config_epoch;
                primaries.push(primary);
            }
        }
        primaries.sort_by_key(|node| node.slots.0.first().map(|range| *range.start()));
        Ok(Self(primaries))
    }

    /// A slot that went away and came back has raised a config epoch.
    pub(super) fn require_unchanged(&self, later: &Self) -> Result<(), Failure> {
        let is_kept = |node: &&Node| {
            let facts = (&node.id, node.config_epoch, &node.slots);
            later.0.iter().any(|now| (&now.id, now.config_epoch, &now.slots) == facts)
        };
        self.0.iter().find(|node| !is_kept(node)).map_or(Ok(()), |node| {
            Err(Failure::Unable(format!(
                "the role, slots or config epoch of {} changed while the backup ran, so keys may \
                 have moved between shards. Try again",
                node.endpoint
            )))
        })
    }
}

fn require_agreement(view: &Topology, node: &Node, own_view: &Topology) -> Result<(), Failure> {
    let owner = |view: &Topology, slot| view.owner_of(slot).map(|node| node.id.clone());
    let (teller, place) = (&view.myself().endpoint, &node.endpoint);
    let problem = if own_view.myself().id != node.id {
        format!("{place} is not the node that {teller} takes it for")
    } else if let Some(slot) = (0..SLOTS).find(|&slot| owner(view, slot) != owner(own_view, slot)) {
        format!("{teller} and {place} do not agree on who has slot {slot}")
    } else {
        return Ok(());
    };
    Err(Failure::Unable(format!("{problem}. {CHECK}, and try again")))
}
