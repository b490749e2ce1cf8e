//! The commands, one module for each family. A command is a row and a plain function.

mod acl;
mod arrays;
mod backup;
mod bitmaps;
mod bloom;
mod client;
mod cluster;
mod connection;
mod count_min;
mod cuckoo;
mod expiry_time;
mod functions;
mod geo;
mod group;
mod hashes;
mod hyperloglog;
mod json;
mod keys;
mod limits;
mod lists;
mod long_double;
mod memory;
mod multi_pop;
mod persistence;
mod prelude;
mod pubsub;
mod random;
mod ranges;
mod row;
mod scan;
mod scripting;
mod server;
mod sets;
mod sketch;
mod sort;
mod sorted_sets;
mod streams;
mod strings;
mod t_digest;
mod time_series;
mod top_k;
mod transactions;

pub(crate) use row::{Family, Row};
pub(crate) use server::whole_info;

pub(crate) fn all() -> Vec<Family> {
    let families: &[fn() -> Family] = &[
        acl::family,
        arrays::family,
        backup::family,
        bitmaps::family,
        bloom::family,
        client::family,
        cluster::family,
        connection::family,
        count_min::family,
        cuckoo::family,
        geo::family,
        group::family,
        hyperloglog::family,
        hashes::family,
        functions::family,
        json::family,
        keys::family,
        lists::family,
        memory::family,
        persistence::family,
        pubsub::family,
        server::family,
        sets::family,
        sort::family,
        sorted_sets::family,
        scripting::family,
        streams::family,
        strings::family,
        t_digest::family,
        time_series::family,
        top_k::family,
        transactions::family,
    ];
    families.iter().map(|family| family()).collect()
}
