//! Seeded random sequences of commands, bad arguments among them. The server's own table says
//! which commands there are, and the grammars say what their arguments look like.

mod grammar;
mod settings;
mod step;
mod table;

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use fastrand::Rng;

use crate::Value;
use grammar::{Grammar, Rule, Term};
pub use settings::random_settings;
pub use step::{Request, Step, Wrapping};
pub use table::CommandTable;

const REMEMBERED_REPLIES: usize = 6;

/// Limits under which small data takes the large encodings.
const TINY_LIMITS: &str = "--hash-max-listpack-entries 2 --hash-max-listpack-value 8 \
    --list-max-listpack-size 2 --set-max-intset-entries 3 --set-max-listpack-entries 4 \
    --zset-max-listpack-entries 2 --stream-node-max-entries 3 --hll-sparse-max-bytes 30";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repertoire {
    /// What any two servers with the commands of Redis 7.4 must answer alike.
    Comparable,
    /// The same for Redis 8.8.
    Redis8,
    /// Also what is newer, or depends on the clock or on chance.
    Everything,
    /// Also numbers at the ends of their ranges, and many keys that expire at once.
    Extremes,
    /// Everything, and the writes and options that only Redis 8.8 or Valkey 9.1 has.
    Stock,
}

/// The seeds to try: `AMBERKV_SEEDS`, written as `100..200`, or else the first `count`.
pub fn seeds(count: u64) -> Range<u64> {
    let Ok(text) = std::env::var("AMBERKV_SEEDS") else { return 0..count };
    let range = || {
        let (start, end) = text.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?)
    };
    range().expect("AMBERKV_SEEDS is a range such as 100..200")
}

pub struct Generator {
    table: CommandTable,
    grammar: Grammar,
    rng: Rng,
    /// The section that most commands of this sequence come from, so that they meet each other.
    focus: &'static str,
    steps: u64,
    replies: HashMap<String, VecDeque<Vec<Vec<u8>>>>,
}

impl Generator {
    /// Panics if a command of `table` reads or writes data and has no rule.
    pub fn new(table: CommandTable, repertoire: Repertoire) -> Self {
        let mut grammar = Grammar::default();
        grammar.add(include_str!("redis.grammar"));
        let of_redis_7 = (grammar.rules.len(), grammar.meanings.clone());
        grammar.add(include_str!("redis8.grammar"));
        let of_redis_8 = (grammar.rules.len(), grammar.meanings.clone());
        grammar.add(include_str!("beyond.grammar"));
        match repertoire {
            Repertoire::Extremes => grammar.add(include_str!("extremes.grammar")),
            Repertoire::Stock => grammar.add(include_str!("stock.grammar")),
            Repertoire::Comparable | Repertoire::Redis8 | Repertoire::Everything => {}
        }
        let has_rule = |name: &&str| grammar.rules.iter().any(|rule| rule.command == *name);
        let about_data = table.with_flag("write").chain(table.with_flag("readonly"));
        let missing: Vec<_> = about_data.filter(|name| !has_rule(name)).collect();
        assert!(missing.is_empty(), "add rules for {missing:?} to tests/src/generator/*.grammar");

        let comparable = match repertoire {
            Repertoire::Comparable => Some(of_redis_7),
            Repertoire::Redis8 => Some(of_redis_8),
            _ => None,
        };
        if let Some((comparable_rules, comparable_meanings)) = comparable {
            grammar.rules.truncate(comparable_rules);
            grammar.meanings = comparable_meanings;
        }
        grammar.rules.retain(|rule| table.contains(rule.command));
        let (rng, replies) = (Rng::with_seed(0), HashMap::new());
        Self { table, grammar, rng, focus: "", steps: 0, replies }
    }

