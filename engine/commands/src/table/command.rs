//! What is known of a command, but for its handler.

use bitflags::bitflags;

use super::Tips;
use super::keys::{KeyFinder, KeyList, KeySpec};
use crate::args::Args;

/// Why a cluster refuses a command, and for which arguments.
#[derive(Clone, Copy)]
pub(crate) struct ClusterRefusal {
    pub(crate) text: &'static str,
    pub(crate) applies: fn(Args<'_>) -> bool,
}

/// Which words of a request may be a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Secrets {
    None,
    AllArguments,
    /// The user and the password after `AUTH`.
    Login,
    /// The password after `AUTH`, or the user and the password after `AUTH2`.
    TargetLogin,
    /// The values of some directives.
    Directives,
    /// Those of the request that it quotes.
    OfQuotedRequest,
}

/// How the first argument names the script that a command runs.
#[derive(Debug, Clone, Copy)]
pub(crate) enum ScriptArgument {
    Source,
    Sha,
    Function,
}

/// The number of words, the command's name included.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Arity {
    Exactly(usize),
    AtLeast(usize),
}

impl Arity {
    #[inline]
    pub(crate) fn allows(self, words: usize) -> bool {
        match self {
            Self::Exactly(count) => words == count,
            Self::AtLeast(count) => words >= count,
        }
    }
}

bitflags! {
    /// In lower case, these are the names that `COMMAND` shows.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        /// May take more memory.
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        /// Runs while the data is being loaded.
        const LOADING = 1 << 7;
        /// Runs on a replica whose data is stale.
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const NO_MANDATORY_KEYS = 1 << 13;
        const NO_ASYNC_LOADING = 1 << 14;
        const NO_MULTI = 1 << 15;
        const MOVABLEKEYS = 1 << 16;
        /// Runs while a script is busy.
        const ALLOW_BUSY = 1 << 17;
        /// Is no write, yet may have effects.
        const MAY_REPLICATE = 1 << 18;
        /// Runs at once inside `MULTI`.
        const NOT_QUEUED = 1 << 19;
        /// Runs on a RESP2 connection that has subscriptions.
        const WHILE_SUBSCRIBED = 1 << 20;
        /// Runs the queued commands, and so is admitted, paused and routed as they would be.
        const RUNS_QUEUE = 1 << 21;
        /// Runs on a replica's connection.
        const FROM_REPLICA = 1 << 22;
        /// Lets the next request use a slot that is being imported.
        const ASKS = 1 << 23;
        /// May itself use a slot that is being imported.
        const IMPORTS_KEYS = 1 << 24;
        /// Runs on either side of a slot that is being moved.
        const EXPORTS_KEYS = 1 << 25;
        /// Its first argument is a channel.
        const TO_CHANNEL = 1 << 26;
        /// All its arguments are channels that it begins to listen to.
        const JOINS_CHANNELS = 1 << 27;
        /// The same for patterns.
        const JOINS_PATTERNS = 1 << 28;
    }

    /// The ACL categories.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Categories: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
        const ARRAY = 1 << 21;
        const JSON = 1 << 22;
        const TIMESERIES = 1 << 23;
        const BLOOM = 1 << 24;
        const CUCKOO = 1 << 25;
        const CMS = 1 << 26;
        const TOPK = 1 << 27;
        const TDIGEST = 1 << 28;
        /// It has no commands here, and lets the users of a Redis with search be read.
        const SEARCH = 1 << 29;
    }
}

impl Categories {
    /// Those that a container's `HELP` shares with its other subcommands.
    pub(crate) const TOPICS: Self =
        Self::KEYSPACE.union(Self::STREAM).union(Self::CONNECTION).union(Self::SCRIPTING);
}

impl Flags {
    /// Those from `MAY_REPLICATE` on are ours alone, and `COMMAND` leaves them out.
    pub(crate) const UNLISTED: Self = Self::from_bits_truncate(!(Self::MAY_REPLICATE.bits() - 1));
}

impl Categories {
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        Self::from_name(&str::from_utf8(name).ok()?.to_ascii_uppercase())
    }

    /// In lower case.
    pub(crate) fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_ascii_lowercase())
    }
}

pub(crate) struct Command {
    /// In lower case. A subcommand is named as `client|id`, and its container needs no row.
    pub(crate) name: &'static str,
    pub(crate) arity: Arity,
    pub(crate) flags: Flags,
    pub(crate) categories: Categories,
    pub(crate) tips: Tips,
    pub(crate) key_specs: Vec<KeySpec>,
    pub(crate) key_finder: Option<KeyFinder>,
    pub(crate) cluster_refusal: Option<ClusterRefusal>,
    pub(crate) secrets: Secrets,
    /// For a command whose script may write.
    pub(crate) script_argument: Option<ScriptArgument>,
    /// A subcommand's arguments and purpose, for its container's `HELP`.
    pub(crate) help: (&'static str, &'static str),
    /// Its family's name.
    pub(crate) group: &'static str,
    /// Its place in the table.
    pub(crate) id: usize,
    /// The argument worth prefetching, or 0.
    pub(crate) first_key: usize,
    pub(super) subcommands: Vec<usize>,
}

impl Command {
    pub(crate) fn new(name: &'static str, arity: Arity, flags: Flags) -> Self {
        Self {
            name,
            arity,
            flags,
            categories: implied_categories(flags),
            tips: Tips::empty(),
            key_specs: Vec::new(),
            key_finder: None,
            cluster_refusal: None,
            secrets: Secrets::None,
            script_argument: None,
            help: ("", ""),
            group: "",
            id: 0,
            first_key: 0,
            subcommands: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn has_subcommands(&self) -> bool {
        !self.subcommands.is_empty()
    }

    #[inline]
    pub(crate) fn is(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    /// How many words of a request are its name.
    pub(crate) fn name_words(&self) -> usize {
        self.name.split('|').count()
    }

    /// `id` for `client|id`.
    pub(crate) fn short_name(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(_, subcommand)| subcommand)
    }

    /// `client` for `client|id`.
    pub(crate) fn container_name(&self) -> Option<&'static str> {
        self.name.split_once('|').map(|(container, _)| container)
    }

    pub(crate) fn may_take_memory(&self) -> bool {
        self.is(Flags::DENYOOM) || self.categories.contains(Categories::SCRIPTING)
    }

    /// `None` if the arguments are malformed.
    pub(crate) fn find_keys(&self, args: Args<'_>) -> Option<KeyList> {
        if let Some(finder) = self.key_finder {
            return Some(finder(args));
        }
        let mut keys = Vec::new();
        for spec in &self.key_specs {
            let Some(start) = spec.begin.locate(args) else { continue };
            let (first, end, step) = spec.find.span(args, start)?;
            if first > end || end > args.len() {
                return None;
            }
            keys.extend((first..end).step_by(step).map(|index| (index, spec.flags)));
        }
        Some(keys)
    }
}

fn implied_categories(flags: Flags) -> Categories {
    let implied = [
        (Flags::WRITE, Categories::WRITE),
        (Flags::READONLY, Categories::READ),
        (Flags::ADMIN, Categories::ADMIN | Categories::DANGEROUS),
        (Flags::PUBSUB, Categories::PUBSUB),
        (Flags::BLOCKING, Categories::BLOCKING),
    ];
    let speed = if flags.contains(Flags::FAST) { Categories::FAST } else { Categories::SLOW };
    let held = implied.into_iter().filter(|(flag, _)| flags.contains(*flag));
    held.map(|(_, categories)| categories).chain([speed]).collect()
}
