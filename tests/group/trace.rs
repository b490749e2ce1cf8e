//! Prints the steps of a schedule, among the lines that its servers log.

use std::cell::Cell;
use std::fmt;

use tracing::subscriber::DefaultGuard;
use tracing_subscriber::fmt::format::Writer;

use crate::clock::Micros;

thread_local! {
    /// When it is, and whose turn.
    static PLACE: Cell<(Micros, usize)> = const { Cell::new((0, 0)) };
}

/// It lasts until the result is dropped.
pub(crate) fn begin() -> DefaultGuard {
    let place: fn(&mut Writer<'_>) -> fmt::Result = |line| {
        let (now, at) = PLACE.get();
        write!(line, "{:9.3} ms, host:{}", now as f64 / 1000.0, at + 1)
    };
    let format = tracing_subscriber::fmt().with_timer(place).with_target(false).with_level(false);
    tracing::subscriber::set_default(format.with_test_writer().finish())
}

pub(crate) fn enter(now: Micros, at: usize) {
    PLACE.set((now, at));
}

pub(crate) fn step(now: Micros, at: usize, what: fmt::Arguments<'_>) {
    enter(now, at);
    tracing::info!("* {what}");
}
