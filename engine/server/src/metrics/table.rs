//! Every metric: its kind, its name, the field of `INFO` that it shows, and its help.

use super::metric::{Metric, counter, gauge, histogram, info};

pub(super) static METRICS: &[Metric] = &[
    // Durability
    gauge("loading", "loading", "1 while the data is being loaded."),
    gauge("log_enabled", "aof_enabled", "1 if the log is on."),
    gauge("log_writable", "aof_last_write_status", "0 while the log cannot be written."),
    gauge("log_size_bytes", "aof_current_size", "The log, with its base."),
    histogram("log_sync_seconds", "aof_fsync_usec", "How long syncs of the log took.")
        .given_in_micros(),
    gauge("log_queued_bytes", "aof_buffer_length", "Writes that wait to enter the log."),
    gauge("log_unsynced_bytes", "aof_unsynced_bytes", "Writes that a power cut would lose."),
    gauge("log_unsynced_age_seconds", "aof_unsynced_age_ms", "The age of the oldest of them.")
        .given_in_millis(),
    counter("log_delayed_commits", "aof_delayed_fsync", "Commits held for a slow sync."),
    gauge("files_ok", "aof_files_status", "0 while a harmed log or a lost lock is not yet mended."),
    counter("file_faults", "aof_file_faults", "Files found removed, replaced, cut or damaged."),
    counter("scrubs", "aof_scrubs", "Times that the log and the archive were read back."),
    gauge("scrub_timestamp_seconds", "aof_last_scrub_time", "The end of the last; 0 for none."),
    counter("clock_steps", "clock_steps", "Steps of the wall clock, of over a second."),
    // Snapshots and history
    gauge("save_timestamp_seconds", "rdb_last_save_time", "The last good dump, or else the start."),
    gauge("save_ok", "rdb_last_bgsave_status", "0 if the last background save failed."),
    gauge("save_running", "rdb_bgsave_in_progress", "1 during a save."),
    gauge("save_cow_bytes", "rdb_last_cow_size", "Memory copied during the last save."),
    gauge("unsaved_changes", "rdb_changes_since_last_save", "Changes that the dump lacks."),
    gauge("rewrite_ok", "aof_last_bgrewrite_status", "0 if the last rewrite failed."),
    gauge("rewrite_running", "aof_rewrite_in_progress", "1 during a rewrite."),
    gauge("rewrite_cow_bytes", "aof_last_cow_size", "Memory copied during the last rewrite."),
    gauge("fork_seconds", "latest_fork_usec", "How long the last fork took.").given_in_micros(),
    gauge(
        "history_start_timestamp_seconds",
        "aof_history_reach_time_ms",
        "The earliest moment that the log can be taken back to.",
    )
    .given_in_millis(),
    gauge("history_size_bytes", "aof_history_size", "The archive of superseded logs."),
    gauge("history_ok", "aof_history_status", "0 if the archive cannot be trimmed."),
    // Replication
    gauge("replicas", "connected_slaves", "Replicas of this server."),
    gauge("replication_offset_bytes", "master_repl_offset", "How far its stream has come."),
    counter("full_syncs", "sync_full", "Snapshots that replicas and backups have asked for."),
    gauge("link_up", "master_link_status", "On a replica, 1 while it follows its primary."),
    gauge("link_halted", "master_link_halted", "1 once it has met a command that it cannot apply."),
    // Clients and commands
    gauge("clients", "connected_clients", "Open connections."),
    gauge("clients_max", "maxclients", "The limit on them."),
    gauge("clients_blocked", "blocked_clients", "Clients in a blocking command."),
    gauge("clients_waiting_for_log", "clients_waiting_for_log", "Writers that wait for the disk."),
    gauge("clients_memory_bytes", "mem_clients_normal", "What clients other than replicas hold."),
    counter("evicted_clients", "evicted_clients", "Clients closed for maxmemory-clients."),
    counter("connections", "total_connections_received", "Connections accepted."),
    counter("connections_rejected", "rejected_connections", "Connections refused."),
    counter("network_received_bytes", "total_net_input_bytes", "Read from clients."),
    counter("network_sent_bytes", "total_net_output_bytes", "Sent to clients."),
    counter("commands", "total_commands_processed", "Commands run."),
    counter("error_replies", "total_error_replies", "Replies that were errors."),
    counter("command_calls", "cmdstat_*", "Calls of each command.").label("command").part("calls"),
    counter("command_seconds", "cmdstat_*", "Time spent in it.")
        .label("command")
        .part("usec")
        .given_in_micros(),
    counter("command_failures", "cmdstat_*", "Calls that ended in an error.")
        .label("command")
        .part("failed_calls"),
    counter("command_rejections", "cmdstat_*", "Calls refused before they ran.")
        .label("command")
        .part("rejected_calls"),
    // The group
    gauge("group_leader", "group_is_leader", "1 on the member that leads."),
    gauge("group_quorum", "group_quorum", "0 while no leader is known that a majority follows."),
    gauge("group_term", "group_term", "It grows with each election."),
    gauge("group_lag_entries", "group_lag", "Committed entries that this member's data lacks."),
    gauge("group_voters", "group_voters", "Members with a vote."),
    gauge("group_voters_up", "group_voters_up", "Those of them that answer, and can write."),
    // Keys and memory
    gauge("keys", "db*", "Keys in each database that has any.").label("db").part("keys"),
    gauge("keys_expiring", "db*", "Those with a time to live.").label("db").part("expires"),
    counter("keyspace_hits", "keyspace_hits", "Reads that found their key."),
    counter("keyspace_misses", "keyspace_misses", "Reads that did not."),
    counter("expired_keys", "expired_keys", "Keys removed as their time was up."),
    counter("evicted_keys", "evicted_keys", "Keys removed for maxmemory."),
    gauge("memory_used_bytes", "used_memory", "Allocated memory."),
    gauge("memory_resident_bytes", "used_memory_rss", "Resident memory."),
    gauge("memory_max_bytes", "maxmemory", "The limit; 0 for none."),
    // The process
    info("build", "amberkv_version", "The version of AmberKV.").label("version"),
    gauge("uptime_seconds", "uptime_in_seconds", "Time since the start."),
    counter("cpu_user_seconds", "used_cpu_user", "CPU time in the server."),
    counter("cpu_system_seconds", "used_cpu_sys", "CPU time in the kernel."),
];
