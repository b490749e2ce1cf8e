//! The `#W` lines of a log, which say who made the writes after them. `docs/formats.md` has the
//! bytes.

use std::borrow::Cow;

use bstr::ByteSlice;

use crate::parse_command;

const PREFIX: &[u8] = b"#W ";
const LINE_END: &[u8] = b"\r\n";
const USER_FIELD: &[u8] = b"u=";
const NAME_FIELD: &[u8] = b"n=";
const REQUEST_FIELD: &[u8] = b"r=";
const DEFAULT_USER: &[u8] = b"default";
/// Of an escaped user, name or host. Three fit into the 1,023 bytes that Redis reads of a line.
const MAX_TEXT_LEN: usize = 256;
/// Of the argument of a [`Request`], which shares that line.
const MAX_ARGUMENT_LEN: usize = 128;
const CUT_MARK: &[u8] = b"...";

/// The line after which the writer is not known.
pub const UNKNOWN_WRITER_LINE: &[u8] = b"#W -\r\n";

/// What makes writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    Expiry,
    Eviction,
    /// The stream that a replica gets.
    Primary,
    /// Its own upkeep, as when a cluster's node drops a slot that it has lost.
    Server,
}

impl Origin {
    pub const ALL: [Self; 5] =
        [Self::Client, Self::Expiry, Self::Eviction, Self::Primary, Self::Server];

    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Expiry => "expiry",
            Self::Eviction => "eviction",
            Self::Primary => "primary",
            Self::Server => "server",
        }
    }

    /// The whole line for any origin but a client, which has [`client_line`].
    pub fn line(self) -> Vec<u8> {
        [PREFIX, self.name().as_bytes(), LINE_END].concat()
    }
}

/// Who made a write, as a log has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer<'a> {
    pub origin: Origin,
    /// The request's field with the space after it, or nothing.
    request: &'a [u8],
    /// The text of its line from there up to the port.
    head: &'a [u8],
    port: &'a [u8],
}

/// What was asked for, if the log has only its result, which other data would have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<'a> {
    /// The command's name, in lower case.
    pub name: &'a [u8],
    /// What the result does not tell, such as the amount of an increment. It may be empty.
    pub argument: &'a [u8],
}

impl<'a> Writer<'a> {
    /// Whether a whole `#` line is of this kind.
    #[inline]
    pub fn is_line(line: &[u8]) -> bool {
        line.starts_with(PREFIX) && line.ends_with(LINE_END)
    }

    /// `previous` is the writer before the line. `None` if it names none that this release knows.
    pub fn parse(line: &'a [u8], previous: Option<Self>) -> Option<Self> {
        let text = line.strip_prefix(PREFIX)?.strip_suffix(LINE_END)?;
        let space = text.strip_prefix(REQUEST_FIELD).and_then(|_| text.find_byte(b' '));
        let (request, text) = text.split_at(space.map_or(0, |space| space + 1));
        match split_port(text) {
            (b":", port) => Some(Self { port, ..previous.filter(Self::is_client)? }),
            (head, port) => Some(Self { request, port, ..Self::of_group(head)? }),
        }
    }

    /// Equal for writers that differ in their port alone, as the connections of one program do.
    pub fn group(&self) -> &'a [u8] {
        self.head
    }

    /// The writer of a [`Self::group`]. Its address is a host alone.
    pub fn of_group(head: &'a [u8]) -> Option<Self> {
        let is_named = |origin: &Origin| match origin {
            Origin::Client => head.ends_with(b":"),
            _ => last_word(head) == origin.name().as_bytes(),
        };
        let origin = Origin::ALL.into_iter().find(is_named)?;
        Some(Self { origin, request: b"", head, port: b"" })
    }

    /// The line that names it, whatever came before.
    pub fn line(&self) -> Vec<u8> {
        [PREFIX, self.request, self.head, self.port, LINE_END].concat()
    }

    pub fn request(&self) -> Option<Request<'a>> {
        let text = self.request.strip_prefix(REQUEST_FIELD)?.trim_ascii_end();
        let (name, argument) = text.split_once_str(",").unwrap_or((text, b""));
        Some(Request { name, argument })
    }

    pub fn user(&self) -> Option<Cow<'a, [u8]>> {
        self.field(USER_FIELD).or(self.is_client().then_some(DEFAULT_USER.into()))
    }

    /// What the client had set with `CLIENT SETNAME`.
    pub fn name(&self) -> Option<Cow<'a, [u8]>> {
        self.field(NAME_FIELD)
    }

    pub fn host(&self) -> Option<Cow<'a, [u8]>> {
        last_word(self.head).strip_suffix(b":").map(unescape)
    }

    /// As `CLIENT LIST` shows it.
    pub fn addr(&self) -> Option<Cow<'a, [u8]>> {
        let host = self.host()?;
        Some(if self.port.is_empty() { host } else { [&host, self.port].join(&b':').into() })
    }

    fn is_client(&self) -> bool {
        self.origin == Origin::Client
    }

    fn field(&self, name: &[u8]) -> Option<Cow<'a, [u8]>> {
        let (fields, _) = self.head.rsplit_once_str(" ")?;
        fields.split_str(" ").find_map(|field| field.strip_prefix(name)).map(unescape)
    }
}

