//! What each command and snapshot asks of a replica, and what each server can take.
//!
//! Redis and Valkey pass over a command from their primary that they cannot run, and go on
//! acknowledging. So a replica must never be sent one.

use amber_rdb::payload::Payload;
use amber_rdb::support::Module;
use amber_rdb::{Kind, Version};
use amber_resp::{parse_command, parse_i64};
use bstr::ByteSlice;

use crate::Refusal;

/// Redis refuses to give a field a later expiry.
const LATEST_FIELD_EXPIRY_IN_REDIS: i64 = (1 << 46) - 1;

bitflags::bitflags! {
    /// What a server has beyond Redis 6.2. A server's name stands for its RDB version, and for
    /// the commands that came with it and have no flag of their own.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct Features: u32 {
        const REDIS_7_0 = 1 << 0;
        const REDIS_7_2 = 1 << 1;
        const REDIS_7_4 = 1 << 2;
        const REDIS_8_6 = 1 << 3;
        const REDIS_8_8 = 1 << 4;
        const VALKEY_9 = 1 << 5;
        /// Redis 7.4 and Valkey 9.
        const FIELD_TTLS = 1 << 6;
        /// With `HGETEX` and `HGETDEL`: Redis 8.0 and Valkey 9.
        const HSETEX = 1 << 7;
        /// With `SET … IFEQ`: Redis 8.6 and Valkey 9.
        const MSETEX = 1 << 8;
        /// Valkey's name `server`, in a function library.
        const SERVER_IN_LUA = 1 << 9;
        /// Any command that the table does not name.
        const AMBERKV = 1 << 10;

        const BLOOM = 1 << 16;
        const JSON = 1 << 17;
        const TIME_SERIES = 1 << 18;
        const SEARCH = 1 << 19;
        const VECTOR_SETS = 1 << 20;
        /// Every other module, so a server that has loaded the data of one has not shown this.
        const OTHER_MODULES = 1 << 21;
    }
}

impl Features {
    /// Those of the oldest server that loads this version.
    pub(crate) fn of_server(version: Version) -> Self {
        let added = [
            (Version::REDIS_7_0, Self::REDIS_7_0),
            (Version::REDIS_7_2, Self::REDIS_7_2),
            (Version::REDIS_7_4, Self::REDIS_7_4 | Self::FIELD_TTLS),
            (Version::REDIS_8_6, Self::REDIS_8_6 | Self::HSETEX | Self::MSETEX),
            (Version::REDIS_8_8, Self::REDIS_8_8),
        ];
        if version.is_valkey() {
            let shared = Self::FIELD_TTLS | Self::HSETEX | Self::MSETEX;
            let own = Self::VALKEY_9 | Self::SERVER_IN_LUA;
            return Self::of_server(Version::REDIS_7_2) | shared | own;
        }
        let so_far = added.into_iter().filter(|(since, _)| since.number() <= version.number());
        so_far.map(|(_, features)| features).collect()
    }

    pub fn of_module(module: Module) -> Self {
        match module {
            Module::Bloom => Self::BLOOM,
            Module::Json => Self::JSON,
            Module::TimeSeries => Self::TIME_SERIES,
            Module::Search => Self::SEARCH,
            Module::VectorSets => Self::VECTOR_SETS,
            Module::Other => Self::OTHER_MODULES,
        }
    }

    /// Those that no version of a snapshot tells of.
    pub(crate) fn beside_versions() -> Self {
        Self::from_iter(Module::ALL.map(Self::of_module)) | Self::SERVER_IN_LUA
    }

    /// What it takes to load a function library.
    pub fn for_library(source: &[u8]) -> Self {
        Self::REDIS_7_0 | Self::SERVER_IN_LUA.when(source.contains_str("server.register_function"))
    }

    /// What it takes to apply a piece of the feed.
    pub(crate) fn for_stream(mut stream: &[u8]) -> Self {
        let mut needed = Self::empty();
        let mut words = Vec::new();
        let mut is_in_transaction = false;
        while let Ok(Some(len)) = parse_command(stream, &mut words) {
            let mut buffer = [0; MAX_NAME_LEN];
            match in_capitals(words[0], &mut buffer) {
                b"MULTI" => is_in_transaction = true,
                b"EXEC" => is_in_transaction = false,
                // Redis 6.2 has nobody to give it to, but would discard the transaction around it.
                b"SPUBLISH" => needed |= Self::REDIS_7_0.when(is_in_transaction),
                name => needed |= Self::for_command(name, &words[1..]),
            }
            words.clear();
            stream = &stream[len..];
        }
        needed
    }

