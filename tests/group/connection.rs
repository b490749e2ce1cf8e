//! A client's connection. It stands in for `server/src/connection`.

use amber_commands::{ClientId, Output, Status};
use amber_resp::EffectOffset;
use amber_resp::client::Value;
use amber_simulated::Server;

use crate::history::CallId;

pub(crate) struct Connection {
    client: ClientId,
    /// The server has said so when the client connected, which is when Sentinel clients ask.
    pub(crate) is_to_leader: bool,
    output: Output,
    /// Requests that the engine has yet to take.
    input: Vec<String>,
    replies_due: usize,
    pub(crate) last_command: String,
    /// `None` for an operator's command.
    pub(crate) call: Option<CallId>,
}

pub(crate) enum News {
    None,
    /// The last reply that was due.
    Reply(Value),
    Closed,
}

impl Connection {
    pub(crate) fn open(server: &mut Server) -> Self {
        let role = server.call(&["ROLE"]);
        let is_master = |parts: &[Value]| parts[0].as_bytes() == Some(b"master");
        Self {
            client: server.connect(),
            is_to_leader: matches!(role, Some(Value::Array(parts)) if is_master(&parts)),
            output: Output::default(),
            input: Vec::new(),
            replies_due: 0,
            last_command: String::new(),
            call: None,
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.replies_due == 0
    }

    /// For one that is idle.
    pub(crate) fn is_open(&mut self, server: &mut Server) -> bool {
        !matches!(self.poll(server, EffectOffset::START), News::Closed)
    }

    pub(crate) fn send(&mut self, commands: Vec<String>, call: Option<CallId>) {
        self.replies_due = commands.len();
        self.last_command = commands.last().cloned().unwrap_or_default();
        self.input = commands;
        self.call = call;
    }

    /// Runs the requests that wait, and takes the replies that need no more than `secured`.
    pub(crate) fn poll(&mut self, server: &mut Server, secured: EffectOffset) -> News {
        let mut status = server.engine.collect(self.client, &mut self.output).status;
        if status == Status::Ready && !self.input.is_empty() {
            let requests = Vec::from_iter(self.input.iter().map(String::as_str));
            let taken = server.send(self.client, &requests);
            self.input.drain(..taken);
            status = server.engine.collect(self.client, &mut self.output).status;
        }
        if status != Status::Killed && !server.has_ended() {
            if let Some(reply) = self.take_last_reply(secured) {
                return News::Reply(reply);
            } else if status != Status::Closing || !self.output.is_empty() {
                return News::None;
            }
        }
        server.engine.disconnect(self.client);
        News::Closed
    }

    fn take_last_reply(&mut self, secured: EffectOffset) -> Option<Value> {
        let mut bytes = self.output.sendable(secured);
        let (sent, mut last) = (bytes.len(), None);
        while !bytes.is_empty() {
            last = Some(Value::read(&mut bytes).expect("replies are whole"));
            self.replies_due -= 1;
        }
        self.output.mark_sent(sent);
        last.filter(|_| self.is_idle())
    }
}
