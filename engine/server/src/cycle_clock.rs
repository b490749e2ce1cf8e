//! A monotonic clock that is cheap enough to read after every command.
//!
//! Asking the system takes a twentieth of a pipelined command's time, and makes the processor finish
//! all its loads first. So shortly after a true reading, this counts the processor's cycles instead.
//! A counter that jumps or changes its pace can cause no larger error than a fraction of a millisecond.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::time::Duration;

use amber_time::Uptime;

use crate::server::uptime;

/// For how long after a true reading the time is estimated.
const REACH: Duration = Duration::from_micros(100);
/// [`REACH`] at 5 GHz. It bounds the error if the counter has jumped while its pace was measured.
const MAX_REACH_IN_CYCLES: u128 = 500_000;
/// Over how long the counter's pace is measured.
const CALIBRATION_TIME: Duration = Duration::from_millis(200);
/// The pace is kept in units of 2⁻³² microseconds for each cycle.
const FRACTION_BITS: u32 = 32;

#[derive(Default)]
pub(crate) struct CycleClock {
    last: Cell<Reading>,
    calibrated: Cell<Option<Reading>>,
    pace: Cell<u64>,
    /// [`REACH`] in cycles, or 0 while the pace is not known.
    reach: Cell<u64>,
}

#[derive(Clone, Copy, Default)]
struct Reading {
    uptime: Uptime,
    cycles: u64,
}

impl CycleClock {
    #[inline]
    pub(crate) fn read(&self) -> Uptime {
        self.estimate(cycles()).unwrap_or_else(|| {
            let uptime = uptime();
            self.set(uptime);
            uptime
        })
    }

    /// Takes a true reading that has just been made.
    #[inline]
    pub(crate) fn set(&self, uptime: Uptime) {
        self.note(Reading { uptime, cycles: cycles() });
    }

    #[inline]
    fn estimate(&self, cycles: u64) -> Option<Uptime> {
        let last = self.last.get();
        let passed = cycles.wrapping_sub(last.cycles);
        let micros = || (passed * self.pace.get()) >> FRACTION_BITS;
        (passed < self.reach.get()).then(|| last.uptime + Duration::from_micros(micros()))
    }

    #[inline]
    fn note(&self, reading: Reading) {
        self.last.set(reading);
        match self.calibrated.get() {
            Some(earlier) if reading.uptime - earlier.uptime < CALIBRATION_TIME => {}
            earlier => self.calibrate(earlier.unwrap_or(reading), reading),
        }
    }

    #[cold]
    fn calibrate(&self, earlier: Reading, later: Reading) {
        let in_units = |time: Duration| time.as_micros() << FRACTION_BITS;
        let cycles = u128::from(later.cycles.saturating_sub(earlier.cycles));
        let pace = in_units(later.uptime - earlier.uptime).checked_div(cycles).unwrap_or(0);
        self.pace.set(pace as u64);
        let reach = in_units(REACH).checked_div(pace).unwrap_or(0);
        self.reach.set(reach.min(MAX_REACH_IN_CYCLES) as u64);
        self.calibrated.set(Some(later));
    }
}

/// Always 0 on a processor whose counter we do not read, so that every reading is a true one.
#[inline]
fn cycles() -> u64 {
    // SAFETY: every x86-64 has this instruction, which touches no memory.
    #[cfg(target_arch = "x86_64")]
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    return 0;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(micros: u64) -> Uptime {
        Uptime::START + Duration::from_micros(micros)
    }

    fn after_readings(readings: &[(u64, u64)]) -> CycleClock {
        let clock = CycleClock::default();
        for &(micros, cycles) in readings {
            clock.note(Reading { uptime: at(micros), cycles });
        }
        clock
    }

    #[test]
    fn the_time_is_estimated_only_shortly_after_a_true_reading() {
        let last = 2_048_000_000;
        let clock = after_readings(&[(0, 0), (1_000_000, last)]);
        assert_eq!(clock.estimate(last + 2048 * 50), Some(at(1_000_050)));
        assert_eq!(clock.estimate(last + 2048 * 100), None);
        assert_eq!(clock.estimate(last - 1), None);
    }

    #[test]
    fn a_jump_of_the_counter_does_not_lengthen_the_reach() {
        let last = 1000 * 2_048_000_000;
        let clock = after_readings(&[(0, 0), (1_000_000, last)]);
        assert_eq!(clock.estimate(last + 2048 * 1000), None);
    }

    #[test]
    fn nothing_is_estimated_without_a_known_pace() {
        assert_eq!(after_readings(&[(5, 70)]).estimate(70), None);
        assert_eq!(after_readings(&[(0, 0), (1_000_000, 0)]).estimate(0), None);
        assert_eq!(after_readings(&[(0, 900), (1_000_000, 70)]).estimate(70), None);
    }
}
