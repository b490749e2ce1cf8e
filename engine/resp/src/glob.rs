//! Redis's patterns: `*`, `?`, `[a-c]`, `[^a]` and `\` to escape.

/// As in Redis, nothing matches past this many runs of stars.
const MAX_STARS: usize = 1000;

#[derive(Debug, Clone, Copy)]
pub struct Glob<'a>(pub &'a [u8]);

impl Glob<'_> {
    /// Takes time of at most the product of the two lengths, whatever the pattern.
    pub fn matches(self, mut text: &[u8]) -> bool {
        let (mut pattern, mut stars) = (self.0, 0);
        // Only the last star ever needs to take more.
        let mut retry: Option<(&[u8], &[u8])> = None;
        while let [byte, text_rest @ ..] = text {
            if let [b'*', rest @ ..] = pattern {
                if rest.is_empty() {
                    return true;
                }
                stars += usize::from(rest[0] != b'*');
                if stars > MAX_STARS {
                    return false;
                }
                (pattern, retry) = (rest, Some((rest, text)));
            } else if let Some(rest) = match_one(pattern, *byte) {
                (pattern, text) = (rest, text_rest);
            } else if let Some((after_star, [_, later @ ..])) = retry {
                (pattern, text, retry) = (after_star, later, Some((after_star, later)));
            } else {
                return false;
            }
        }
        pattern.iter().all(|&byte| byte == b'*')
    }

    /// The length of the longest stretch after a star, which may be tried at each byte of a text.
    pub fn backtrack_len(self) -> usize {
        let (mut pattern, mut after_star, mut longest) = (self.0, None, 0);
        while let [first, rest @ ..] = pattern {
            if *first == b'*' {
                after_star = Some(rest.len());
            }
            pattern = match_piece(pattern, 0).1;
            longest = longest.max(after_star.map_or(0, |len| len - pattern.len()));
        }
        longest
    }
}

/// The rest of the pattern, if its first piece matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matches, rest) = match_piece(pattern, byte);
    matches.then_some(rest)
}

/// Whether the first piece matches `byte`, and what follows that piece.
#[inline]
fn match_piece(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    match pattern {
        [] => (false, pattern),
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (contained, rest) = match_class(class, byte);
            (!contained, rest)
        }
        [b'[', class @ ..] => match_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    }
}

fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut contained = false;
    loop {
        let (a, b, rest) = match class {
            [] => return (contained, class),
            [b']', rest @ ..] => return (contained, rest),
            [b'\\', one, rest @ ..] => (one, one, rest),
            [a, b'-', b, rest @ ..] => (a, b, rest),
            [one, rest @ ..] => (one, one, rest),
        };
        contained |= (a.min(b)..=a.max(b)).contains(&&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_redis_does() {
        let many_stars = "a*".repeat(200) + "b";
        let cases = [
            ("*", "", true),
            ("h?llo", "hello", true),
            ("h*o*", "hello", true),
            ("*ab", "aab", true),
            ("*a", "ab", false),
            ("[c-a]", "b", true),
            ("[^a-c]", "b", false),
            ("[\\]]", "]", true),
            ("[ab", "b", true),
            ("\\*", "a", false),
            ("a\\", "a\\", true),
            (&many_stars, &"a".repeat(1000), false),
            (&"**?".repeat(1000), &"a".repeat(2000), true),
            (&"*?".repeat(1001), &"a".repeat(2000), false),
        ];
        for (pattern, text, want) in cases {
            assert_eq!(Glob(pattern.as_bytes()).matches(text.as_bytes()), want, "{pattern}");
        }
    }

    #[test]
    fn only_a_real_star_ends_a_stretch() {
        let cases = [("abc", 0), ("abc*", 0), ("a*bcd*e", 3), ("*a\\*b", 4), ("*[a*b]c*", 6)];
        for (pattern, want) in cases {
            assert_eq!(Glob(pattern.as_bytes()).backtrack_len(), want, "{pattern}");
        }
    }
}
