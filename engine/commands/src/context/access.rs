//! What the client's user may do, and logging in.

use bstr::ByteSlice;

use super::Context;
use crate::access::{
    Attempt, Denial, Reason, allows_reading_every_key, allows_reading_key, check, log_command,
};
use crate::args::Args;
use crate::error::Outcome;
use crate::origin::Origin;
use crate::table::Command;
use crate::{Error, Status};

impl Context<'_> {
    /// Refuses, and records, what the client's user may not do. The arity has been checked.
    #[inline]
    pub(crate) fn authorize(&mut self, command: &Command, args: Args<'_>) -> Outcome {
        self.check_access(command, args).map_err(|denial| self.deny(denial, command, args))
    }

    #[inline]
    pub(crate) fn check_access(&self, command: &Command, args: Args<'_>) -> Result<(), Denial> {
        self.session
            .restrictions
            .as_ref()
            .map_or(Ok(()), |selectors| check(selectors, command, args))
    }

    /// Whether the running command may read keys that its arguments do not name.
    pub(crate) fn may_read_every_key(&self, args: Args<'_>) -> bool {
        let selectors = self.session.restrictions.as_ref();
        selectors.is_none_or(|selectors| allows_reading_every_key(selectors, self.command, args))
    }

    /// The same for one such key.
    pub(crate) fn may_read_key(&self, args: Args<'_>, key: &[u8]) -> bool {
        let selectors = self.session.restrictions.as_ref();
        selectors.is_none_or(|selectors| allows_reading_key(selectors, self.command, args, key))
    }

    #[cold]
    fn deny(&mut self, denial: Denial, command: &Command, args: Args<'_>) -> Error {
        let (reason, object) = denial.subject(command, args);
        let user = self.session.user_name.clone();
        self.record_denial(reason, object, &user);
        let cause = match denial {
            Denial::Command => denial.explain(&user, command, args).to_str_lossy().into_owned(),
            _ => format!("No permissions to access a {}", reason.name()),
        };
        Error::new(match self.origin {
            Origin::Script => format!("ERR ACL failure in script: {cause}"),
            Origin::Transaction => format!(
                "NOPERM ACLs rules changed between the moment the transaction was accumulated and \
                 the EXEC call. This command is no longer allowed for the following reason: no \
                 permission to {}",
                match denial {
                    Denial::Command => "execute the command or subcommand",
                    Denial::Key(_) => "touch the specified keys",
                    Denial::Channel(_) => "access one of the channels used as arguments",
                }
            ),
            _ => format!("NOPERM {cause}"),
        })
    }

    fn record_denial(&mut self, reason: Reason, object: &[u8], user: &[u8]) {
        self.shared.stats.count_denial(reason);
        let context = match self.origin {
            Origin::Script => "lua",
            Origin::Transaction => "multi",
            _ if self.session.transaction.is_some() => "multi",
            _ => "toplevel",
        };
        let attempt = Attempt { reason, context, object: object.into(), user: user.into() };
        let (client, now) = (self.client_line().to_string(), self.shared.now);
        self.shared.access.denials.add(attempt, client, now, self.shared.settings.max_denials);
    }

    /// `command` is the name of the running command, as the client wrote it.
    pub(crate) fn log_in(&mut self, command: &[u8], name: &[u8], password: &[u8]) -> Outcome {
        let Some(user) = self.shared.access.user(name).filter(|user| user.accepts(password)) else {
            self.record_denial(Reason::Auth, command, name);
            self.shared.access.audit_failed_login(
                self.session,
                name,
                password,
                self.shared.now.uptime,
            );
            let text = "WRONGPASS invalid username-password pair or user is disabled.";
            return Err(Error::fixed(text));
        };
        self.session.log_in(name, user);
        Ok(())
    }

    /// Must follow each change of permissions or removal of a user.
    pub(crate) fn users_changed(&mut self) {
        self.host.users_changed(self.shared.access.users().len());
        let shared = &mut *self.shared;
        for client in shared.clients.iter_mut() {
            if !client.session.refresh(&shared.access) {
                shared
                    .channels
                    .unsubscribe_all(client.session.id, &mut client.session.subscriptions);
                client.kill();
            }
        }
        if !self.session.refresh(&shared.access) {
            shared.channels.unsubscribe_all(self.session.id, &mut self.session.subscriptions);
            self.session.ending = Some(Status::Closing);
        }
    }

    /// Logs who has run the command, whose words must have been found valid.
    pub(crate) fn audit_command(&self, args: Args<'_>) {
        log_command(self.session, self.command, args);
    }
}