    /// The table. Beside our own effects, it has what a replica passes on from Redis or Valkey.
    #[rustfmt::skip]
    fn for_command(name: &[u8], args: &[&[u8]]) -> Self {
        let has = |from: usize, options: &[&str]| {
            args.iter().skip(from).any(|word| options.iter().any(|option| is(word, option)))
        };
        match (name, args) {
            (b"SET", [_, _]) => Self::empty(),
            (b"SET", _) => {
                Self::MSETEX.when(has(2, &["IFEQ"]))
                    | Self::REDIS_8_6.when(has(2, &["IFNE", "IFDEQ", "IFDNE"]))
            }
            (b"EXPIRE" | b"PEXPIRE" | b"EXPIREAT" | b"PEXPIREAT", _) => {
                Self::REDIS_7_0.when(args.len() > 2)
            }
            (b"RESTORE" | b"RESTORE-ASKING", [_, _, payload, ..]) => Self::for_payload(payload),
            (b"BITOP", [operation, ..]) => {
                Self::REDIS_8_6.when(!["AND", "OR", "XOR", "NOT"].iter().any(|old| is(operation, old)))
            }
            (b"ZUNIONSTORE" | b"ZINTERSTORE", _) => {
                let counts = |pair: &[&[u8]]| is(pair[0], "AGGREGATE") && is(pair[1], "COUNT");
                Self::REDIS_8_8.when(args.windows(2).any(counts))
            }
            (b"GEOSEARCHSTORE", _) => Self::VALKEY_9.when(has(2, &["BYPOLYGON"])),
            (b"LMPOP" | b"ZMPOP", _) => Self::REDIS_7_0,
            (b"MSETEX", _) => Self::MSETEX,
            (b"DELEX", _) => Self::REDIS_8_6,
            (b"DELIFEQ", _) => Self::VALKEY_9,

            (b"HPEXPIREAT", [_, time, ..]) => {
                let is_too_late = parse_i64(time) > Some(LATEST_FIELD_EXPIRY_IN_REDIS);
                Self::FIELD_TTLS | Self::VALKEY_9.when(is_too_late)
            }
            (b"HEXPIRE" | b"HPEXPIRE" | b"HEXPIREAT" | b"HPERSIST", _) => Self::FIELD_TTLS,
            (b"HSETEX" | b"HGETEX" | b"HGETDEL", _) => {
                let mut options = args.iter().skip(1).take_while(|word| !is(word, "FIELDS"));
                Self::HSETEX | Self::VALKEY_9.when(options.any(|word| is(word, "NX") || is(word, "XX")))
            }

            (b"XADD" | b"XTRIM", [_, options @ ..]) => Self::for_stream_options(options),
            (b"XSETID", _) => Self::REDIS_7_0.when(args.len() > 2),
            (b"XGROUP", _) => Self::REDIS_7_0.when(has(4, &["ENTRIESREAD"])),
            (b"XDELEX" | b"XACKDEL" | b"XCFGSET" | b"XIDMPRECORD", _) => Self::REDIS_8_6,
            (b"XNACK", _) => Self::REDIS_8_8,

            (b"FUNCTION", [action, .., source]) if is(action, "LOAD") => Self::for_library(source),
            (b"FUNCTION", [action, payload, ..]) if is(action, "RESTORE") => {
                let sources = Payload::verify(payload).and_then(Payload::functions);
                let sources = sources.iter().flatten();
                sources.fold(Self::REDIS_7_0 | Self::for_payload(payload), |needed, source| {
                    needed | Self::for_library(source)
                })
            }
            (b"FUNCTION", _) => Self::REDIS_7_0,
            (
                b"ARSET" | b"ARMSET" | b"ARINSERT" | b"ARRING" | b"ARSEEK" | b"ARDEL" | b"ARDELRANGE",
                _,
            ) => Self::REDIS_8_8,

            (
                b"SELECT" | b"PING" | b"REPLCONF" | b"PUBLISH" | b"CLUSTER" | b"EVAL" | b"EVALSHA"
                | b"SCRIPT" | b"DEL" | b"UNLINK" | b"RENAME" | b"RENAMENX" | b"COPY" | b"MOVE"
                | b"PERSIST" | b"TOUCH" | b"SORT" | b"SWAPDB" | b"FLUSHDB" | b"FLUSHALL" | b"SETNX"
                | b"SETEX" | b"PSETEX" | b"GETSET" | b"GETDEL" | b"GETEX" | b"MSET" | b"MSETNX"
                | b"APPEND" | b"SETRANGE" | b"INCR" | b"DECR" | b"INCRBY" | b"DECRBY"
                | b"INCRBYFLOAT" | b"SETBIT" | b"BITFIELD" | b"PFADD" | b"PFCOUNT" | b"PFMERGE"
                | b"PFDEBUG" | b"LPUSH" | b"RPUSH" | b"LPUSHX" | b"RPUSHX" | b"LINSERT" | b"LSET"
                | b"LREM" | b"LTRIM" | b"LPOP" | b"RPOP" | b"LMOVE" | b"RPOPLPUSH" | b"SADD"
                | b"SREM" | b"SMOVE" | b"SUNIONSTORE" | b"SINTERSTORE" | b"SDIFFSTORE" | b"HSET"
                | b"HMSET" | b"HSETNX" | b"HINCRBY" | b"HDEL" | b"ZADD" | b"ZINCRBY" | b"ZREM"
                | b"ZREMRANGEBYRANK" | b"ZREMRANGEBYSCORE" | b"ZREMRANGEBYLEX" | b"ZPOPMIN"
                | b"ZPOPMAX" | b"ZRANGESTORE" | b"ZDIFFSTORE" | b"GEOADD" | b"GEORADIUS"
                | b"GEORADIUSBYMEMBER" | b"XDEL" | b"XACK" | b"XCLAIM",
                _,
            ) => Self::empty(),
            _ => Module::of_command(name).map_or(Self::AMBERKV, Self::of_module),
        }
    }

