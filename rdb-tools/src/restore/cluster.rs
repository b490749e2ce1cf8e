//! Data folders from a cluster's backup, on which nodes start with their slots.

use std::fmt;

use amber_backup::snapshot::{Cluster, Shard};
use amber_cli::{
    DataFolder, Failure, NewFolder, Unchanged, print_report, restore_config,
    tell_of_restored_config,
};
use amber_drafts::interrupt::uninterrupted;
use amber_text::{Counted, Escaped, Slots, shown};
use serde::Serialize;

use super::{Command, Restored};
use crate::input::stored::Chosen;

#[derive(Serialize)]
struct RestoredCluster {
    output: String,
    keys: u64,
    expired_since: u64,
    shards_in_backup: usize,
    shards: Vec<RestoredShard>,
}

#[derive(Serialize)]
struct RestoredShard {
    shard: u32,
    slots: Slots,
    node_id: String,
    former_node_id: String,
    #[serde(flatten)]
    data: Restored,
}

impl Command {
    /// No folder is changed until every shard has been verified.
    pub(super) fn restore_cluster(
        &self,
        chosen: &Chosen,
        cluster: &Cluster,
        top: &DataFolder,
    ) -> Result<(), Failure> {
        let mut drafts = Vec::new();
        for (shard, place) in self.places(cluster, top)?.into_iter().rev() {
            if self.folder.if_empty && NewFolder::has_data(&place)? {
                return print_report(&Unchanged::has_data(&place), self.json);
            }
            drafts.push((shard, NewFolder::for_node(&place, self.folder.force, &self.source)?));
        }
        // The one that made `--dir` goes last, so that after a failure it can remove that again.
        drafts.reverse();
        let config = chosen.config()?;
        let mut settings = Vec::new();
        let mut shards = Vec::new();
        for (shard, folder) in &mut drafts {
            let node_id = random_id()?;
            let data = self.fill(folder, &chosen.fetch(&shard.snapshot)?, Some(chosen))?;
            settings
                .push(config.as_ref().map(|config| restore_config(config, folder)).transpose()?);
            folder.write_node_config(&node_config(&node_id, shard, cluster.shards.len())?)?;
            let (slots, former_node_id) = (shard.slots.clone(), shard.node_id.clone());
            shards.push(RestoredShard {
                shard: shard.number,
                slots,
                node_id,
                former_node_id,
                data,
            });
        }
        let mut filled = drafts.into_iter().zip(&shards);
        uninterrupted(|| {
            filled.try_for_each(|((_, folder), shard)| folder.commit(Some(shard.data.version)))
        })?;
        let restored = RestoredCluster {
            output: shown(&top.path),
            keys: shards.iter().map(|shard| shard.data.keys).sum(),
            expired_since: shards.iter().map(|shard| shard.data.expired_since).sum(),
            shards_in_backup: cluster.shards.len(),
            shards,
        };
        print_report(&restored, self.json)?;
        settings.into_iter().for_each(tell_of_restored_config);
        Ok(())
    }

    fn places<'a>(
        &self,
        cluster: &'a Cluster,
        top: &DataFolder,
    ) -> Result<Vec<(&'a Shard, DataFolder)>, Failure> {
        let mut shards = cluster.shards.iter();
        let Some(wanted) = self.shard else {
            if self.folder.dir.is_none() {
                return Err(Failure::Unable(format!(
                    "the backup is of a cluster, and a config is for one node. Give --shard from 1 to {}",
                    cluster.shards.len()
                )));
            }
            let inside = |shard: &'a Shard| (shard, top.inside(&format!("shard-{}", shard.number)));
            return Ok(shards.map(inside).collect());
        };
        let shard = shards.find(|shard| shard.number == wanted).ok_or_else(|| {
            let last = cluster.shards.len();
            Failure::No(format!("the backup has no shard {wanted}. Give --shard from 1 to {last}"))
        })?;
        Ok(vec![(shard, top.clone())])
    }
}

/// A node that knows no other. The shards' numbers serve as config epochs, which so differ even
/// when each shard is restored on its own machine.
fn node_config(id: &str, shard: &Shard, shards: usize) -> Result<String, Failure> {
    let (shard_id, epoch) = (random_id()?, shard.number);
    let slots = shard.slots.to_string().replace(',', " ");
    Ok(format!(
        "{id} :0@0,,tls-port=0,shard-id={shard_id} myself,master - 0 0 {epoch} connected {slots}\n\
         vars currentEpoch {shards} lastVoteEpoch 0\n"
    ))
}

fn random_id() -> Result<String, Failure> {
    let mut bytes = [0; 20];
    getrandom::fill(&mut bytes)
        .map_err(|error| Failure::Unable(format!("cannot make a node's id: {error}")))?;
    Ok(hex::encode(bytes))
}

impl fmt::Display for RestoredCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for RestoredShard { shard, slots, data, .. } in &self.shards {
            let (keys, all) = (Counted(data.keys, "key"), self.shards_in_backup);
            write!(f, "Wrote {}: shard {shard} of {all}, slots {slots}, {keys}", data.output)?;
            data.as_of.iter().try_for_each(|time| write!(f, " as of {time}"))?;
            writeln!(f, ".")?;
        }
        writeln!(
            f,
            "Expired since, for a server to drop: {}.",
            Counted(self.expired_since, "key")
        )?;
        writeln!(
            f,
            "\nTo bring the cluster back:\n  \
             1. Start a node on each shard's folder: amberkv (or redis-server) --cluster-enabled yes \
             --dir FOLDER --port PORT\n  \
             2. Tell one node of each of the others: redis-cli -p PORT CLUSTER MEET IP OTHER_PORT\n  \
             3. Wait until CLUSTER INFO says cluster_state:ok, and then add replicas."
        )?;
        if let [only] = &self.shards[..]
            && self.shards_in_backup > 1
        {
            writeln!(
                f,
                "\nIf the rest of the cluster still runs, first send each of its nodes CLUSTER FORGET \
                 with the id that has these slots there, which was {}. Otherwise the new node can \
                 lose its slots and their keys.",
                Escaped(&only.former_node_id)
            )?;
        }
        Ok(())
    }
}
