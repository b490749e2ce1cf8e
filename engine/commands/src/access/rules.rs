//! What the rules of users and of selectors have in common.

use std::borrow::Cow;

use bstr::BString;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error("Allowing first-arg of a subcommand is not supported")]
    ArgumentOfSubcommand,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not \
         have any effect. Try 'resetkeys' to start with an empty list of patterns"
    )]
    AfterAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does \
         not have any effect. Try 'resetchannels' to start with an empty list of channels"
    )]
    AfterAllChannels,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal \
         characters"
    )]
    BadHash,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RuleError {
    #[error("Unmatched parenthesis in acl selector starting at '{0}'.")]
    Unclosed(BString),
    #[error("Error in ACL SETUSER modifier '{rule}': {fault}")]
    Bad { index: usize, rule: BString, fault: Fault },
}

/// A rule as an error may quote it: up to the sign of a password or hash, even inside a selector.
pub(super) fn quotable(rule: &[u8]) -> BString {
    let starts_word = |at: usize| at == 0 || matches!(rule[at - 1], b' ' | b'(');
    match (0..rule.len()).find(|&at| b"><#!".contains(&rule[at]) && starts_word(at)) {
        Some(sign) => [&rule[..=sign], b"(redacted)"].concat().into(),
        None => rule.into(),
    }
}

/// Joins the words of each selector, from `(` to `)`, into one rule.
pub(super) fn group<W: AsRef<[u8]>>(mut words: &[W]) -> Result<Vec<Cow<'_, [u8]>>, RuleError> {
    let mut rules = Vec::new();
    while let Some(first) = words.first().map(W::as_ref) {
        let mut last = 0;
        if first.starts_with(b"(") {
            let closing = words.iter().position(|word| word.as_ref().ends_with(b")"));
            last = closing.ok_or_else(|| RuleError::Unclosed(quotable(first)))?;
        }
        rules.push(if last == 0 { first.into() } else { bstr::join(" ", &words[..=last]).into() });
        words = &words[last + 1..];
    }
    Ok(rules)
}

/// Whether it stays one word in a line of the ACL file.
pub(crate) fn is_plain_name(text: &[u8]) -> bool {
    !text.iter().any(|byte| matches!(byte, 0 | b' ' | b'\t'..=b'\r'))
}

pub(super) fn plain(text: &[u8]) -> Result<&[u8], Fault> {
    is_plain_name(text).then_some(text).ok_or(Fault::Syntax)
}