    /// The options of `XADD` and `XTRIM`, which end at the entry's ID.
    fn for_stream_options(mut options: &[&[u8]]) -> Self {
        while let [word, rest @ ..] = options {
            options = match (in_capitals(word, &mut [0; MAX_NAME_LEN]), rest) {
                (b"IDMP" | b"IDMPAUTO" | b"KEEPREF" | b"DELREF" | b"ACKED", _) => {
                    return Self::REDIS_8_6;
                }
                (b"NOMKSTREAM", _) => rest,
                (b"MAXLEN" | b"MINID", [b"=" | b"~", _, rest @ ..]) => rest,
                (b"MAXLEN" | b"MINID" | b"LIMIT", [_, rest @ ..]) => rest,
                _ => break,
            };
        }
        Self::empty()
    }

    fn for_payload(payload: &[u8]) -> Self {
        let Ok(payload) = Payload::verify(payload) else { return Self::AMBERKV };
        let kind = payload.value().and_then(|value| value.read()).map(|value| value.kind());
        let of_type = match kind {
            Ok(Kind::Module(id)) => Self::of_module(Module::of_id(id)),
            Ok(Kind::Array) => Self::REDIS_8_8,
            _ => Self::empty(),
        };
        let version = payload.version();
        // No setting says that a replica is Redis 8.10 or Valkey 9.2, whose payloads we pass on.
        let is_too_new = version.has_templates() || version.has_valkey_9_2_types();
        Self::of_server(version) | of_type | Self::AMBERKV.when(is_too_new)
    }

    /// These if the condition holds, and otherwise none.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::empty() }
    }

    /// What a replica that lacks these is told. After any other kind of error,
    /// Redis would try again with `SYNC`, as if it held nothing.
    pub(crate) fn refusal(self) -> Refusal {
        macro_rules! lacks {
            ($what:literal, $way_out:literal) => {
                concat!("NOMASTERLINK The replica is not known to support ", $what, ". ", $way_out)
            };
        }
        macro_rules! lacks_module {
            ($what:literal, $name:literal) => {
                concat!(
                    lacks!($what, "If it is a Redis that does, add "),
                    $name,
                    " to replicas-have-modules on its primary"
                )
            };
        }
        let texts = [
            (Self::BLOOM, lacks_module!("Bloom filters and the other types of RedisBloom", "bf")),
            (Self::JSON, lacks_module!("JSON", "ReJSON")),
            (Self::TIME_SERIES, lacks_module!("time series", "timeseries")),
            (Self::SEARCH, lacks_module!("search indexes", "search")),
            (Self::VECTOR_SETS, lacks_module!("vector sets", "vectorset")),
            (Self::OTHER_MODULES, lacks_module!("all modules whose data is carried", "others")),
            (
                Self::VALKEY_9 | Self::SERVER_IN_LUA,
                lacks!("what only Valkey has", "Use Valkey 9 or AmberKV as the replica"),
            ),
            (
                Self::REDIS_8_8,
                lacks!(
                    "what came with Redis 8.8, such as arrays",
                    "If it is Redis 8.8 or later, set rdb-version 14 on its primary"
                ),
            ),
            (
                Self::REDIS_8_6 | Self::HSETEX | Self::MSETEX,
                lacks!(
                    "what came with Redis 8, such as XADD IDMP",
                    "If it is Redis 8.6 or later, set rdb-version 13 on its primary"
                ),
            ),
            (
                Self::REDIS_7_4 | Self::FIELD_TTLS,
                lacks!(
                    "what came with Redis 7.4, such as the TTLs of hash fields",
                    "If it is Redis 7.4 or later, set rdb-version 12 on its primary"
                ),
            ),
            (
                Self::REDIS_7_2,
                lacks!(
                    "the payloads of Redis 7.2",
                    "If it is Redis 7.2 or later, set rdb-version 11 on its primary"
                ),
            ),
            (
                Self::REDIS_7_0,
                lacks!(
                    "what came with Redis 7.0, such as functions",
                    "If it is Redis 7.0 or later, set rdb-version 10 on its primary"
                ),
            ),
        ];
        let other = lacks!("a command of the primary", "Use AmberKV as the replica");
        let found = texts.into_iter().find(|&(features, _)| self.intersects(features));
        Refusal(found.map_or(other, |(_, text)| text))
    }
}

/// No word in the table is longer.
const MAX_NAME_LEN: usize = 20;

fn in_capitals<'a>(word: &[u8], buffer: &'a mut [u8; MAX_NAME_LEN]) -> &'a [u8] {
    let Some(capitals) = buffer.get_mut(..word.len()) else { return b"" };
    capitals.copy_from_slice(word);
    capitals.make_ascii_uppercase();
    capitals
}

fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}
