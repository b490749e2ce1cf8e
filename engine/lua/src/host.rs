//! What a running script needs of the program around it.

use amber_resp::Reply;

use crate::Random;

pub trait ScriptHost {
    /// Runs a command for `redis.call`, and writes its reply. An error is the text of an error
    /// reply, which the host has already counted.
    fn call(&mut self, words: &[&[u8]], reply: &mut Reply) -> Result<(), String>;

    /// Whether the script's user has the permissions for a command, for `redis.acl_check_cmd`.
    fn is_permitted(&mut self, words: &[&[u8]]) -> Result<bool, InvalidCommand>;

    /// Notes an error reply that the script has made itself.
    fn count_error(&mut self, text: &[u8]);

    /// Called every few thousand instructions, before [`Self::reason_to_stop`].
    fn read_clock(&mut self);

    /// Why the script must end now, if it must. This is also asked after each command.
    fn reason_to_stop(&mut self) -> Option<&'static str>;

    /// The generator behind `math.random`. Its sequence goes on from one script to the next.
    fn random(&mut self) -> &mut Random;
}

/// Why some words are not a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InvalidCommand {
    UnknownName,
    WrongArity,
}
