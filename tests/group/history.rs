//! What clients have asked and been told, and whether one server alone could have told them that.
//!
//! Each write appends a token of its own to one list or both. So the last values say which writes
//! have taken effect, also of those that were never answered.

use amber_resp::client::Value;
use amber_simulated::{one_in, pick};
use todc_utils::{Action, History as Actions, Specification, WGLChecker};

const LISTS: [&str; 2] = ["a", "b"];
const APPEND_TO_BOTH: &str =
    "return{redis.call('APPEND',KEYS[1],ARGV[1]),redis.call('APPEND',KEYS[2],ARGV[1])}";

/// Something for each list, if a request concerns it.
type PerList<T> = [Option<T>; LISTS.len()];

#[derive(Debug, Clone)]
enum Operation {
    /// With the new lengths. It may also put its token into a key that expires.
    Write {
        token: String,
        lengths: PerList<usize>,
        sets_expiring: bool,
    },
    Read(PerList<String>),
    ReadExpiring(Option<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
struct Data {
    lists: [String; LISTS.len()],
    expiring: Option<String>,
}

impl Specification for Data {
    type State = Self;
    type Operation = Operation;

    fn init() -> Self {
        Self::default()
    }

    fn apply(operation: &Operation, before: &Self) -> (bool, Self) {
        let mut data = before.clone();
        let mut is_right = true;
        match operation {
            Operation::Write { token, lengths, sets_expiring } => {
                for (list, length) in data.lists.iter_mut().zip(lengths) {
                    let Some(length) = length else { continue };
                    list.push_str(token);
                    is_right &= list.len() == *length;
                }
                if *sets_expiring {
                    data.expiring = Some(token.clone());
                }
            }
            Operation::Read(values) => {
                for (list, value) in data.lists.iter().zip(values) {
                    is_right &= value.as_ref().is_none_or(|value| value == list);
                }
            }
            // The clocks differ, so it may go at any time. But it must never come back.
            Operation::ReadExpiring(None) => data.expiring = None,
            Operation::ReadExpiring(value) => is_right = *value == data.expiring,
        }
        (is_right, data)
    }
}

/// An operation that has yet to be answered, and the commands for it.
pub(crate) struct Request {
    operation: Operation,
    pub(crate) commands: Vec<String>,
}

impl Request {
    pub(crate) fn any_read() -> Self {
        match fastrand::usize(..8) {
            list @ (0 | 1) => {
                let commands = vec![format!("MGET {}", LISTS[list])];
                Self { operation: Operation::Read(only(list)), commands }
            }
            2 | 3 => Self::expiring_read(),
            _ => Self::whole_read(),
        }
    }

    pub(crate) fn expiring_read() -> Self {
        Self { operation: Operation::ReadExpiring(None), commands: vec!["GET expiring".into()] }
    }

    pub(crate) fn whole_read() -> Self {
        Self { operation: Operation::Read(both()), commands: vec!["MGET a b".into()] }
    }
}

fn in_transaction(commands: &[&str]) -> Vec<String> {
    let commands = ["MULTI"].iter().chain(commands).chain(&["EXEC"]);
    commands.map(|command| command.to_string()).collect()
}

fn only<T: Default>(list: usize) -> PerList<T> {
    std::array::from_fn(|index| (index == list).then(T::default))
}

fn both<T: Default>() -> PerList<T> {
    std::array::from_fn(|_| Some(T::default()))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Written,
    Read,
    ReadWithLag,
    Refused,
    /// Its connection has closed.
    Unknown,
}

#[derive(Debug)]
struct Call {
    operation: Operation,
    /// The server has said that it is the master.
    is_to_leader: bool,
    outcome: Outcome,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct CallId(usize);

#[derive(Debug, Default)]
pub(crate) struct History {
    calls: Vec<Call>,
    /// Each call when it was made, and again when it was answered.
    order: Vec<Action<CallId>>,
    tokens: usize,
}

impl History {
    fn draw_token(&mut self) -> String {
        self.tokens += 1;
        format!("<{}>", self.tokens)
    }

    pub(crate) fn expiring_write(&mut self, milliseconds: u32) -> Request {
        let token = self.draw_token();
        let set = format!("SET expiring {token} PX {milliseconds}");
        let commands = in_transaction(&[&format!("APPEND a {token}"), &set]);
        let operation = Operation::Write { token, lengths: only(0), sets_expiring: true };
        Request { operation, commands }
    }

    pub(crate) fn any_write(&mut self) -> Request {
        if one_in(6) {
            return self.expiring_write(pick(&[5, 100, 1000]));
        }
        let token = self.draw_token();
        let [a, b] = LISTS.map(|list| format!("APPEND {list} {token}"));
        let (lengths, commands) = match fastrand::u32(..20) {
            0..7 => (only(0), vec![a]),
            7..13 => (only(1), vec![b]),
            13..17 => (both(), in_transaction(&[&a, &b])),
            17..19 => {
                // It spans sectors, so that a power cut can tear it.
                let set = format!("SET large {}", token.repeat(200));
                (both(), in_transaction(&[&a, "SELECT 1", &set, "SELECT 0", &b]))
            }
            _ => (both(), vec![format!("EVAL {APPEND_TO_BOTH} 2 a b {token}")]),
        };
        Request { operation: Operation::Write { token, lengths, sets_expiring: false }, commands }
    }

    pub(crate) fn call(&mut self, request: &Request, is_to_leader: bool) -> CallId {
        let id = CallId(self.calls.len());
        let operation = request.operation.clone();
        self.calls.push(Call { operation, is_to_leader, outcome: Outcome::Unknown });
        self.order.push(Action::Call(id));
        id
    }

    /// `reply` is that to the last of its commands.
    pub(crate) fn answer(&mut self, id: CallId, reply: &Value) -> Outcome {
        let call = &mut self.calls[id.0];
        let parts = match reply {
            Value::Array(parts) => parts,
            single => std::slice::from_ref(single),
        };
        let text = |part: &Value| part.as_bytes().map(|text| String::from_utf8_lossy(text).into());
        let read = if call.is_to_leader { Outcome::Read } else { Outcome::ReadWithLag };
        call.outcome = match &mut call.operation {
            _ if matches!(reply, Value::Error(_)) => Outcome::Refused,
            Operation::Write { lengths, .. } => {
                let mut told = parts.iter().filter_map(Value::as_int);
                for length in lengths.iter_mut().flatten() {
                    *length = told.next().expect("a write is done whole") as usize;
                }
                Outcome::Written
            }
            Operation::Read(values) => {
                for (value, part) in values.iter_mut().flatten().zip(parts) {
                    *value = text(part).unwrap_or_default();
                }
                read
            }
            Operation::ReadExpiring(value) => {
                *value = text(reply);
                read
            }
        };
        self.order.push(Action::Response(id));
        call.outcome
    }

    /// Whether the last call is a leader's read of both lists.
    pub(crate) fn ends_with_data(&self) -> bool {
        self.last_lists().is_some()
    }

    fn last_lists(&self) -> Option<[String; LISTS.len()]> {
        let last = self.calls.last().filter(|call| call.outcome == Outcome::Read)?;
        let Operation::Read([Some(a), Some(b)]) = &last.operation else { return None };
        Some([a.clone(), b.clone()])
    }

    /// For one that [ends with the data](Self::ends_with_data), after which nothing takes effect.
    pub(crate) fn check(mut self) -> Result<(), Violation> {
        let lists = self.last_lists().expect("the history ends with the data");
        for id in 0..self.calls.len() {
            if self.calls[id].settle(&lists) {
                self.order.push(Action::Response(CallId(id)));
            }
        }
        if !self.calls.iter().all(|call| call.shows_only_committed(&lists, &self.calls)) {
            return Err(Violation::UncommittedRead);
        }
        let actions = self.order.iter().filter_map(|action| {
            let (Action::Call(CallId(id)) | Action::Response(CallId(id))) = *action;
            let Call { operation, outcome, .. } = &self.calls[id];
            let action = match action {
                _ if !matches!(outcome, Outcome::Written | Outcome::Read) => return None,
                Action::Call(_) => Action::Call(operation.clone()),
                Action::Response(_) => Action::Response(operation.clone()),
            };
            Some((id, action))
        });
        match WGLChecker::<Data>::is_linearizable(Actions::from_actions(actions.collect())) {
            true => Ok(()),
            false => Err(Violation::NotLinearizable),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Violation {
    NotLinearizable,
    /// A follower has shown a write that was never committed, or a part of one.
    UncommittedRead,
}

impl Call {
    /// Gives a write that has taken effect unanswered the reply that it would have had, and tells
    /// whether it is one. Any other write without an answer is left out of the history.
    fn settle(&mut self, lists: &[String]) -> bool {
        let (Operation::Write { token, lengths, .. }, Outcome::Unknown) =
            (&mut self.operation, self.outcome)
        else {
            return false;
        };
        for (length, list) in lengths.iter_mut().zip(lists) {
            if let (Some(length), Some(start)) = (length, list.find(&*token)) {
                *length = start + token.len();
                self.outcome = Outcome::Written;
            }
        }
        self.outcome == Outcome::Written
    }

    fn shows_only_committed(&self, lists: &[String], calls: &[Call]) -> bool {
        let is_committed = |(value, list): (&Option<String>, &String)| {
            value.as_ref().is_none_or(|value| list.starts_with(value))
        };
        match &self.operation {
            _ if self.outcome != Outcome::ReadWithLag => true,
            Operation::Read(values) => {
                values.iter().zip(lists).all(is_committed)
                    && !calls.iter().any(|call| call.is_split_by(values))
            }
            Operation::ReadExpiring(Some(token)) => lists[0].contains(token),
            _ => true,
        }
    }

    fn is_split_by(&self, values: &PerList<String>) -> bool {
        match (&self.operation, values) {
            (Operation::Write { lengths: [Some(end_a), Some(end_b)], .. }, [Some(a), Some(b)]) => {
                self.outcome == Outcome::Written && (*end_a <= a.len()) != (*end_b <= b.len())
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn append(history: &mut History, token: &str) -> CallId {
        let operation =
            Operation::Write { token: token.into(), lengths: both(), sets_expiring: false };
        history.call(&Request { operation, commands: Vec::new() }, true)
    }

    fn read(history: &mut History, is_to_leader: bool, values: [&str; 2]) {
        let id = history.call(&Request::whole_read(), is_to_leader);
        history.answer(id, &Value::Array(values.map(|text| Value::Bulk(text.into())).into()));
    }

    #[test]
    fn the_checks_tell_lag_from_stale_lost_and_split_writes() {
        use Violation::{NotLinearizable, UncommittedRead};
        // `x` is acknowledged and `y` is not. Then one server is read, and at last the leader.
        let rows = [
            (true, ["x", "x"], "xy", Ok(())),
            (true, ["x", "x"], "x", Ok(())),
            (false, ["", ""], "xy", Ok(())),
            (true, ["", ""], "xy", Err(NotLinearizable)),
            (false, ["", ""], "y", Err(NotLinearizable)),
            (true, ["xy", "xy"], "x", Err(NotLinearizable)),
            (false, ["xy", "xy"], "x", Err(UncommittedRead)),
            (false, ["xy", "x"], "xy", Err(UncommittedRead)),
        ];
        for (is_to_leader, seen, last, verdict) in rows {
            let mut history = History::default();
            let x = append(&mut history, "x");
            history.answer(x, &Value::Array(vec![Value::Int(1), Value::Int(1)]));
            append(&mut history, "y");
            read(&mut history, is_to_leader, seen);
            read(&mut history, true, [last, last]);
            assert_eq!(history.check(), verdict, "{seen:?}, and then {last}");
        }
    }
}
