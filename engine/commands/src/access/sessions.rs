//! Logging in and out, and what a change of users means for those who are logged in.

use super::{Access, DEFAULT_USER, User};
use crate::channels::Topic;
use crate::client::Session;

impl Session {
    fn become_user(&mut self, name: &[u8], user: &User) {
        self.user_name = name.to_vec();
        self.renew_writer_line();
        self.restrictions = user.restrictions();
    }

    pub(crate) fn log_in(&mut self, name: &[u8], user: &User) {
        self.become_user(name, user);
        self.is_authenticated = true;
    }

    /// Leaves it as a new connection is.
    pub(crate) fn log_out(&mut self, access: &Access) {
        self.become_user(DEFAULT_USER, access.default_user());
        self.is_authenticated = access.is_open();
    }

    /// Takes on its user's present permissions. Tells whether it may stay: not if the user is
    /// gone, or has lost a channel that the session listens to.
    pub(crate) fn refresh(&mut self, access: &Access) -> bool {
        let Some(user) = access.user(&self.user_name) else {
            // No selector, so the rest of a transaction that deletes its own user is refused.
            self.restrictions = Some(Default::default());
            return false;
        };
        self.restrictions = user.restrictions();
        [Topic::Channel, Topic::Pattern, Topic::Shard].into_iter().all(|topic| {
            self.subscriptions.of(topic).iter().all(|name| {
                user.selectors().iter().any(|selector| selector.allows_channel(topic, name))
            })
        })
    }
}
