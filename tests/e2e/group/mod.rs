//! Groups of three or five servers.

mod access;
mod clients;
mod data;
mod failures;
mod folders;
mod forming;
mod handover;
mod majority;
mod members;
mod monitoring;
mod tools;
mod writer;