    /// Begins the sequence of `seed`, and returns the arguments to start its servers with.
    pub fn restart(&mut self, seed: u64) -> Vec<&'static str> {
        let mut sections: Vec<_> = self.grammar.rules.iter().map(|rule| rule.section).collect();
        sections.sort_unstable();
        sections.dedup();
        if let Ok(only) = std::env::var("AMBERKV_SECTION") {
            sections.retain(|section| *section == only);
            assert!(!sections.is_empty(), "AMBERKV_SECTION names no section of the grammars");
        }
        self.focus = sections[seed as usize % sections.len()];
        (self.rng, self.steps) = (Rng::with_seed(seed), 0);
        self.replies.clear();
        let limits = if self.rng.bool() { TINY_LIMITS } else { "" };
        limits.split_whitespace().chain(["--save", "", "--appendfsync", "no"]).collect()
    }

    /// Has this sequence draw mostly on `section`, whatever its seed.
    pub fn dwell_on(&mut self, section: &'static str) {
        self.focus = section;
    }

    /// Whether this sequence draws mostly on a section that has `command`.
    pub fn dwells_on(&self, command: &str) -> bool {
        self.grammar.rules.iter().any(|rule| rule.section == self.focus && rule.command == command)
    }

    pub fn step(&mut self) -> Step {
        self.steps += 1;
        let (mut wrapping, count) = match self.rng.u8(..16) {
            0 => (Wrapping::Transaction, self.rng.usize(1..5)),
            1 => (Wrapping::Script, self.rng.usize(1..5)),
            _ => (Wrapping::Alone, 1),
        };
        let mut requests: Vec<_> = (0..count).map(|_| self.request()).collect();
        for request in &mut requests {
            if self.rng.u8(..8) == 0 {
                self.spoil(request);
                // Its timeout may have become endless, and a transaction never waits.
                if wrapping == Wrapping::Alone && self.table.has_flag(request.command, "blocking") {
                    wrapping = Wrapping::Transaction;
                }
            }
        }
        Step { wrapping, requests }
    }

    /// A step of `command` alone, with `option` among its words. Panics if no rule gives that.
    pub fn step_with(&mut self, command: &str, option: Option<&str>) -> Step {
        const DRAWS: usize = 10_000;
        self.steps += 1;
        let mut rng = self.rng.fork();
        let rules =
            Vec::from_iter(self.grammar.rules.iter().filter(|rule| rule.command == command));
        let mut draws = (0..DRAWS).map(|_| self.follow(rules[rng.usize(..rules.len())], &mut rng));
        let request = draws.find(|request| option.is_none_or(|option| request.has_word(option)));
        let request = request.unwrap_or_else(|| panic!("no rule of {command} has {option:?}"));
        Step { wrapping: Wrapping::Alone, requests: vec![request] }
    }

    /// Remembers replies, which later commands may take as arguments.
    pub fn observe(&mut self, step: &Step, replies: &[Value]) {
        for (request, reply) in step.requests.iter().zip(replies) {
            let words = reply.as_items().unwrap_or(std::slice::from_ref(reply)).iter().map(
                |part| match part {
                    Value::Bulk(bytes) => Some(bytes.to_vec()),
                    _ => part.as_int().map(|number| number.to_string().into()),
                },
            );
            if let Some(words) = words.collect() {
                let recent = self.replies.entry(request.command.to_owned()).or_default();
                recent.push_front(words);
                recent.truncate(REMEMBERED_REPLIES);
            }
        }
    }

    fn request(&mut self) -> Request {
        let mut rng = self.rng.fork();
        let is_focused = rng.u8(..5) > 0;
        let rules = self.grammar.rules.iter();
        let rules: Vec<_> =
            rules.filter(|rule| !is_focused || rule.section == self.focus).collect();
        self.follow(rules[rng.usize(..rules.len())], &mut rng)
    }

    fn follow(&self, rule: &Rule, rng: &mut Rng) -> Request {
        let mut words = rule.command.split('|').map(Vec::from).collect();
        self.expand(&rule.arguments, rng, &mut words);
        Request { command: rule.command, words }
    }

    /// Makes one mistake in the arguments.
    fn spoil(&mut self, request: &mut Request) {
        let mut rng = self.rng.fork();
        let mut junk = Vec::new();
        self.expand(&Term::Named("junk".into()), &mut rng, &mut junk);
        let (words, first) = (&mut request.words, request.command.split('|').count());
        match (rng.u8(..8), rng.choice(first..words.len())) {
            (0, _) | (_, None) => words.append(&mut junk),
            (1, Some(place)) => words.truncate(place),
            (2, Some(place)) => drop(words.remove(place)),
            (3, Some(place)) => words.insert(place, words[place].clone()),
            (_, Some(place)) => drop(words.splice(place..=place, junk)),
        }
    }

    fn expand(&self, term: &Term, rng: &mut Rng, words: &mut Vec<Vec<u8>>) {
        match term {
            Term::Literal(word) => words.push(word.clone()),
            Term::Template(template) => words.push(self.fill(template, rng).into()),
            Term::Named(name) => {
                let meanings = self.grammar.meanings.get(name.as_str());
                let meanings = meanings.unwrap_or_else(|| panic!("${name} has no meaning"));
                self.expand(&meanings[rng.usize(..meanings.len())], rng, words);
            }
            Term::ReplyOf(command) => match self.replies.get(command) {
                Some(recent) => words.extend_from_slice(&recent[rng.usize(..recent.len())]),
                None => words.push("1".into()),
            },
            Term::Sequence(terms) => terms.iter().for_each(|term| self.expand(term, rng, words)),
            Term::Choice(terms) => self.expand(&terms[rng.usize(..terms.len())], rng, words),
            Term::Optional(term) if rng.u8(..5) < 2 => self.expand(term, rng, words),
            Term::Optional(_) => {}
            Term::Repeated(item) | Term::Counted(item) => {
                let count = rng.usize(1..5);
                if matches!(term, Term::Counted(_)) {
                    words.push(count.to_string().into());
                }
                (0..count).for_each(|_| self.expand(item, rng, words));
            }
        }
    }

    fn fill(&self, template: &str, rng: &mut Rng) -> String {
        let Some((before, rest)) = template.split_once('{') else { return template.to_owned() };
        let (blank, after) = rest.split_once('}').expect("a brace is closed");
        let number = |text: &str| text.parse::<i64>().expect("a number");
        let filling = if let Some((low, high)) = blank.split_once("..") {
            rng.i64(number(low)..=number(high)).to_string()
        } else if let Some((text, times)) = blank.split_once('*') {
            text.repeat(number(times) as usize)
        } else {
            assert_eq!(blank, "step");
            self.steps.to_string()
        };
        format!("{before}{filling}{}", self.fill(after, rng))
    }
}
