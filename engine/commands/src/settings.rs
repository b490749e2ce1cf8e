//! What the configuration decides about commands.

use amber_replication::ReplicationSettings;
use amber_resp::Limits;
use amber_store::snapshot::Format;
use amber_store::types::{bloom, cuckoo, time_series};

use crate::table::Table;
use crate::{
    ClientMemoryLimit, ClusterSettings, DiagnosticSettings, Notifications, OutputLimits, Renames,
};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    pub store: amber_store::Settings,
    /// The default user's password; empty for none.
    pub password: Vec<u8>,
    /// Whether a new user or selector may use every channel, or none.
    pub new_users_have_all_channels: bool,
    /// How many entries `ACL LOG` keeps.
    pub max_denials: usize,
    /// The longest argument, and the longest string that a command may make.
    pub max_bulk_len: usize,
    /// The most words of a request.
    pub max_words: usize,
    pub max_inline_len: usize,
    pub max_words_before_auth: usize,
    pub max_bulk_len_before_auth: usize,
    /// The longest reply of a command that can give the same value many times.
    pub max_repeating_reply: usize,
    /// How many bytes of a client's pattern may follow a star.
    pub max_glob_backtrack: usize,
    /// In bytes; 0 for no limit.
    pub max_memory: usize,
    pub max_client_memory: ClientMemoryLimit,
    /// For new filters, where the command does not say.
    pub bloom: bloom::Plan,
    pub cuckoo: cuckoo::Plan,
    /// A cuckoo filter with so many tables refuses to add.
    pub max_cuckoo_tables: usize,
    pub notifications: Notifications,
    /// Whether the log says who made each write.
    pub records_writers: bool,
    pub output_limits: OutputLimits,
    /// How many keys are remembered for clients that cache them; 0 for no limit.
    pub max_tracked_keys: usize,
    /// After how many milliseconds of a script other clients are answered `BUSY`; 0 for never.
    pub busy_reply_threshold: i64,
    /// The most bytes that an interpreter may hold; 0 for no limit.
    pub script_memory_limit: usize,
    pub diagnostics: DiagnosticSettings,
    pub renames: Renames,
    pub cluster: ClusterSettings,
    pub replication: ReplicationSettings,
    pub debug_command: Permission,
    /// Who may set directives that name files.
    pub protected_configs: Permission,
    /// For snapshots, `DUMP` payloads, and those that go into the log.
    pub dump: Format,
    pub time_series: time_series::Defaults,
}

impl Settings {
    pub(crate) fn new(table: &'static Table) -> Self {
        Self {
            store: amber_store::Settings::default(),
            password: Vec::new(),
            new_users_have_all_channels: false,
            max_denials: 128,
            max_bulk_len: Limits::DEFAULT.max_bulk_len,
            max_words: Limits::DEFAULT.max_words,
            max_inline_len: Limits::DEFAULT.max_inline_len,
            max_words_before_auth: Limits::DEFAULT.max_words_before_auth,
            max_bulk_len_before_auth: Limits::DEFAULT.max_bulk_len_before_auth,
            max_repeating_reply: 512 << 20,
            max_glob_backtrack: 1024,
            max_memory: 0,
            max_client_memory: ClientMemoryLimit::Bytes(0),
            bloom: bloom::Plan::default(),
            cuckoo: cuckoo::Plan::default(),
            max_cuckoo_tables: 32,
            notifications: Notifications::empty(),
            records_writers: true,
            output_limits: OutputLimits::default(),
            max_tracked_keys: 1_000_000,
            busy_reply_threshold: 5000,
            script_memory_limit: 1 << 30,
            diagnostics: DiagnosticSettings::default(),
            renames: Renames::new(table),
            cluster: ClusterSettings::default(),
            replication: ReplicationSettings::default(),
            debug_command: Permission::No,
            protected_configs: Permission::No,
            dump: Format::default(),
            time_series: time_series::Defaults::STANDARD,
        }
    }

    #[inline]
    pub(crate) fn request_limits(&self, authenticated: bool) -> Limits {
        Limits {
            max_words: self.max_words,
            max_bulk_len: self.max_bulk_len,
            max_inline_len: self.max_inline_len,
            authenticated,
            max_words_before_auth: self.max_words_before_auth,
            max_bulk_len_before_auth: self.max_bulk_len_before_auth,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    No,
    Yes,
    /// Only clients on this machine.
    Local,
}

impl Permission {
    pub(crate) fn allows(self, is_local: bool) -> bool {
        self == Self::Yes || (self == Self::Local && is_local)
    }
}
