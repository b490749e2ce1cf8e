//! What becomes of the members' messages. It is worse than TCP, which keeps their order.

use amber_simulated::one_in;

use crate::clock::{Micros, TIMEOUT};
use crate::world::MACHINES;

#[derive(Clone)]
pub(crate) struct Packet {
    pub(crate) from: usize,
    pub(crate) content: Content,
}

#[derive(Clone)]
pub(crate) enum Content {
    /// With the life of its sender.
    Envelope(Vec<u8>, u64),
    /// It goes back on the connection of that life, so it overtakes no other that has a lower number.
    Pong { bytes: Vec<u8>, life: u64, number: u64 },
    /// Nothing listens there.
    Refusal { life: u64 },
}

pub(crate) struct Network {
    latency: Micros,
    /// By sender and recipient.
    cut_until: [[Micros; MACHINES]; MACHINES],
    /// Until then messages are lost, held up and duplicated.
    unreliable_until: Micros,
}

impl Network {
    pub(crate) fn new(latency: Micros) -> Self {
        Self { latency, cut_until: Default::default(), unreliable_until: 0 }
    }

    pub(crate) fn cut(&mut self, from: usize, to: usize, until: Micros) {
        self.cut_until[from][to] = until;
    }

    pub(crate) fn cut_both_ways(&mut self, one: usize, other: usize, until: Micros) {
        self.cut(one, other, until);
        self.cut(other, one, until);
    }

    pub(crate) fn isolate(&mut self, machine: usize, until: Micros) {
        for other in (0..MACHINES).filter(|other| *other != machine) {
            self.cut_both_ways(machine, other, until);
        }
    }

    pub(crate) fn make_unreliable(&mut self, until: Micros) {
        self.unreliable_until = until;
    }

    pub(crate) fn heal(&mut self) {
        *self = Self::new(self.latency);
    }

    pub(crate) fn is_cut(&self, from: usize, to: usize, now: Micros) -> bool {
        now < self.cut_until[from][to]
    }

    /// When the copies of a message that is sent now arrive.
    pub(crate) fn arrivals(&self, now: Micros) -> impl Iterator<Item = Micros> + use<> {
        let (latency, is_unreliable) = (self.latency, now < self.unreliable_until);
        let copies = if is_unreliable && one_in(3) { 2 * fastrand::usize(..2) } else { 1 };
        (0..copies).map(move |_| {
            let longest = if is_unreliable && one_in(6) { 3 * TIMEOUT } else { latency };
            now + fastrand::u64(latency / 2..=longest)
        })
    }
}
