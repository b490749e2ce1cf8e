//! Drives the real log writer, snapshots and recovery on the faulty disk.

mod backups;
mod every_step;
mod failed_writes;
mod preloads;
mod schedules;
mod sim;
mod teeth;
mod timing;
