//! The pieces that commands and replies are both made of.

/// So that the options after a large value do not make the buffer double.
const SPARE_AFTER_BULK: usize = 64;

/// Appends a line such as `$12\r\n`.
#[inline(always)]
pub(crate) fn write_length(out: &mut Vec<u8>, kind: u8, length: usize) {
    // Nearly every length is short, and a copy of fixed size needs no call.
    let digit = |value: usize| b'0' + (value % 10) as u8;
    match length {
        0..10 => out.extend_from_slice(&[kind, digit(length), b'\r', b'\n']),
        10..100 => out.extend_from_slice(&[kind, digit(length / 10), digit(length), b'\r', b'\n']),
        100..1000 => {
            let [hundreds, tens, ones] = [length / 100, length / 10, length].map(digit);
            out.extend_from_slice(&[kind, hundreds, tens, ones, b'\r', b'\n']);
        }
        _ => write_line(out, kind, itoa::Buffer::new().format(length).as_bytes()),
    }
}

#[inline]
pub(crate) fn write_line(out: &mut Vec<u8>, kind: u8, text: &[u8]) {
    out.reserve(text.len() + 3);
    out.push(kind);
    out.extend_from_slice(text);
    out.extend_from_slice(b"\r\n");
}

/// Begins a command of `count` words; [`write_bulk`] adds each of them.
#[inline]
pub fn write_array_header(out: &mut Vec<u8>, count: usize) {
    write_length(out, b'*', count);
}

/// Appends one bulk string.
#[inline]
pub fn write_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    write_length(out, b'$', bytes.len());
    out.reserve(bytes.len() + SPARE_AFTER_BULK);
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

/// Appends a whole command, as clients send it and logs hold it.
pub fn write_command<W: AsRef<[u8]>>(out: &mut Vec<u8>, words: &[W]) {
    write_array_header(out, words.len());
    for word in words {
        write_bulk(out, word.as_ref());
    }
}