/// The line for a client at `addr`, which is `HOST:PORT`. An empty `name` is none.
pub fn client_line(addr: &str, user: &[u8], name: &[u8]) -> Vec<u8> {
    let mut line = PREFIX.to_vec();
    for (field, value, implied) in [(USER_FIELD, user, DEFAULT_USER), (NAME_FIELD, name, b"")] {
        if value != implied {
            line.extend_from_slice(field);
            line.extend(escape(value));
            line.push(b' ');
        }
    }
    let (host, port) = addr.rsplit_once(':').unwrap_or(("unknown", "0"));
    line.extend(escape(host.as_bytes()));
    line.push(b':');
    line.extend_from_slice(port.as_bytes());
    line.extend_from_slice(LINE_END);
    line
}

impl Request<'_> {
    /// Its field, for [`with_request`]. An argument that cannot stand there as it is becomes `...`.
    pub fn field(self) -> Vec<u8> {
        let fits = self.argument.len() <= MAX_ARGUMENT_LEN && self.argument.iter().all(is_plain);
        let argument = if fits { self.argument } else { CUT_MARK };
        let comma: &[u8] = if argument.is_empty() { b"" } else { b"," };
        [REQUEST_FIELD, self.name, comma, argument, b" "].concat()
    }
}

/// A whole `line`, with the [field](Request::field) of a request added.
pub fn with_request(line: &[u8], field: &[u8]) -> Vec<u8> {
    [PREFIX, field, &line[PREFIX.len()..]].concat()
}

/// Appends a whole `line`, or its port alone if the whole line `previous` has all the rest.
#[inline]
pub fn write_writer_line(out: &mut Vec<u8>, line: &[u8], previous: &[u8]) {
    let colon = line.iter().rposition(|&byte| byte == b':');
    let is_alike = |&colon: &usize| {
        let rest = previous.strip_prefix(&line[..=colon]);
        rest.is_some_and(|rest| rest.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'\r' | b'\n')))
    };
    match colon.filter(is_alike) {
        Some(colon) => {
            out.extend_from_slice(PREFIX);
            out.extend_from_slice(&line[colon..]);
        }
        None => out.extend_from_slice(line),
    }
}

/// The commands alone, of whole commands and the lines between them.
pub fn without_writer_lines(mut effects: &[u8]) -> Vec<u8> {
    let mut commands = Vec::with_capacity(effects.len());
    let mut words = Vec::new();
    loop {
        while effects.starts_with(PREFIX) {
            effects = effects.split_once_str(LINE_END).unwrap_or_default().1;
        }
        let Ok(Some(len)) = parse_command(effects, &mut words) else { return commands };
        commands.extend_from_slice(&effects[..len]);
        effects = &effects[len..];
        words.clear();
    }
}

/// What a log gives back of a user, name or host: a long one is cut.
pub fn as_recorded(text: &[u8]) -> Vec<u8> {
    unescape(&escape(text)).into_owned()
}

/// Splits after the last `:`, if only digits follow it.
fn split_port(text: &[u8]) -> (&[u8], &[u8]) {
    let digits = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    match text.split_at(text.len() - digits) {
        (head @ [.., b':'], port) => (head, port),
        _ => (text, b""),
    }
}

fn last_word(text: &[u8]) -> &[u8] {
    text.rsplit_once_str(" ").map_or(text, |(_, word)| word)
}

/// `#` and `*` are not, since a search past damage takes them for the start of something.
fn is_plain(byte: &u8) -> bool {
    byte.is_ascii_graphic() && !b"%#*".contains(byte)
}

