//! Why a dump or a log does not load, and the way out.

use std::path::Path;

use super::{DEFAULT_DATABASES, is_foreign_format};
use crate::Error;

/// Why loading stopped, and where in its file.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unloadable {
    #[error("damaged at byte {offset}: {problem}")]
    Damaged { offset: u64, problem: String },
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
}

impl From<Error> for Unloadable {
    fn from(error: Error) -> Self {
        let offset = error.offset();
        let problem = error.cause().to_string();
        if is_foreign_format(error.cause()) {
            return Unsupported { offset, problem, remedy: Remedy::OtherRelease, databases: 0 }
                .into();
        }
        Self::Damaged { offset, problem }
    }
}

/// Intact, but not for this server: a module's metadata, an unknown command, a database too many.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot load what is at byte {offset}: {problem}")]
pub struct Unsupported {
    pub offset: u64,
    pub problem: String,
    pub remedy: Remedy,
    /// How many databases all of the data needs.
    pub databases: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    MoreDatabases {
        available: usize,
    },
    /// Convert it, with this after `--drop`.
    Drop(String),
    /// Convert it, which loses nothing.
    Convert,
    /// Convert a log without the commands that fail.
    SkipCommands,
    /// The same, or have Redis turn its modules' commands into data, which can be carried.
    RewriteInRedis,
    /// No option of a conversion names them.
    RemoveKeys,
    /// Our tools cannot read it either.
    OtherRelease,
}

impl Unsupported {
    /// What to do about the dump at `path`, in sentences.
    pub fn way_out_of_dump(&self, path: &Path) -> String {
        let (copy, drop) = match &self.remedy {
            Remedy::Drop(words) => ("without what AmberKV cannot hold", format!(" --drop {words}")),
            Remedy::Convert => ("that AmberKV loads", String::new()),
            _ => return self.way_without_converting(),
        };
        format!(
            "To make a copy {copy}, run `rdb-tools convert {} --to amberkv\
             {drop} -o converted.rdb`. Then put that in the dump's place{}.",
            shell_word(path),
            self.many_databases(", and start the server with `--databases ", "`"),
        )
    }

    /// What to do about the log at `path`, in sentences.
    pub fn way_out_of_log(&self, path: &Path) -> String {
        let (left_out, drop) = match &self.remedy {
            Remedy::Drop(words) => (
                "what AmberKV cannot hold, and the commands that then fail",
                format!(" --drop {words}"),
            ),
            Remedy::Convert => ("this base's format, and any commands that fail", String::new()),
            Remedy::SkipCommands | Remedy::RewriteInRedis => {
                ("the commands that fail", String::new())
            }
            _ => return self.way_without_converting(),
        };
        let databases = self.many_databases(" --databases ", "");
        let without_loss = match self.remedy {
            Remedy::RewriteInRedis => {
                "To keep the module's data, start the Redis that wrote the log, stop the clients \
                 that use the module, and run `BGREWRITEAOF` under `aof-use-rdb-preamble yes`. When \
                 that has finished, stop Redis. AmberKV then carries the data, without its commands. "
            }
            _ => "",
        };
        format!(
            "{without_loss}To make a new data folder without {left_out}, run `aof-tools convert {} --to amberkv\
             {drop} --skip-failing{databases} --format aof -o converted`. Then start the server with \
             `--dir converted{databases}`.",
            shell_word(path),
        )
    }

    fn way_without_converting(&self) -> String {
        let databases = self.databases;
        match self.remedy {
            Remedy::MoreDatabases { available } => {
                let in_cluster = " A node of a cluster has one database, whatever that says.";
                format!(
                    "Start the server with `--databases {databases}`, or put `databases {databases}` \
                     in its config file.{}",
                    if available == 1 { in_cluster } else { "" }
                )
            }
            Remedy::OtherRelease => "Use a release of AmberKV that reads this format. Or load the \
                data in the server that wrote it, and copy the keys from there."
                .into(),
            _ => "Remove it with the server that wrote the file, and have that one write it anew."
                .into(),
        }
    }

    /// The number of databases between two texts, or nothing if the default is enough.
    fn many_databases(&self, before: &str, after: &str) -> String {
        match self.databases {
            ..=DEFAULT_DATABASES => String::new(),
            count => format!("{before}{count}{after}"),
        }
    }
}

/// A path as one word of a command that is to be pasted into a shell.
pub fn shell_word(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-".contains(byte);
    match path.to_str() {
        Some(text) if bytes.iter().all(is_plain) => text.to_owned(),
        Some(text) if !text.contains(char::is_control) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}
