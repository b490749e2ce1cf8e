//! A server whose engine, durability policy and group member are the real ones. Only its sockets,
//! threads, clock and disk are simulated. Every choice comes from `fastrand`'s generator for the
//! thread, so a seed repeats it.

mod folder;
mod load;
mod seeds;
mod server;

use amber_commands::Address;

pub use folder::{Folder, FolderWithData, Thread};
pub use load::{Fetch, Reload};
pub use seeds::{one_in, pick, run_schedules};
pub use server::{Config, DATABASES, Host, Server, loaded};

pub fn address(machine: usize) -> Address {
    Address { host: "host".into(), port: machine as u16 + 1 }
}

pub fn machine_at(address: &Address) -> usize {
    usize::from(address.port) - 1
}
