//! The arguments that describe a new filter. `BF.RESERVE` and `BF.INSERT` word their errors
//! differently.

use amber_resp::{FloatText, parse_f64, parse_i64};
use amber_store::types::bloom::{MAX_ERROR_RATE, Plan};
use bstr::ByteSlice;

use crate::families::prelude::*;

/// A logged command that leaves something out means the built-in default.
pub(super) fn configured(cx: &Context<'_>) -> Plan {
    if cx.is_replay() { Plan::default() } else { cx.shared.settings.bloom }
}

/// Logs the creation of a filter with nothing left to the settings: by `BF.INSERT` if it gets
/// `items` at once, and else by `BF.RESERVE`.
pub(super) fn log(cx: &mut Context<'_>, key: &[u8], plan: Plan, items: Args<'_>) {
    let Plan { capacity, error_rate, expansion, scales } = plan;
    let rate = FloatText::new(error_rate);
    let rate = rate.as_bstr();
    let scaling = if scales { "" } else { " NONSCALING" };
    let (name, options) = match items {
        [] if !scales && expansion > 0 => ("BF.RESERVE", format!("{rate} {capacity} NONSCALING")),
        [] => ("BF.RESERVE", format!("{rate} {capacity} EXPANSION {expansion}")),
        _ => (
            "BF.INSERT",
            format!("CAPACITY {capacity} ERROR {rate} EXPANSION {expansion}{scaling} ITEMS"),
        ),
    };
    let mut words = vec![name.as_bytes(), key];
    words.extend(options.split(' ').map(str::as_bytes));
    words.extend(items);
    cx.log.instead(&words);
}

/// What follows the key of `BF.RESERVE`.
pub(super) fn of_reserve(
    defaults: Plan,
    rate: &[u8],
    size: &[u8],
    options: Args<'_>,
) -> Result<Plan, Error> {
    const RATE: Error = Error::fixed("ERR error rate must be in the range (0.000000, 1.000000)");
    const CAPACITY: Error = Error::fixed("ERR capacity must be in the range [1, 1073741824]");
    const EXPANSION: Error = Error::fixed("ERR expansion must be in the range [0, 32768]");
    let rate = parse_f64(rate).ok_or(Error::fixed("ERR bad error rate"))?;
    let mut plan = Plan { error_rate: error_rate(rate).ok_or(RATE)?, ..defaults };
    let size = parse_i64(size).ok_or(Error::fixed("ERR bad capacity"))?;
    plan.capacity = capacity(size).ok_or(CAPACITY)?;
    // RedisBloom passes over other words, and logs them.
    let after = |name: &[u8]| {
        let place = options.iter().position(|word| word.eq_ignore_ascii_case(name))?;
        Some(&options[place + 1..])
    };
    plan.scales = after(b"NONSCALING").is_none();
    if !plan.scales {
        // It is saved though it has no use, and `BF.RESERVE` cannot name it beside `NONSCALING`.
        plan.expansion = Plan::default().expansion;
    }
    if let Some(rest) = after(b"EXPANSION") {
        let factor = rest.first().ok_or(Error::fixed("ERR no expansion"))?;
        let factor = parse_i64(factor).ok_or(Error::fixed("ERR bad expansion"))?;
        if factor != 0 && !plan.scales {
            return Err(Error::fixed("Nonscaling filters cannot expand"));
        }
        plan.expansion = expansion(factor).ok_or(EXPANSION)?;
    }
    Ok(plan)
}

/// What follows the key of `BF.INSERT`: the plan, unless no filter may be made, and the items.
pub(super) fn of_insert(
    mut plan: Plan,
    words: Args<'_>,
) -> Result<(Option<Plan>, Args<'_>), Error> {
    let mut words = Options::new(words);
    let mut may_create = true;
    let too_few = || Error::arity("bf.insert");
    loop {
        let keyword = words.keyword().ok_or_else(too_few)?;
        let mut value = || words.value().map_err(|_| too_few());
        match keyword.as_bytes() {
            b"ERROR" => {
                let rate = parse_f64(value()?).and_then(error_rate);
                plan.error_rate = rate.ok_or(Error::fixed("Bad error rate"))?;
            }
            b"CAPACITY" => {
                let size = parse_i64(value()?).and_then(capacity);
                plan.capacity = size.ok_or(Error::fixed("Bad capacity"))?;
            }
            b"EXPANSION" => {
                let factor = parse_i64(value()?).and_then(expansion);
                plan.expansion = factor.ok_or(Error::fixed("Bad expansion"))?;
            }
            b"NOCREATE" => may_create = false,
            b"NONSCALING" => plan.scales = false,
            b"ITEMS" if words.rest().is_empty() => return Err(too_few()),
            b"ITEMS" => return Ok((may_create.then_some(plan), words.rest())),
            _ => return Err(Error::fixed("Unknown argument received")),
        }
    }
}

fn error_rate(rate: f64) -> Option<f64> {
    (rate > 0.0 && rate < 1.0).then_some(rate.min(MAX_ERROR_RATE))
}

fn capacity(items: i64) -> Option<u64> {
    (1..=1 << 30).contains(&items).then_some(items as u64)
}

fn expansion(factor: i64) -> Option<u32> {
    (0..=1 << 15).contains(&factor).then_some(factor as u32)
}
