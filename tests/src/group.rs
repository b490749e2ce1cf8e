//! The members of a group. A test names each by its place, which it keeps through restarts.
//!
//! A test that wants no election runs under [`STEADY`], and may hand over. One that kills a leader runs
//! under [`QUICK`], where a loaded machine may cause an election at any time: it goes through
//! [`Group::call`], with commands that may run twice.

use std::fs;
use std::ops::Index;
use std::path::PathBuf;

use amber_resp::split_words;
use nix::sys::signal::Signal;

use crate::replication::EAGER;
use crate::{Connection, Launch, Server, Value, free_port, wait_until};

pub const NAME: &str = "main";
/// No leader is replaced unless a test says so. A restarted member has no vote for as long.
pub const STEADY: [&str; 2] = ["--group-timeout", "10000"];
pub const QUICK: [&str; 2] = ["--group-timeout", "500"];

#[derive(Debug, Default)]
pub struct Group {
    members: Vec<Member>,
    password: Option<String>,
}

#[derive(Debug)]
struct Member {
    launch: Launch,
    port: u16,
    server: Option<Server>,
    is_frozen: bool,
}

/// What a server has said to `GROUP INFO`.
#[derive(Debug)]
pub struct GroupInfo(String);

impl GroupInfo {
    /// The field `group_NAME`, or nothing.
    pub fn get(&self, name: &str) -> &str {
        let prefix = format!("group_{name}:");
        self.0.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> u64 {
        self.get(name).parse().unwrap_or_default()
    }

    /// What follows the address in the line of the newest member there, or nothing.
    pub fn member(&self, address: &str) -> &str {
        let part = format!(",addr={address},");
        self.0.lines().rev().find_map(|line| Some(line.split_once(&part)?.1)).unwrap_or_default()
    }
}

impl Group {
    /// A group of three without keys. Under [`STEADY`] the first member leads it.
    #[track_caller]
    pub fn form(args: &[&str]) -> Self {
        let group = Self::start(3, args);
        group.create();
        group
    }

    /// Servers with a `group-name` that are in no group yet.
    #[track_caller]
    pub fn start(count: usize, args: &[&str]) -> Self {
        let mut group = Self::default();
        for _ in 0..count {
            group.start_server(&Launch::new(), args);
        }
        group
    }

    /// Starts one more server with a `group-name` on that folder, and returns its place.
    #[track_caller]
    pub fn start_server(&mut self, launch: &Launch, args: &[&str]) -> usize {
        let port = free_port();
        let launch = launch.args(&with_name(args)).on_port(port);
        self.members.push(Member { server: Some(launch.start()), launch, port, is_frozen: false });
        self.members.len() - 1
    }

    /// Each connection of the rig logs in with it from now on.
    pub fn use_password(&mut self, password: &str) {
        self.password = Some(password.into());
    }

    /// Forms a group of all the servers, from the first one's data.
    #[track_caller]
    pub fn create(&self) {
        let command = self.create_command();
        wait_until("the group is founded", || {
            self.try_call(0, &command);
            !self.info(0).get("id").is_empty()
        });
        self.settle();
    }

    pub fn create_command(&self) -> String {
        let addresses = Vec::from_iter((0..self.members.len()).map(|place| self.address(place)));
        format!("GROUP CREATE {}", addresses.join(" "))
    }

    pub fn port(&self, place: usize) -> u16 {
        self.members[place].port
    }

    pub fn address(&self, place: usize) -> String {
        format!("127.0.0.1:{}", self.port(place))
    }

    pub fn dir(&self, place: usize) -> PathBuf {
        self.members[place].launch.dir()
    }

    /// The places of the servers that run and are not frozen.
    pub fn running(&self) -> Vec<usize> {
        let runs = |member: &Member| member.server.is_some() && !member.is_frozen;
        (0..self.members.len()).filter(|place| runs(&self.members[*place])).collect()
    }

    /// The running servers but one.
    pub fn others(&self, place: usize) -> Vec<usize> {
        self.running().into_iter().filter(|other| *other != place).collect()
    }

    #[track_caller]
    pub fn connect(&self, place: usize) -> Connection {
        let mut connection = self[place].connect();
        if let Some(password) = &self.password {
            // A member that is being deposed closes the connection, and the next call tells.
            connection.client.queue(&["AUTH", password]);
            connection.client.receive().ok();
        }
        connection
    }

    /// On a new connection. `None` if the server has closed that, as a deposed leader does.
    #[track_caller]
    pub fn try_call(&self, place: usize, line: &str) -> Option<Value> {
        let mut connection = self.connect(place);
        connection.client.queue(&split_words(line.as_bytes()).expect("quotes are balanced"));
        connection.client.receive().ok()
    }

    /// The first reply of that server.
    #[track_caller]
    pub fn ask(&self, place: usize, line: &str) -> Value {
        first(line, || self.try_call(place, line))
    }

    /// Repeats the command until that server's reply begins with `start`.
    #[track_caller]
    pub fn wait_for_reply(&self, place: usize, line: &str, start: &str) {
        let mut last = String::new();
        wait_until(&format!("member {place} answers {line} with {start}"), || {
            let reply = self.ask(place, line).to_string();
            if reply != last {
                eprintln!("member {place} answers {line} with {reply}");
            }
            last = reply;
            last.starts_with(start)
        });
    }

    #[track_caller]
    pub fn info(&self, place: usize) -> GroupInfo {
        let reply = self.ask(place, "GROUP INFO");
        let text = reply.as_bytes().unwrap_or_else(|| panic!("GROUP INFO gave {reply}"));
        GroupInfo(String::from_utf8_lossy(text).into())
    }

