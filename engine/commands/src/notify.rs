//! Keyspace notifications.

use std::fmt;
use std::str::FromStr;

use bitflags::bitflags;

use crate::channels::{Channels, Topic};

bitflags! {
    /// The classes of events to announce, and on which channels: `notify-keyspace-events`.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct Notifications: u32 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const ZSET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const ARRAY = 1 << 10;
        const NEW = 1 << 11;
        const OVERWRITTEN = 1 << 12;
        const TYPE_CHANGED = 1 << 13;
        const KEYSPACE = 1 << 14;
        const KEYEVENT = 1 << 15;
        const MISS = 1 << 16;
        const SUBKEYSPACE = 1 << 17;
        const SUBKEYEVENT = 1 << 18;
        const SUBKEYSPACEITEM = 1 << 19;
        const SUBKEYSPACEEVENT = 1 << 20;
    }
}

/// The letter of each bit above, in order. `A` stands for the first eleven.
const LETTERS: &str = "g$lshzxetdanocKEmSTIV";
const ALL_CLASSES: Notifications = Notifications::from_bits_retain((1 << 11) - 1);

impl FromStr for Notifications {
    type Err = &'static str;

    fn from_str(letters: &str) -> Result<Self, Self::Err> {
        let class = |letter| match LETTERS.find(letter) {
            Some(bit) => Ok(Self::from_bits_retain(1 << bit)),
            None if letter == 'A' => Ok(ALL_CLASSES),
            None => Err("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'."),
        };
        letters.chars().map(class).collect()
    }
}

impl fmt::Display for Notifications {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (all, rest) =
            if self.contains(ALL_CLASSES) { ("A", *self - ALL_CLASSES) } else { ("", *self) };
        let letters = LETTERS.char_indices().filter(|(bit, _)| rest.bits() & 1 << bit != 0);
        write!(f, "{all}{}", letters.map(|(_, letter)| letter).collect::<String>())
    }
}

impl Notifications {
    /// The classes for which the store must report its lookups.
    pub(crate) const OF_LOOKUPS: Self =
        Self::NEW.union(Self::MISS).union(Self::OVERWRITTEN).union(Self::TYPE_CHANGED);
    const SUBKEY_CHANNELS: Self = Self::from_bits_truncate(!(Self::SUBKEYSPACE.bits() - 1));

    #[inline]
    pub(crate) fn has_subkeys_of(self, class: Self) -> bool {
        self.intersects(Self::SUBKEY_CHANNELS) && self.intersects(class)
    }

    #[cold]
    pub(crate) fn announce(self, channels: &mut Channels, db: usize, key: &[u8], event: &str) {
        if self.contains(Self::KEYSPACE) {
            publish(channels, "keyspace", db, &[key], &[event.as_bytes()]);
        }
        if self.contains(Self::KEYEVENT) {
            publish(channels, "keyevent", db, &[event.as_bytes()], &[key]);
        }
    }

    /// Tells which parts of a value, such as a hash's fields, an event has touched.
    #[cold]
    pub(crate) fn announce_subkeys(
        self,
        channels: &mut Channels,
        db: usize,
        key: &[u8],
        event: &str,
        subkeys: &[&[u8]],
    ) {
        let with_len = |name: &[u8]| [format!("{}:", name.len()).as_bytes(), name].concat();
        let list = bstr::join(",", subkeys.iter().map(|subkey| with_len(subkey)));
        let event = event.as_bytes();
        if self.contains(Self::SUBKEYSPACE) {
            publish(channels, "subkeyspace", db, &[key], &[event, b"|", &list]);
        }
        if self.contains(Self::SUBKEYEVENT) {
            publish(channels, "subkeyevent", db, &[event], &[&with_len(key), b"|", &list]);
        }
        // A line break parts the key from the subkey, so a key that has one is left out.
        if self.contains(Self::SUBKEYSPACEITEM) && !key.contains(&b'\n') {
            for subkey in subkeys {
                publish(channels, "subkeyspaceitem", db, &[key, b"\n", subkey], &[event]);
            }
        }
        if self.contains(Self::SUBKEYSPACEEVENT) {
            publish(channels, "subkeyspaceevent", db, &[event, b"|", key], &[&list]);
        }
    }
}

fn publish(channels: &mut Channels, space: &str, db: usize, subject: &[&[u8]], text: &[&[u8]]) {
    let mut channel = format!("__{space}@{db}__:").into_bytes();
    subject.iter().for_each(|part| channel.extend_from_slice(part));
    channels.publish(Topic::Channel, &channel, &text.concat());
}
