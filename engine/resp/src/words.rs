//! Splits a typed line into words: inline commands, config files and manifests share the syntax.

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits at white space. `"…"` takes `\n`-style and `\xHH` escapes, and `'…'` only `\'`.
pub fn split_words(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Vec::new();
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let bare = rest
            .iter()
            .take_while(|byte| !byte.is_ascii_whitespace() && !matches!(byte, b'"' | b'\''))
            .count();
        let mut word = rest[..bare].to_vec();
        rest = &rest[bare..];
        if let [quote @ (b'"' | b'\''), quoted @ ..] = rest {
            rest = unquote(*quote, quoted, &mut word)?;
        }
        words.push(word);
        rest = rest.trim_ascii_start();
    }
    Ok(words)
}

/// The text that [`split_words`] reads as this one word.
pub fn quote_word(word: &[u8]) -> String {
    let is_bare = |byte: &u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\'' | b'\\');
    let quote = if !word.is_empty() && word.iter().all(is_bare) { "" } else { "\"" };
    format!("{quote}{}{quote}", word.escape_ascii())
}

/// Appends the quoted text to `word`, and returns what follows the closing quote.
fn unquote<'a>(
    quote: u8,
    mut rest: &'a [u8],
    word: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        let (byte, width) = match (quote, rest) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', escape @ ..]) if !escape.is_empty() => unescape(escape),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [closing, after @ ..]) if *closing == quote => {
                let ends_word = after.first().is_none_or(u8::is_ascii_whitespace);
                return ends_word.then_some(after).ok_or(UnbalancedQuotes);
            }
            (_, [byte, ..]) => (*byte, 1),
        };
        word.push(byte);
        rest = &rest[width..];
    }
}

/// The byte that the text after a backslash stands for, and the width of the whole escape.
fn unescape(escape: &[u8]) -> (u8, usize) {
    let hex = |digit: u8| char::from(digit).to_digit(16);
    if let [b'x', high, low, ..] = *escape
        && let (Some(high), Some(low)) = (hex(high), hex(low))
    {
        return ((high * 16 + low) as u8, 4);
    }
    let byte = match escape[0] {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    };
    (byte, 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_word_reads_back() {
        for word in (0..=255).map(|byte| vec![byte, b'n']).chain([Vec::new()]) {
            assert_eq!(split_words(quote_word(&word).as_bytes()), Ok(vec![word]));
        }
    }

    #[test]
    fn splits_as_redis_does() {
        let cases: &[(&str, Option<&[&str]>)] = &[
            (" set\tk  v\r\n", Some(&["set", "k", "v"])),
            (r#"a "b c" '' d"e f""#, Some(&["a", "b c", "", "de f"])),
            (r#""\x41\n\xZZ\"" '\n\''"#, Some(&["A\nxZZ\"", "\\n'"])),
            (r#""open"#, None),
            (r#""ends\"#, None),
            (r#""a"b"#, None),
        ];
        for (line, want) in cases {
            let want = want.map(|words| words.iter().map(|w| w.as_bytes().to_vec()).collect());
            assert_eq!(split_words(line.as_bytes()).ok(), want, "{line}");
        }
    }
}
