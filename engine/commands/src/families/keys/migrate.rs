//! `MIGRATE`. The server waits for the target and its replicas, so each key is on one of the two or on both.

use std::time::Duration;

use amber_resp::write_command;
use amber_store::snapshot::dump;

use crate::families::prelude::*;
use crate::table::{Begin, Find, KeyList};
use crate::{Address, Migration};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
/// However short `cluster-node-timeout` is, the replicas of a target may be given this long.
const MIN_REPLICA_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn row() -> Row {
    Row::new("migrate", AtLeast(6), WRITE | Flags::EXPORTS_KEYS, migrate)
        .tips(Tips::VARIES)
        .secrets(Secrets::TargetLogin)
        .key(3, RW | ACCESS | DELETE)
        .key_spec(Begin::Unknown, Find::Unknown, RW | ACCESS | DELETE | KeyFlags::INCOMPLETE)
        .keys_found_by(migrated_keys)
        .acl(Categories::DANGEROUS)
}

#[derive(Default)]
struct Request<'a> {
    keys: Args<'a>,
    keeps_keys: bool,
    replaces: bool,
    login: Vec<&'a [u8]>,
}

impl<'a> Request<'a> {
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        let mut request = Self { keys: &args[3..4], ..Self::default() };
        let mut options = Options::new(&args[6..]);
        while let Some(keyword) = options.keyword() {
            match keyword.as_bytes() {
                b"COPY" => request.keeps_keys = true,
                b"REPLACE" => request.replaces = true,
                b"AUTH" => request.login = vec![b"AUTH", options.value()?],
                b"AUTH2" => request.login = vec![b"AUTH", options.value()?, options.value()?],
                b"KEYS" if args[3].is_empty() => {
                    return Ok(Self { keys: options.rest(), ..request });
                }
                b"KEYS" => {
                    return Err(Error::fixed(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the \
                         empty string",
                    ));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(request)
    }
}

fn migrate(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = Request::parse(args)?;
    let timeout = args::int(args[5])?.try_into().ok().filter(|millis| *millis > 0);
    let timeout = timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    args::int(args[4])?;
    let target =
        Address::parse(args[1], args[2]).or(Err(Error::fixed("ERR Invalid target address")))?;
    let (keys, restores) = restores(cx, &request)?;
    if keys.is_empty() {
        cx.reply.simple("NOKEY");
        return Ok(());
    }
    let greeting = [request.login, vec![b"SELECT", args[4]]];
    let needed = cx.db.store().take_needed_offset();
    cx.db.store().need_offset(needed);
    let migration = Migration {
        target,
        timeout,
        greeting: greeting.iter().filter(|words| !words.is_empty()).map(Vec::as_slice).collect(),
        restores: &restores,
        keys: &keys,
        needed,
        replica_timeout: (!request.keeps_keys).then(|| replica_timeout(cx, timeout)),
    };
    let (host, data) = cx.host_and_data();
    let answers = host.migrate(data, &migration);
    for (key, _) in keys.iter().zip(&answers).filter(|(_, answer)| answer.is_ok()) {
        if !request.keeps_keys {
            cx.delete_as_del(key);
        }
    }
    answers.into_iter().collect::<Outcome>()?;
    cx.reply.ok();
    Ok(())
}

/// A node is silent on the bus while it waits, and must not be replaced for another's replica.
fn replica_timeout(cx: &Context<'_>, timeout: Duration) -> Duration {
    let Some(cluster) = &cx.shared.cluster else { return timeout };
    let node_timeout = Duration::from_millis(cluster.settings().node_timeout_millis.unsigned_abs());
    timeout.min(MIN_REPLICA_TIMEOUT.max(node_timeout / 2))
}

/// The keys that are there, and a command for each that makes it on the target.
fn restores<'a>(
    cx: &mut Context<'_>,
    request: &Request<'a>,
) -> Result<(Vec<&'a [u8]>, Vec<u8>), Error> {
    let name: &[u8] = if cx.shared.cluster.is_some() { b"RESTORE-ASKING" } else { b"RESTORE" };
    let (now, format) = (cx.db.now(), cx.shared.settings.dump);
    let (mut keys, mut commands) = (Vec::new(), Vec::new());
    for &key in request.keys {
        let Some(stored) = cx.db.read(key) else { continue };
        let payload = dump(stored, format).map_err(|error| Error::new(format!("ERR {error}")))?;
        // A period, as the target's clock may differ.
        let ttl = stored.expiry().map_or(0, |expiry| (expiry - now).max(1)).to_string();
        let words = [name, key, ttl.as_bytes(), &payload, b"REPLACE"];
        write_command(&mut commands, &words[..4 + usize::from(request.replaces)]);
        keys.push(key);
    }
    Ok((keys, commands))
}

fn migrated_keys(args: Args<'_>) -> KeyList {
    let mut next = 6;
    let keys = loop {
        let Some(option) = args.get(next) else { break 3..4 };
        next += match Keyword::new(option).as_bytes() {
            b"KEYS" => break next + 1..args.len(),
            b"AUTH" => 2,
            b"AUTH2" => 3,
            _ => 1,
        };
    };
    keys.map(|index| (index, RW | ACCESS | DELETE)).collect()
}
