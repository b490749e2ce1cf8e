//! Turns what a script returns into its client's reply.

use std::convert::Infallible;

use amber_resp::Reply;
use bstr::ByteSlice;

use crate::to_lua::COUNTED;
use crate::vm::{Slot, Stack, Value};

pub(crate) struct ReplyWriter<'a> {
    reply: &'a mut Reply,
    /// Whether the script has chosen RESP3, which changes what its booleans mean.
    has_booleans: bool,
    /// Once set, no more tables are entered: one that holds itself twice would never end.
    is_too_deep: bool,
    /// Where this reply begins.
    start: usize,
    /// Once set, nothing more is written: a small table can hold one long string very many times.
    is_too_large: bool,
    pub(crate) has_error: bool,
}

impl<'a> ReplyWriter<'a> {
    #[inline]
    pub(crate) fn new(reply: &'a mut Reply, has_booleans: bool) -> Self {
        let start = reply.bytes().len();
        Self {
            reply,
            has_booleans,
            is_too_deep: false,
            start,
            is_too_large: false,
            has_error: false,
        }
    }

    #[inline]
    pub(crate) fn result(&mut self, stack: &mut Stack<'_>, slot: Slot) {
        self.value(stack, slot);
        if self.is_too_large {
            self.reply.bytes_mut().truncate(self.start);
            self.error(stack, b"ERR the script's reply is larger than script-memory-limit", false);
        }
    }

    #[inline]
    fn value(&mut self, stack: &mut Stack<'_>, slot: Slot) {
        self.is_too_large |= self.reply.bytes().len() - self.start > stack.memory_limit();
        if self.is_too_large {
            return;
        }
        match stack.get(slot) {
            Value::Bytes(bytes) => self.reply.bulk(bytes),
            Value::Number(number) => self.reply.int(truncate(number)),
            Value::Bool(value) if self.has_booleans => self.reply.bool(value),
            Value::Bool(true) => self.reply.flag(true),
            Value::Table(table) => self.table(stack, table),
            _ => self.reply.null(),
        }
    }

    pub(crate) fn error(&mut self, stack: &mut Stack<'_>, text: &[u8], is_counted: bool) {
        self.has_error = true;
        self.reply.error(text.trim_end_with(|end| matches!(end, '\r' | '\n')));
        if !is_counted {
            stack.with_run(|run| run.host.count_error(text));
        }
    }

    fn table(&mut self, stack: &mut Stack<'_>, table: Slot) {
        self.is_too_deep |= !stack.can_descend();
        if self.is_too_deep {
            return self.error(stack, b"ERR reached lua stack limit", false);
        }
        let top = stack.top();
        let is_tagged = self.tagged(stack, table);
        stack.pop_to(top);
        if is_tagged {
            return;
        }
        let mut length = 0;
        while stack.push_item(table, length + 1) != Value::Nil {
            stack.pop(1);
            length += 1;
        }
        stack.pop(1);
        self.reply.array(length);
        for position in 1..=length {
            stack.push_item(table, position);
            self.value(stack, stack.top());
            stack.pop(1);
        }
    }

    /// Replies with a table such as `{ok = "OK"}`, if it is one.
    fn tagged(&mut self, stack: &mut Stack<'_>, table: Slot) -> bool {
        let top = stack.top();
        for tag in ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"] {
            stack.pop_to(top);
            match (tag, stack.push_field(table, tag)) {
                (_, Value::Nil) => continue,
                ("err", Value::Bytes(text)) => {
                    let text = text.to_vec();
                    let is_counted = stack.push_field(table, COUNTED).is_true();
                    self.error(stack, &text, is_counted);
                }
                ("ok", Value::Bytes(text)) => self.reply.simple(text),
                ("double", Value::Number(number)) => self.reply.double(number),
                ("big_number", Value::Bytes(digits)) => {
                    self.reply.big_number(&digits.replace("\r", " ").replace("\n", " "));
                }
                ("verbatim_string", Value::Table(fields)) => {
                    if !self.verbatim(stack, fields) {
                        continue;
                    }
                }
                ("map", Value::Table(map)) => self.entries(stack, map, Reply::map, true),
                ("set", Value::Table(set)) => self.entries(stack, set, Reply::set, false),
                _ => continue,
            }
            return true;
        }
        false
    }

    fn verbatim(&mut self, stack: &mut Stack<'_>, fields: Slot) -> bool {
        let Value::Bytes(name) = stack.push_field(fields, "format") else { return false };
        let format = [0, 1, 2].map(|index| name.get(index).copied().unwrap_or(b' '));
        let Value::Bytes(text) = stack.push_field(fields, "string") else { return false };
        self.reply.verbatim(format, text);
        true
    }

    fn entries(
        &mut self,
        stack: &mut Stack<'_>,
        table: Slot,
        header: fn(&mut Reply, usize),
        with_values: bool,
    ) {
        let place = self.reply.defer();
        let mut length = 0;
        let Ok(()) = stack.for_each::<Infallible>(table, |stack, key, value| {
            self.value(stack, key);
            if with_values {
                self.value(stack, value);
            }
            length += 1;
            Ok(())
        });
        self.reply.finish(place, header, length);
    }
}

/// Drops the fraction. What does not fit becomes the least integer, as in Redis on x86.
#[inline]
fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}
