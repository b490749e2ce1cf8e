//! Inputs whose messages are well formed, and close to what their recipient expects. They are the
//! fuzzer's seeds. The tuples here have the layout of the types in `amber-group`'s `wire.rs`.

use amber_commands::group::{GroupView, Standing};
use amber_group::{Envelope, Pong};
use amber_simulated::{DATABASES, address};
use fastrand::Rng;

use super::{Group, MACHINES, MAX_STEPS, MAX_TICKS, Step};

/// Enough for all members to get their votes.
pub const TICKS_TO_FORM: u8 = 30;
pub const APPEND: u8 = 0;
const PRE_VOTE_ANSWER: u8 = 5;
pub const VOTE_ANSWER: u8 = 7;
pub const TIMEOUT_NOW: u8 = 8;

const SELECT: &str = "*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n";
const SET: &str = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\n";
const ODD_PIECES: [&str; 9] = [
    "*1\r\n$5\r\nMULTI\r\n",
    "*1\r\n$4\r\nEXEC\r\n",
    "*2\r\n$6\r\nSELECT\r\n$2\r\n99\r\n",
    "*1\r\n$8\r\nFLUSHALL\r\n",
    "*1\r\n$6\r\nNOSUCH\r\n",
    "*3\r\n$3\r\nSET\r\n",
    "#TS:1\r\n",
    "#A1 1 0 0 0 0 000000000000000000000000\r\n",
    "#G forming\r\n",
];

macro_rules! encode {
    ($($field:expr),+ $(,)?) => {
        postcard::to_allocvec(&($($field,)+)).expect("a vector takes any number of bytes")
    };
}

