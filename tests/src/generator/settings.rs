//! The settings that a write might read, with values far to either side of the default.

use fastrand::Rng;

const SETTINGS: &[(&str, &[&str])] = &[
    ("hash-max-listpack-entries", &["0", "2", "512"]),
    ("hash-max-listpack-value", &["1", "8", "1000"]),
    ("list-max-listpack-size", &["1", "2", "-5"]),
    ("set-max-intset-entries", &["0", "3", "512"]),
    ("set-max-listpack-entries", &["0", "4", "128"]),
    ("set-max-listpack-value", &["1", "1000"]),
    ("zset-max-listpack-entries", &["0", "2", "128"]),
    ("zset-max-listpack-value", &["1", "1000"]),
    ("stream-node-max-entries", &["0", "1", "3", "100"]),
    ("stream-node-max-bytes", &["0", "50", "4096"]),
    ("hll-sparse-max-bytes", &["0", "30", "3000", "16000"]),
    ("bf-error-rate", &["0.2", "0.000001"]),
    ("bf-initial-size", &["1", "300"]),
    ("bf-expansion-factor", &["0", "1", "3"]),
    ("cf-initial-size", &["4", "100"]),
    ("cf-bucket-size", &["1", "3"]),
    ("cf-max-iterations", &["1", "50"]),
    ("cf-expansion-factor", &["0", "1", "3"]),
    ("cf-max-expansions", &["3", "8"]),
    ("proto-max-bulk-len", &["1mb", "512mb"]),
    ("repeating-reply-limit", &["1mb", "512mb"]),
    ("glob-backtrack-limit", &["16", "1024"]),
    ("maxmemory-policy", &["noeviction", "allkeys-lru", "volatile-lfu"]),
    ("rdb-version", &["auto", "9", "10", "11", "12", "13", "14", "80"]),
    ("rdbcompression", &["yes", "no"]),
    ("sanitize-dump-payload", &["yes", "no"]),
    ("script-memory-limit", &["0", "1mb"]),
    ("ts-retention-policy", &["0", "30"]),
    ("ts-duplicate-policy", &["block", "last", "sum"]),
    ("ts-chunk-size-bytes", &["48", "4096"]),
    ("ts-encoding", &["compressed", "uncompressed"]),
    ("ts-compaction-policy", &["", "avg:10m:0;twa:7m:50m:3m"]),
    ("ts-ignore-max-time-diff", &["0", "20"]),
    ("ts-ignore-max-val-diff", &["0", "2.5"]),
    ("notify-keyspace-events", &["", "AKEnm"]),
];

/// Each setting's name, with one of its values.
pub fn random_settings(rng: &mut Rng) -> Vec<[&'static str; 2]> {
    SETTINGS.iter().map(|(name, values)| [name, values[rng.usize(..values.len())]]).collect()
}
