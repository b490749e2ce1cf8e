//! The logged commands that a server takes from a client only in another form, or answers with an
//! error although they have done their work.

use amber_cli::{Failure, warn};
use amber_client::{Recipient, refusal};
use amber_resp::client::Value;

use crate::Entry;

const RECORD: &[u8] = b"XIDMPRECORD";

#[derive(Default)]
pub(super) struct ClientForm {
    /// Whether the server knows idempotent `XADD`. It is asked at the first.
    has_idempotency: Option<bool>,
}

impl ClientForm {
    /// Must come before [`Self::of`] is asked for one of `entries`. Nothing may be queued.
    pub(super) fn prepare(
        &mut self,
        server: &mut Recipient,
        entries: &[Entry<'_>],
    ) -> Result<(), Failure> {
        let is_idempotent = |entry: &Entry<'_>| IdempotentAdd::parse(entry.args).is_some();
        if self.has_idempotency.is_none() && entries.iter().any(is_idempotent) {
            let described = server.call(&[b"COMMAND", b"INFO", RECORD])?;
            let is_unknown = described.as_items() == Some(&[Value::Null]);
            if is_unknown {
                warn(format_args!(
                    "aof-tools: {} has no XADD IDMP. It gets the entries, but will not recognise \
                     their repeats",
                    server.name()
                ));
            }
            self.has_idempotency = Some(!is_unknown);
        }
        Ok(())
    }

    /// The commands to send in place of `args`, unless those can be sent as they are.
    pub(super) fn of<'a>(&self, args: &[&'a [u8]]) -> Option<Vec<Vec<&'a [u8]>>> {
        let IdempotentAdd { option, id } = IdempotentAdd::parse(args)?;
        let key = args[1];
        // Redis logs the repeats that it suppressed, and they alone keep their `*`.
        if id == b"*" {
            return Some(vec![vec![b"EXISTS", key]]);
        }
        let mut commands = vec![[&args[..option.start], &args[option.end..]].concat()];
        if let [_, producer, mark] = args[option]
            && self.has_idempotency == Some(true)
        {
            commands.push(vec![RECORD, key, producer, mark, id]);
        }
        Some(commands)
    }
}

/// An `XADD` with `IDMP` or `IDMPAUTO`, which a client may not give an id.
struct IdempotentAdd<'a> {
    /// Where that option and its values are.
    option: std::ops::Range<usize>,
    id: &'a [u8],
}

impl<'a> IdempotentAdd<'a> {
    fn parse(args: &[&'a [u8]]) -> Option<Self> {
        if !args[0].eq_ignore_ascii_case(b"XADD") {
            return None;
        }
        let (mut index, mut option) = (2, None);
        loop {
            let word = args.get(index)?.to_ascii_uppercase();
            let len = match word.as_slice() {
                b"NOMKSTREAM" | b"KEEPREF" | b"DELREF" | b"ACKED" => 1,
                b"MAXLEN" | b"MINID" if matches!(*args.get(index + 1)?, b"=" | b"~") => 3,
                b"MAXLEN" | b"MINID" | b"LIMIT" | b"IDMPAUTO" => 2,
                b"IDMP" => 3,
                _ => return Some(Self { option: option?, id: args[index] }),
            };
            if word.starts_with(b"IDMP") {
                option = Some(index..index + len);
            }
            index += len;
        }
    }
}

/// The error in the reply to a logged command or transaction, unless that has done its work.
pub(super) fn failure_in(reply: &Value) -> Option<String> {
    const HARMLESS: [&str; 3] = [
        // The write was made, and its counter has stopped at the highest value.
        "CMS: INCRBY overflow",
        // Of `XIDMPRECORD`: the entry was trimmed at once, or the server remembers an earlier one.
        "ERR No such message in stream",
        "ERR IID already exists",
    ];
    match reply {
        Value::Array(replies) => replies.iter().find_map(failure_in),
        _ => refusal(reply).filter(|error| !HARMLESS.iter().any(|start| error.starts_with(start))),
    }
}
