//! The sockets and snapshots of replication. The engine keeps its state and its stream.
//!
//! A primary's side is `transfer`, after which a replica is served like any client. A replica's
//! side runs on a thread of its own: `link`, perhaps `full_sync`, and then `stream`.

mod full_sync;
mod link;
mod send;
mod stream;
mod transfer;
mod wire;

use std::{io, thread};

use tokio::runtime::Handle;

use crate::run::seed_thread;
use crate::server::Server;
pub(crate) use link::past_signs_of_life;
pub(crate) use send::send_snapshot;
pub(crate) use transfer::Transfers;

/// To be called once the data is loaded.
pub(crate) fn start(server: &'static Server) -> io::Result<()> {
    tokio::spawn(transfer::run(server));
    let runtime = Handle::current();
    let follow = move || {
        seed_thread();
        link::keep_following(server, &runtime);
    };
    thread::Builder::new().name("replication".into()).spawn(follow).map(drop)
}
