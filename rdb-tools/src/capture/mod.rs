//! Takes a verified snapshot of a live server, a cluster or a dump, for a backup or to be read.

mod cluster;
mod layout;
mod live;
mod source;

use amber_cli::Failure;
use amber_client::Server;
use amber_text::Millis;

pub(crate) use self::cluster::{PendingShard, take_shards};
pub(crate) use self::live::Live;
pub(crate) use self::source::Source;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct CaptureArgs {
    /// If the server is part of a cluster, take only its own keys
    #[arg(long)]
    pub(crate) node_only: bool,
    /// Give up if the server has not begun to send its snapshot after this long
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    pub(crate) max_wait: Millis,
}

impl CaptureArgs {
    /// Whether `server` stands for all shards of a cluster.
    pub(crate) fn takes_cluster(&self, server: &mut Server) -> Result<bool, Failure> {
        Ok(!self.node_only && server.is_in_cluster()?)
    }
}