    /// Until `group_FIELD` has that value there.
    #[track_caller]
    pub fn wait_for(&self, place: usize, field: &str, value: &str) {
        let what = format!("group_{field} of member {place} is {value}");
        wait_until(&what, || self.info(place).get(field) == value);
    }

    /// Waits for a running member that takes writes.
    #[track_caller]
    pub fn leader(&self) -> usize {
        let leads = |place: &usize| {
            let info = self.info(*place);
            info.get("state") == "leading" && info.get("quorum") == "ok"
        };
        first("a member leads", || self.running().into_iter().find(leads))
    }

    /// Every reply on it is a leader's, as one that is deposed closes it.
    #[track_caller]
    pub fn connect_to_leader(&self) -> (usize, Connection) {
        first("a leader is connected to", || {
            let leader = self.leader();
            let mut connection = self.connect(leader);
            let role = connection.client.call(&["ROLE"]).ok()?;
            role.to_string().starts_with(r#"["master""#).then_some((leader, connection))
        })
    }

    /// The reply of whichever member leads. The command may run more than once.
    #[track_caller]
    pub fn call(&self, line: &str) -> Value {
        let is_passing = |reply: &Value| {
            let text = reply.to_string();
            ["-READONLY", "-MASTERDOWN", "-LOADING"].iter().any(|code| text.starts_with(code))
        };
        first(line, || {
            let leader = self.leader();
            let term = self.info(leader).number("term");
            let reply = self.try_call(leader, line).filter(|reply| !is_passing(reply))?;
            // Else it may have answered as a follower, whose data lags.
            let info = self.info(leader);
            (info.get("role") == "leader" && info.number("term") == term).then_some(reply)
        })
    }

    /// [`Self::call`], with the reply as [`Value`] displays it.
    #[track_caller]
    pub fn expect(&self, line: &str, want: &str) {
        assert_eq!(self.call(line).to_string(), want, "{line}");
    }

    /// Waits until every running server is a voter, is known as one, and has applied all that the
    /// leader has. Returns the leader.
    #[track_caller]
    pub fn settle(&self) -> usize {
        first("all running members have caught up", || {
            let leader = self.leader();
            let ahead = self.info(leader);
            let has_caught_up = |place: usize| {
                let info = self.info(place);
                info.get("role") == "follower"
                    && info.get("state") == "following"
                    && ["id", "term", "voters", "voters_up"]
                        .iter()
                        .all(|name| info.get(name) == ahead.get(name))
                    && info.number("applied_index") >= ahead.number("last_index")
            };
            let is_whole = ahead.number("voters_up") == self.running().len() as u64
                && ahead.get("voters") == ahead.get("members");
            (is_whole && self.others(leader).into_iter().all(has_caught_up)).then_some(leader)
        })
    }

    /// Waits until all running members have the same data.
    #[track_caller]
    pub fn wait_until_alike(&self) {
        wait_until("all members have the same data", || {
            let want = self.ask(self.settle(), "DEBUG DIGEST");
            let is_alike = |place| self.ask(place, "DEBUG DIGEST") == want;
            !matches!(want, Value::Error(_)) && self.running().into_iter().all(is_alike)
        });
    }

    /// Returns once the member at `place` leads.
    #[track_caller]
    pub fn hand_over(&self, place: usize) {
        let command = format!("FAILOVER TO 127.0.0.1 {}", self.port(place));
        wait_until("the lead is handed over", || {
            let leader = self.leader();
            if leader != place {
                self.try_call(leader, &command);
            }
            leader == place
        });
    }

    /// SIGKILL. Returns the way to start something else on the folder.
    pub fn kill(&mut self, place: usize) -> Launch {
        self.take(place).kill()
    }

    /// SIGTERM, which must end it cleanly.
    #[track_caller]
    pub fn stop(&mut self, place: usize) -> Launch {
        self.take(place).stop()
    }

    /// Its place stays empty until [`Self::restart`].
    #[track_caller]
    pub fn take(&mut self, place: usize) -> Server {
        self.members[place].is_frozen = false;
        self.members[place].server.take().expect("the member runs")
    }

    /// For a member that has been killed or stopped. It may not have caught up on return.
    #[track_caller]
    pub fn restart(&mut self, place: usize) {
        let member = &mut self.members[place];
        assert!(member.server.is_none(), "the member runs");
        member.server = Some(member.launch.start());
    }

    /// [`Self::restart`], with these arguments in place of the earlier ones from now on.
    #[track_caller]
    pub fn restart_with(&mut self, place: usize, args: &[&str]) {
        let member = &mut self.members[place];
        member.launch = member.launch.args(&with_name(args));
        self.restart(place);
    }

    /// Empties the folder of a member that has been killed or stopped.
    pub fn wipe(&self, place: usize) {
        fs::remove_dir_all(self.dir(place)).expect("the folder can be removed");
        fs::create_dir(self.dir(place)).expect("the folder can be made");
    }

    pub fn freeze(&mut self, place: usize) {
        self[place].signal(Signal::SIGSTOP);
        self.members[place].is_frozen = true;
    }

    pub fn thaw(&mut self, place: usize) {
        self[place].signal(Signal::SIGCONT);
        self.members[place].is_frozen = false;
    }
}

impl Index<usize> for Group {
    type Output = Server;

    #[track_caller]
    fn index(&self, place: usize) -> &Server {
        self.members[place].server.as_ref().expect("the member runs")
    }
}

fn with_name<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&["--group-name", NAME, "--enable-debug-command", "yes"], &EAGER[..], args].concat()
}

/// Polls until there is something.
#[track_caller]
fn first<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let mut found = None;
    wait_until(what, || {
        found = attempt();
        found.is_some()
    });
    found.expect("the wait is over")
}