fn escape(text: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    let mut len_if_cut = 0;
    for &byte in text {
        if is_plain(&byte) {
            escaped.push(byte);
        } else {
            escaped.extend_from_slice(format!("%{byte:02x}").as_bytes());
        }
        if escaped.len() + CUT_MARK.len() <= MAX_TEXT_LEN {
            len_if_cut = escaped.len();
        } else if escaped.len() > MAX_TEXT_LEN {
            return [&escaped[..len_if_cut], CUT_MARK].concat();
        }
    }
    escaped
}

fn unescape(mut escaped: &[u8]) -> Cow<'_, [u8]> {
    if !escaped.contains(&b'%') {
        return escaped.into();
    }
    let digit = |digit: u8| char::from(digit).to_digit(16);
    let mut text = Vec::new();
    while let [first, rest @ ..] = escaped {
        if let [b'%', high, low, ref after @ ..] = *escaped
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            text.push((high * 16 + low) as u8);
            escaped = after;
        } else {
            text.push(*first);
            escaped = rest;
        }
    }
    text.into()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_has_only_what_the_one_before_lacks() {
        let lines = [
            client_line("10.0.0.1:5000", b"default", b""),
            client_line("10.0.0.1:5001", b"default", b""),
            client_line("10.0.0.1:5001", b"a b", b"job*"),
            Origin::Expiry.line(),
            client_line("/run/a:1:0", b"default", b""),
            client_line("/run/a:0", b"default", b""),
        ];
        let mut out = lines[0].clone();
        lines.windows(2).for_each(|pair| write_writer_line(&mut out, &pair[1], &pair[0]));
        let want = "#W 10.0.0.1:5000\r\n#W :5001\r\n#W u=a%20b n=job%2a 10.0.0.1:5001\r\n\
                    #W expiry\r\n#W /run/a:1:0\r\n#W /run/a:0\r\n";
        assert_eq!(out.as_bstr(), want);

        let mut writer = None;
        for (written, whole) in out.lines_with_terminator().zip(&lines) {
            writer = Writer::parse(written, writer);
            assert_eq!(writer.unwrap().line(), *whole);
        }
        assert_eq!(Writer::parse(UNKNOWN_WRITER_LINE, writer), None);
        assert_eq!(Writer::parse(b"#W :1\r\n", None), None);
    }

    #[test]
    fn a_request_goes_with_its_line_and_leaves_the_writer_the_same() {
        let plain = client_line("10.0.0.1:5000", b"default", b"job");
        let request = Request { name: b"incrbyfloat", argument: b"-1.5" };
        let line = with_request(&plain, &request.field());
        assert_eq!(line.as_bstr(), "#W r=incrbyfloat,-1.5 n=job 10.0.0.1:5000\r\n");

        let writer = Writer::parse(&line, None).unwrap();
        assert_eq!((writer.request(), writer.line()), (Some(request), line.clone()));
        assert_eq!(Writer::parse(b"#W :1\r\n", Some(writer)).unwrap().request(), Some(request));
        let next = Writer::parse(&plain, Some(writer)).unwrap();
        assert_eq!((next.request(), next.group()), (None, writer.group()));
    }

    proptest! {
        #[test]
        fn any_names_make_one_short_line_that_reads_back(
            user in vec(any::<u8>(), 0..400),
            name in vec(any::<u8>(), 1..400),
            host in ".{1,200}",
            argument in "[0-9.*]{0,200}",
        ) {
            let line = client_line(&format!("{host}:65535"), &user, &name);
            let request = Request { name: b"hincrbyfloat", argument: argument.as_bytes() };
            let line = with_request(&line, &request.field());
            prop_assert!(line.len() <= 1023);
            let text = line.strip_suffix(LINE_END).unwrap();
            prop_assert!(text.iter().all(|byte| matches!(byte, b' '..=b'~')));
            let writer = Writer::parse(&line, None).unwrap();
            let pairs =
                [(writer.user(), &*user), (writer.name(), &name), (writer.host(), host.as_bytes())];
            for (read, given) in pairs {
                let read = read.unwrap();
                prop_assert_eq!(&*read, as_recorded(given));
                let is_cut = given.len() > MAX_TEXT_LEN / 3
                    && read.strip_suffix(CUT_MARK).is_some_and(|start| given.starts_with(start));
                prop_assert!(*read == *given || is_cut);
            }
        }
    }
}
