//! What to say of a line whose first word is no directive.

use bstr::ByteSlice;

use super::directive::Directive;
use super::table;

/// The lines that set no value, which the table therefore lacks.
const STATEMENTS: [&str; 4] = ["include", "loadmodule", "rename-command", "user"];
const LONGEST_NAME: usize = 64;

/// `may_be_secret` is for a word alone on its line, which may be a password that slipped there.
pub(super) fn explain(word: &[u8], may_be_secret: bool) -> String {
    // What follows, as in `requirepass=x`, is a value.
    let is_of_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let name = &word[..word.iter().take(LONGEST_NAME).take_while(is_of_name).count()];
    let (name, is_whole) = (name.to_str_lossy(), name.len() == word.len());
    let lower = name.to_ascii_lowercase();
    let known = table::all().flat_map(Directive::names).chain(STATEMENTS);
    let nearest = known.map(|known| (strsim::levenshtein(&lower, known), known)).min();
    let problem = match &*name {
        "" => return "the line is no directive; a comment starts with #".into(),
        _ if may_be_secret => "unknown directive".into(),
        name => format!("unknown directive {name:?}"),
    };
    match nearest {
        Some((0, known)) if !is_whole => format!("a space must follow {known}"),
        Some((distance, known)) if distance <= known.len() / 3 + 1 => {
            format!("{problem}; did you mean {known}?")
        }
        _ => problem,
    }
}
