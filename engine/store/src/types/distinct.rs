//! Finds the repeats among the few words that one command adds to a listpack.

/// Tells for each word whether it is the first with its text. A small filter spares most words the
/// comparison with all before them, so this is meant for as many words as a listpack holds.
#[inline]
pub(super) fn firsts<'a>(
    words: impl Iterator<Item = &'a [u8]> + Clone,
) -> impl Iterator<Item = bool> {
    let mut filter = [0_u64; 16];
    words.clone().enumerate().map(move |(index, word)| {
        let sketch = sketch(word);
        let (cell, bit) = (&mut filter[sketch / 64], 1 << (sketch % 64));
        let may_repeat = *cell & bit != 0;
        *cell |= bit;
        !may_repeat || words.clone().take(index).all(|earlier| earlier != word)
    })
}

/// Ten bits that depend on the length and both ends of a word.
#[inline]
fn sketch(word: &[u8]) -> usize {
    let ends = match *word {
        [] => [0; 4],
        [only] => [only, 0, 0, 0],
        [first, .., last] => [first, word[word.len() / 2], word[word.len() - 2], last],
    };
    let mixed = u32::from_le_bytes(ends).wrapping_add(word.len() as u32).wrapping_mul(0x9E37_79B1);
    (mixed >> 22) as usize
}
