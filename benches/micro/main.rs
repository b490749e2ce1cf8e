//! Micro-benchmarks of the hot paths. An argument selects those whose names contain it.

mod frames;
mod listpack;
mod lzf;
mod parser;
mod table;

fn main() {
    divan::main();
}

/// `count` encoded `SET` commands.
fn set_commands(count: usize, value_len: usize) -> Vec<u8> {
    let (mut commands, value) = (Vec::new(), "v".repeat(value_len));
    for number in 0..count {
        amber_resp::write_command(&mut commands, &["SET", &key(number), &value]);
    }
    commands
}

fn key(number: usize) -> String {
    format!("key:{number:012}")
}
