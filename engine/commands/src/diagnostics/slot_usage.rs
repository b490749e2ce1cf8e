//! What the commands of each cluster slot have cost.

use std::fmt;
use std::str::FromStr;

use amber_resp::SLOTS;
use bitflags::bitflags;

use super::Call;

bitflags! {
    /// `cluster-slot-stats-enabled`
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
    pub struct SlotMetrics: u8 {
        const CPU = 1;
        const NET = 1 << 1;
        const MEM = 1 << 2;
    }
}

impl FromStr for SlotMetrics {
    type Err = &'static str;

    fn from_str(words: &str) -> Result<Self, Self::Err> {
        let metrics = |word: &str| match word.to_ascii_uppercase().as_str() {
            "YES" => Ok(Self::all()),
            "NO" => Ok(Self::empty()),
            name => Self::from_name(name)
                .ok_or("argument(s) must be one of the following: no, yes, cpu, net, mem"),
        };
        words.split(' ').map(metrics).collect()
    }
}

impl fmt::Display for SlotMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() || self.is_all() {
            return f.write_str(if self.is_all() { "yes" } else { "no" });
        }
        let names = Vec::from_iter(self.iter_names().map(|(name, _)| name.to_ascii_lowercase()));
        f.write_str(&names.join(" "))
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) micros: u64,
    pub(crate) bytes_in: u64,
    pub(crate) bytes_out: u64,
}

/// It has no memory until the first call is recorded.
#[derive(Default)]
pub(crate) struct SlotUsage(Vec<Usage>);

impl SlotUsage {
    pub(crate) fn of(&self, slot: u16) -> Usage {
        self.0.get(usize::from(slot)).copied().unwrap_or_default()
    }

    pub(crate) fn record(&mut self, slot: u16, call: &Call<'_>, metrics: SlotMetrics) {
        self.0.resize(SLOTS.into(), Usage::default());
        let usage = &mut self.0[usize::from(slot)];
        if metrics.contains(SlotMetrics::CPU) {
            usage.micros += call.micros;
        }
        if metrics.contains(SlotMetrics::NET) {
            usage.bytes_in += call.request_bytes();
            usage.bytes_out += call.reply_bytes;
        }
    }
}
