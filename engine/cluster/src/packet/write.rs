//! Packets as bytes.

use bytes::BufMut;

use super::*;

impl Packet {
    pub fn encode(&self) -> Vec<u8> {
        let (mut out, header) = (Vec::with_capacity(2 * HEADER_LEN), &self.header);
        let news = if let Body::Heartbeat(_, news) = &self.body { Some(news) } else { None };
        let extensions = news.map(News::extensions).unwrap_or_default();
        out.put_slice(SIGNATURE);
        // The length is filled in last.
        out.put_u32(0);
        out.put_u16(VERSION);
        out.put_u16(header.place.port);
        out.put_u16(self.body.kind());
        out.put_u16(news.map_or(0, |news| news.gossip.len() as u16));
        out.put_u64(header.current_epoch);
        out.put_u64(header.claim.epoch);
        out.put_u64(header.offset);
        out.put_slice(&header.sender.0);
        header.claim.slots.write_bitmap(&mut out);
        out.put_slice(&header.primary.map_or([0; _], |primary| primary.0));
        put_padded(&mut out, header.place.host.as_bytes(), HOST_LEN);
        out.put_u16(extensions.len() as u16);
        out.put_bytes(0, RESERVED_LEN);
        out.put_u16(header.place.other_port);
        out.put_u16(header.place.bus_port);
        out.put_u16(header.flags.bits());
        out.put_u8(header.is_cluster_down.into());
        let marks = (u8::from(header.is_paused) * PAUSED) | (u8::from(header.is_forced) * FORCED);
        out.put_slice(&[marks | HAS_EXTENSIONS, 0, 0]);

        self.body.write(&mut out);
        for (kind, content) in extensions {
            let padded_len = content.len().next_multiple_of(8);
            out.put_u32((extension::HEADER_LEN + padded_len) as u32);
            out.put_u16(kind);
            out.put_u16(0);
            put_padded(&mut out, &content, padded_len);
        }
        let len = out.len() as u32;
        (&mut out[SIGNATURE.len()..]).put_u32(len);
        out
    }
}

impl Body {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Heartbeat(_, news) => news.gossip.iter().for_each(|gossip| gossip.write(out)),
            Self::Fail(node) => out.put_slice(&node.0),
            Self::Publish(Message { channel, text, .. }) => {
                out.put_u32(channel.len() as u32);
                out.put_u32(text.len() as u32);
                out.put_slice(channel);
                out.put_slice(text);
            }
            Self::Update(node, Claim { epoch, slots }) => {
                out.put_u64(*epoch);
                out.put_slice(&node.0);
                slots.write_bitmap(out);
            }
            Self::VoteRequest | Self::Vote | Self::PauseRequest | Self::Other(_) => {}
        }
    }
}

impl Gossip {
    fn write(&self, out: &mut Vec<u8>) {
        out.put_slice(&self.id.0);
        out.put_u32(self.pinged_at);
        out.put_u32(self.answered_at);
        put_padded(out, self.place.host.as_bytes(), HOST_LEN);
        let Place { port, bus_port, other_port, .. } = self.place;
        [port, bus_port, self.flags.bits(), other_port, 0].into_iter().for_each(|n| out.put_u16(n));
    }
}

impl News {
    fn extensions(&self) -> Vec<(u16, Vec<u8>)> {
        let hostname = (!self.hostname.is_empty())
            .then(|| (extension::HOSTNAME, [self.hostname.as_bytes(), b"\0"].concat()));
        let forgotten = self.forgotten.iter().map(|(node, seconds)| {
            (extension::FORGOTTEN, [node.as_bytes(), &seconds.to_be_bytes()].concat())
        });
        let shard = self.shard.map(|shard| (extension::SHARD, shard.0.to_vec()));
        hostname.into_iter().chain(forgotten).chain(shard).collect()
    }
}

fn put_padded(out: &mut Vec<u8>, content: &[u8], len: usize) {
    let end = out.len() + len;
    out.put_slice(content);
    out.resize(end, 0);
}
