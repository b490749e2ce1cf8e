//! Keyspace notifications.

use std::fmt;
use std::str::FromStr;

use bitflags::bitflags;

use crate::channels::{Channels, Topic};

bitflags! {
    /// The classes of events to announce, and on which channels: `notify-keyspace-events`.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct Notifications: u16 {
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
        const KEYSPACE = 1 << 12;
        const KEYEVENT = 1 << 13;
        const MISS = 1 << 14;
    }
}

/// The letter of each bit above, in order. `A` stands for the first eleven.
const LETTERS: &str = "g$lshzxetdanKEm";
const ALL_CLASSES: Notifications = Notifications::from_bits_retain((1 << 11) - 1);

impl FromStr for Notifications {
    type Err = &'static str;

    fn from_str(letters: &str) -> Result<Self, Self::Err> {
        let class = |letter| match LETTERS.find(letter) {
            Some(bit) => Ok(Self::from_bits_retain(1 << bit)),
            None if letter == 'A' => Ok(ALL_CLASSES),
            None => Err("Invalid event class character. Use 'Ag$lshzxeKEtmdna'."),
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
    #[cold]
    pub(crate) fn announce(self, channels: &mut Channels, db: usize, key: &[u8], event: &str) {
        let mut publish = |space: &str, subject: &[u8], text: &[u8]| {
            let channel = [format!("__{space}@{db}__:").as_bytes(), subject].concat();
            channels.publish(Topic::Channel, &channel, text);
        };
        if self.contains(Self::KEYSPACE) {
            publish("keyspace", key, event.as_bytes());
        }
        if self.contains(Self::KEYEVENT) {
            publish("keyevent", event.as_bytes(), key);
        }
    }
}