/// Makes up each step once the last has run, and returns them as an input. `on_sound` is told of
/// each message that decodes: its kind, and the standing of its recipient.
pub fn improvise(seed: u64, mut on_sound: impl FnMut(&'static str, Standing)) -> Vec<u8> {
    let mut forger = Forger { rng: Rng::with_seed(seed), views: Default::default() };
    let (mut group, mut input) = (Group::forming(), Vec::new());
    let mut at = 0;
    for number in 0..MAX_STEPS {
        forger.views = std::array::from_fn(|at| group.view(at));
        // It takes several messages to lead one member far astray.
        if forger.one_in(6) {
            at = forger.rng.usize(..MACHINES);
        }
        let (step, payload) = match number {
            0 if forger.one_in(6) => (Step::Calm, vec![forger.rng.u8(..TICKS_TO_FORM)]),
            0 => (Step::Calm, vec![TICKS_TO_FORM]),
            _ => forger.step(at),
        };
        match (step, group.standing(at)) {
            (Step::Envelope, Some(standing)) if Envelope::decode(&payload).is_ok() => {
                on_sound("envelope", standing);
            }
            (Step::Pong, Some(standing)) if Pong::decode(&payload[1..]).is_ok() => {
                on_sound("pong", standing);
            }
            _ => {}
        }
        input.extend([step as u8, at as u8]);
        input.extend((payload.len() as u16).to_le_bytes());
        input.extend(&payload);
        group.take(step, at, &payload);
    }
    group.finish();
    input
}

struct Forger {
    rng: Rng,
    views: [GroupView; MACHINES],
}

impl Forger {
    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn near(&mut self, number: u64) -> u64 {
        match self.rng.u32(..60) {
            0 => self.pick(&[0, 1, (1 << 62) - 1, 1 << 62, u64::MAX]),
            1..30 => number,
            _ => number.saturating_add_signed(self.pick(&[-3, -2, -1, -1, 1, 1, 1, 2])),
        }
    }

    fn any_id(&mut self) -> u64 {
        let at = self.rng.usize(..=MACHINES);
        self.views.get(at).map_or(self.rng.u64(..3), |view| view.own_id)
    }

    fn step(&mut self, at: usize) -> (Step, Vec<u8>) {
        let view = self.views[at].clone();
        match self.rng.u32(..100) {
            0..58 => (Step::Envelope, self.envelope(&view)),
            58..66 => (Step::Pong, self.pong(&view)),
            66..68 => (Step::Snapshot, self.snapshot_field(&view).into()),
            68 => (Step::Record, self.record(&view).into()),
            69 => (Step::Restart, Vec::new()),
            70..78 => (Step::Write, Vec::new()),
            78 => (Step::Failover, Vec::new()),
            79..85 => (Step::Work, Vec::new()),
            85..90 => (Step::Work, vec![self.rng.u8(1..5)]),
            90..95 => (Step::Isolation, vec![self.rng.u8(MAX_TICKS / 2..MAX_TICKS)]),
            _ => (Step::Calm, vec![self.rng.u8(..10)]),
        }
    }

    fn envelope(&mut self, to: &GroupView) -> Vec<u8> {
        let seen = if self.one_in(40) { self.near(to.last_index) } else { 0 };
        let (group, from, common) = (to.id.unwrap_or(0), self.any_id(), self.near(to.last_index));
        let (sent_at, lease_until) = (self.near(1000), self.pick(&[0, 1 << 30, u64::MAX]));
        let head = encode!(group, from, to.own_id, to.term, seen, common, sent_at, lease_until);
        let source = address(self.rng.usize(..=MACHINES)).to_string();
        let body = match self.rng.u32(..20) {
            0 => encode!(0_u8, Some(self.near(0)), source),
            1 => encode!(2_u8, source, self.near(to.last_index)),
            2 => encode!(3_u8),
            _ => self.raft_message(to),
        };
        [head, encode!(DATABASES), body].concat()
    }

    fn raft_message(&mut self, to: &GroupView) -> Vec<u8> {
        let kind = match self.rng.u32(..4) {
            0 => APPEND,
            1 => self.pick(&[PRE_VOTE_ANSWER, VOTE_ANSWER]),
            _ => self.rng.u8(..=TIMEOUT_NOW),
        };
        let term = self.near(to.term);
        // The group's first leader has the term 2.
        let log_term = self.pick(&[2, 2, to.term, to.term.saturating_sub(1), 1, 0]);
        let count = if kind == APPEND { self.rng.usize(..4) } else { 0 };
        let entry = |_| (self.pick(&[log_term, term]), self.content());
        let mut entries = Vec::from_iter((0..count).map(entry));
        entries.sort_by_key(|(term, _)| *term);
        let [index, commit, hint] = [(); 3].map(|()| {
            let known = self.pick(&[to.last_index, to.last_index, to.commit_index]);
            self.near(known)
        });
        let (commit_term, rejects) = (self.pick(&[0, log_term, term]), self.one_in(4));
        let is_for_handover = self.one_in(4);
        let numbers = (term, log_term, index, commit, commit_term);
        encode!(1_u8, kind, numbers, rejects, hint, is_for_handover, entries)
    }

    fn content(&mut self) -> String {
        match self.rng.u32(..12) {
            0..3 => String::new(),
            3..6 => self.roster().lines().map(|line| format!("#G {line}\r\n")).collect(),
            6 => {
                let mut pieces = [SELECT, SET, SET];
                pieces[self.rng.usize(..3)] = self.pick(&ODD_PIECES);
                pieces.concat()
            }
            _ => [SELECT, SET].concat(),
        }
    }

    fn roster(&mut self) -> String {
        let mut lines = String::new();
        for at in 0..MACHINES {
            let role = self.pick(&["voter", "voter", "learner"]);
            let id = if self.one_in(12) { self.any_id() } else { self.views[at].own_id };
            let place = if self.one_in(6) { self.rng.usize(..=MACHINES) } else { at };
            if !self.one_in(4) {
                lines += &format!("{role} {id:016x} host {}\n", address(place).port);
            }
        }
        lines + self.pick(&["", "", "", "forming\n"])
    }

    fn pong(&mut self, to: &GroupView) -> Vec<u8> {
        let from = self.rng.usize(..MACHINES);
        let member = if self.rng.bool() { self.views[from].own_id } else { self.any_id() };
        let group = self.pick(&[to.id, to.id, None, Some(1)]);
        let who = (member, self.near(0), to.own_id, group, self.one_in(8));
        let holdings = (self.near(2), self.rng.bool(), None::<u128>);
        let log = [to.commit_index, to.term, to.last_index, to.commit_index].map(|n| self.near(n));
        let trouble = self.one_in(4).then_some("it is\r\nunwell");
        encode!(from as u8, who, holdings, log, !self.one_in(8), trouble)
    }

    fn snapshot_field(&mut self, to: &GroupView) -> String {
        let (term, index) = (self.near(to.term), self.near(to.last_index.saturating_add(1)));
        let (group, roster_index) = (to.id.unwrap_or(1), self.near(index));
        format!("{group:016x} {term}:{index} {roster_index}\n{}", self.roster())
    }

    fn record(&mut self, own: &GroupView) -> String {
        let (group, member, vote) = (own.id.unwrap_or(1), own.own_id, self.any_id());
        let (term, index) = (self.near(own.term), self.near(own.commit_index));
        let ids = format!("group {group:016x}\nmember {member:016x}");
        format!("{ids}\nterm {term}\nvote {vote:016x}\nroster {index}\n{}", self.roster())
    }
}
