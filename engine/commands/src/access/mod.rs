//! Who may connect, and what each user may run, touch and listen to.
//!
//! A session keeps its user's name and [`Restrictions`], and gets new ones when the user changes.
//! So a command costs no lookup of the user, and an all-powerful user's costs one test.

mod audit;
mod check;
mod command_rules;
mod definitions;
mod denials;
mod http;
mod rules;
mod selector;
mod sessions;
mod user;

use std::collections::BTreeMap;

use amber_time::Uptime;

use crate::client::Session;
use audit::FailedLogins;
pub(crate) use audit::log_command;
pub(crate) use check::{Denial, Restrictions, allows_reading_every_key, allows_reading_key, check};
pub use definitions::UserLine;
pub(crate) use denials::{Attempt, Denials, Reason};
pub(crate) use http::{HttpWarnings, is_http};
pub(crate) use rules::is_plain_name;
pub(crate) use selector::Selector;
pub(crate) use user::User;

pub(crate) const DEFAULT_USER: &[u8] = b"default";

pub(crate) struct Access {
    /// [`DEFAULT_USER`] is always among them.
    users: BTreeMap<Vec<u8>, User>,
    /// Whether a new connection is the default user without logging in.
    is_open: bool,
    pub(crate) denials: Denials,
    failed_logins: FailedLogins,
    pub(crate) http_warnings: HttpWarnings,
}

impl Default for Access {
    fn default() -> Self {
        let users = BTreeMap::from([(DEFAULT_USER.to_vec(), User::all_powerful(b""))]);
        Self {
            users,
            is_open: true,
            denials: Denials::default(),
            failed_logins: FailedLogins::default(),
            http_warnings: HttpWarnings::default(),
        }
    }
}

impl Access {
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(crate) fn user(&self, name: &[u8]) -> Option<&User> {
        self.users.get(name)
    }

    pub(crate) fn default_user(&self) -> &User {
        &self.users[DEFAULT_USER]
    }

    /// In order of name.
    pub(crate) fn users(&self) -> impl ExactSizeIterator<Item = (&[u8], &User)> {
        self.users.iter().map(|(name, user)| (name.as_slice(), user))
    }

    pub(crate) fn set_user(&mut self, name: &[u8], user: User) {
        if name == DEFAULT_USER {
            self.is_open = user.is_enabled() && user.takes_any_password();
        }
        self.users.insert(name.to_vec(), user);
    }

    /// Tells whether it was removed. The default user never is.
    pub(crate) fn remove_user(&mut self, name: &[u8]) -> bool {
        name != DEFAULT_USER && self.users.remove(name).is_some()
    }

    /// Makes `password` the default user's only one. An empty one lets everybody in.
    pub(crate) fn require_password(&mut self, password: &[u8]) {
        let mut user = self.default_user().clone();
        user.set_only_password(password);
        self.set_user(DEFAULT_USER, user);
    }

    pub(crate) fn audit_failed_login(
        &mut self,
        session: &Session,
        name: &[u8],
        password: &[u8],
        now: Uptime,
    ) {
        if !self.failed_logins.add(now) {
            return;
        }
        let may_be_password = || {
            self.user(password).is_some() || self.users().any(|(_, user)| user.has_password(name))
        };
        let (name, cause) = match self.user(name) {
            Some(user) if user.is_enabled() => (name, "gave a wrong password"),
            Some(_) => (name, "is disabled"),
            None if may_be_password() => (audit::REDACTED, "does not exist"),
            None => (name, "does not exist"),
        };
        audit::log(session, "Failed login", name, cause);
    }

    pub(crate) fn failed_logins(&mut self) -> &mut FailedLogins {
        &mut self.failed_logins
    }
}
