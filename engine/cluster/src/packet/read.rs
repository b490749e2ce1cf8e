//! Bytes as packets. No count or length in them is trusted.

use super::*;
use crate::MAX_EPOCH;

/// What [`frame_len`] needs.
pub const PREFIX_LEN: usize = 14;
/// More than any gossip takes.
const MAX_LEN: usize = 8 << 20;
const MAX_MESSAGE_LEN: usize = HEADER_LEN + (1 << 30);
const MAX_HOSTNAME_LEN: usize = 255;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadPacket(&'static str);

type Result<T> = std::result::Result<T, BadPacket>;

/// The length of the whole packet that starts so.
pub fn frame_len(prefix: &[u8; PREFIX_LEN]) -> Result<usize> {
    let mut input = Input(prefix);
    if input.array()? != *SIGNATURE {
        return Err(BadPacket("it is no packet of the cluster bus"));
    }
    let (len, _version_and_port, kind) = (input.u32()? as usize, input.u32()?, input.u16()?);
    let is_message = matches!(kind, kind::PUBLISH | kind::SHARD_PUBLISH);
    let allowed = HEADER_LEN..=if is_message { MAX_MESSAGE_LEN } else { MAX_LEN };
    allowed.contains(&len).then_some(len).ok_or(BadPacket("its length is out of range"))
}

impl Packet {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut input = Input(bytes);
        if frame_len(&Input(bytes).array()?)? != bytes.len() {
            return Err(BadPacket("it is not as long as it says"));
        }
        input.take(8)?;
        if input.u16()? != VERSION {
            return Err(BadPacket("it is of another version"));
        }
        let (port, kind, gossip_count) = (input.u16()?, input.u16()?, input.u16()?);
        let (current_epoch, epoch, offset) = (input.epoch()?, input.epoch()?, input.u64()?);
        let (sender, slots, primary) =
            (input.id()?, input.slots()?, NodeId::parse(input.take(40)?));
        let (host, extension_count) = (input.host()?, input.u16()?);
        input.take(RESERVED_LEN)?;
        let place = Place { host, port, other_port: input.u16()?, bus_port: input.u16()? };
        let (flags, [state, marks, _, _]) = (input.flags()?, input.array()?);
        let header = Header {
            sender,
            current_epoch,
            claim: Claim { epoch, slots },
            offset,
            primary: primary.filter(|primary| *primary != sender),
            place,
            flags,
            is_cluster_down: state != 0,
            is_paused: marks & PAUSED != 0,
            is_forced: marks & FORCED != 0,
        };
        let extension_count = if marks & HAS_EXTENSIONS == 0 { 0 } else { extension_count };
        let mut heartbeat = |beat| {
            input.news(gossip_count, extension_count).map(|news| Body::Heartbeat(beat, news))
        };
        let body = match kind {
            kind::PING => heartbeat(Beat::Ping)?,
            kind::PONG => heartbeat(Beat::Pong)?,
            kind::MEET => heartbeat(Beat::Meet)?,
            kind::FAIL => Body::Fail(input.id()?),
            kind::PUBLISH | kind::SHARD_PUBLISH => {
                Body::Publish(input.message(kind == kind::SHARD_PUBLISH)?)
            }
            kind::VOTE_REQUEST => Body::VoteRequest,
            kind::VOTE => Body::Vote,
            kind::UPDATE => {
                let (epoch, node) = (input.epoch()?, input.id()?);
                Body::Update(node, Claim { epoch, slots: input.slots()? })
            }
            kind::PAUSE_REQUEST => Body::PauseRequest,
            _ => return Ok(Self { header, body: Body::Other(kind) }),
        };
        input.0.is_empty().then_some(Self { header, body }).ok_or(BadPacket("it is too long"))
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or(BadPacket("it is too short"))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(*self.take(N)?.first_chunk().expect("so many were taken"))
    }

    fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    fn epoch(&mut self) -> Result<u64> {
        Some(self.u64()?).filter(|epoch| *epoch <= MAX_EPOCH).ok_or(BadPacket("a bad epoch"))
    }

    fn id(&mut self) -> Result<NodeId> {
        NodeId::parse(self.take(40)?).ok_or(BadPacket("a node's id is malformed"))
    }

    fn slots(&mut self) -> Result<SlotSet> {
        self.array().map(|bitmap| SlotSet::from_bitmap(&bitmap))
    }

    fn flags(&mut self) -> Result<Flags> {
        self.u16().map(Flags::from_bits_truncate)
    }

    fn host(&mut self) -> Result<String> {
        self.take(HOST_LEN).map(|field| text_of(field, Place::MAX_HOST_LEN))
    }

    fn message(&mut self, is_sharded: bool) -> Result<Message> {
        let (channel_len, text_len) = (self.u32()? as usize, self.u32()? as usize);
        let (channel, text) = (self.take(channel_len)?.to_vec(), self.take(text_len)?.to_vec());
        Ok(Message { is_sharded, channel, text })
    }

    fn news(&mut self, gossip_count: u16, extension_count: u16) -> Result<News> {
        let gossip = (0..gossip_count).map(|_| self.gossip()).collect::<Result<_>>()?;
        let mut news = News { gossip, ..News::default() };
        for _ in 0..extension_count {
            let (len, kind, _) = (self.u32()? as usize, self.u16()?, self.u16()?);
            let len = len.checked_sub(extension::HEADER_LEN).filter(|len| len % 8 == 0);
            let mut content = Input(self.take(len.ok_or(BadPacket("a bad extension"))?)?);
            match kind {
                extension::HOSTNAME => news.hostname = text_of(content.0, MAX_HOSTNAME_LEN),
                extension::FORGOTTEN => news.forgotten.push((content.id()?, content.u64()?)),
                extension::SHARD => news.shard = content.id().ok(),
                _ => {}
            }
        }
        Ok(news)
    }

    fn gossip(&mut self) -> Result<Gossip> {
        let (id, pinged_at, answered_at) = (self.id()?, self.u32()?, self.u32()?);
        let (host, port, bus_port) = (self.host()?, self.u16()?, self.u16()?);
        let (flags, other_port, _) = (self.flags()?, self.u16()?, self.u16()?);
        let place = Place { host, port, other_port, bus_port };
        Ok(Gossip { id, pinged_at, answered_at, place, flags })
    }
}

/// What comes before the first zero. Anything but a plain name counts as none.
fn text_of(field: &[u8], max_len: usize) -> String {
    let text = field.split(|&byte| byte == 0).next().filter(|text| text.len() <= max_len);
    text.and_then(Place::parse_host).unwrap_or_default()
}
