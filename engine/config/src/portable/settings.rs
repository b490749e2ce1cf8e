//! Which directives are saved, and as what lines.

use std::collections::BTreeSet;

use amber_resp::quote_word;
use bstr::ByteSlice;

/// The settings name this as their `aclfile`, inside the data folder. So a server that lacks the
/// file refuses to start, rather than let everybody in.
pub const USERS_FILE: &str = "users.acl";

/// A directive's name, and then its values.
type Words = Vec<Vec<u8>>;

enum Treatment {
    Keep,
    /// The users say all that it does.
    InUsers,
    Secret,
    Local,
    Rename,
}

fn treatment_of(name: &str) -> Treatment {
    let ends_with = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
    match name {
        "user" | "requirepass" | "aclfile" => Treatment::InUsers,
        "rename-command" => Treatment::Rename,
        "masteruser" | "primaryuser" | "sentinel" => Treatment::Secret,
        _ if ends_with(&["auth", "pass", "password", "secret"]) => Treatment::Secret,
        "dir" | "replicaof" | "slaveof" | "pidfile" | "logfile" | "daemonize" | "supervised"
        | "unixsocket" | "bind-source-addr" | "preload-file" => Treatment::Local,
        _ if name.contains("-announce-") || name.ends_with("cpulist") => Treatment::Local,
        _ => Treatment::Keep,
    }
}

/// The text of a config file.
pub fn settings_of(statements: &[Words]) -> String {
    let mut lines = Vec::new();
    let mut left_out = BTreeSet::new();
    let mut new_names = BTreeSet::new();
    for words in statements {
        let [name, values @ ..] = &words[..] else { continue };
        let name = quote_word(&name.to_ascii_lowercase());
        let is_unset = values.iter().all(|value| matches!(&value[..], b"" | b"0" | b"no"));
        match (treatment_of(&name), values) {
            (Treatment::Keep, _) => {
                let values: Vec<_> = values.iter().map(|value| quote_word(value)).collect();
                lines.push(format!("{name} {}", values.join(" ")));
            }
            (Treatment::InUsers, _) => {}
            (Treatment::Local, _) if is_unset => {}
            (Treatment::Local, _) => {
                left_out.insert(format!("# {name} is left out, as it belongs to one machine."));
            }
            (Treatment::Rename, [old, new]) => {
                if !new_names.contains(&old.to_ascii_lowercase()) {
                    if !new.is_empty() {
                        lines.push(
                            "# Its new name is a secret, so this command is disabled:".into(),
                        );
                    }
                    lines.push(format!("{name} {} \"\"", quote_word(old)));
                }
                new_names.insert(new.to_ascii_lowercase());
            }
            (Treatment::Secret | Treatment::Rename, _) => {
                left_out.insert(format!("# {name} is left out, as it is a secret. Set it again."));
            }
        }
    }
    lines.push(format!("aclfile {USERS_FILE}"));
    left_out.into_iter().chain(lines).map(|line| line + "\n").collect()
}

/// The statements that give these values of `CONFIG GET`, as Redis 6.2 and all later servers read them.
pub fn statements_of(values: &[(&[u8], &[u8])]) -> Vec<Words> {
    // Before this directive came, in Redis 7.0, an empty `bind` meant every address, and not none.
    let is_empty_bind_none = values.iter().any(|(name, _)| name == b"bind-source-addr");
    let mut statements = Vec::new();
    for &(name, value) in values {
        let words: Vec<_> = value.split_str(" ").collect();
        let per_line = match name {
            // It is for debugging, and Redis 6.2 takes it from no file.
            b"watchdog-period" => continue,
            b"save" => 2,
            b"client-output-buffer-limit" => 4,
            b"bind" if is_empty_bind_none => words.len(),
            b"latency-tracking-info-percentiles" => words.len(),
            // For all others, empty is the default, which not every server takes from a file.
            _ if value.is_empty() => continue,
            b"bind" | b"rdma-bind" | b"oom-score-adj-values" => words.len(),
            b"shutdown-on-sigint" | b"shutdown-on-sigterm" => words.len(),
            _ => {
                statements.push(vec![name.into(), value.into()]);
                continue;
            }
        };
        for line in words.chunks(per_line) {
            statements.push([&[name], line].concat().into_iter().map(Vec::from).collect());
        }
    }
    statements
}
