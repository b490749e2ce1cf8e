//! The arguments that describe a new filter, and the settings that fill in the rest.

use std::ops::RangeInclusive;

use amber_resp::parse_i64;
use amber_store::types::cuckoo::Plan;

use crate::families::prelude::*;

const MAX_CAPACITY: u64 = 1 << 30;

/// A logged command that leaves something out means the built-in default.
pub(super) fn configured(cx: &Context<'_>) -> Plan {
    let plan = if cx.is_replay() { Plan::default() } else { cx.shared.settings.cuckoo };
    Plan { capacity: plan.capacity.max(least_capacity(plan)), ..plan }
}

/// Logs the creation of a filter with nothing left to the settings.
pub(super) fn log(cx: &mut Context<'_>, key: &[u8], plan: Plan) {
    let Plan { capacity, bucket_size, max_iterations, expansion } = plan;
    let options = format!(
        "{capacity} BUCKETSIZE {bucket_size} MAXITERATIONS {max_iterations} EXPANSION {expansion}"
    );
    let words = [b"CF.RESERVE", key].into_iter().chain(options.split(' ').map(str::as_bytes));
    cx.log.instead(&Vec::from_iter(words));
}

/// What follows the key of `CF.RESERVE`.
pub(super) fn of_reserve(mut plan: Plan, size: &[u8], options: Args<'_>) -> Result<Plan, Error> {
    let (options, []) = options.as_chunks() else { return Err(Error::arity("cf.reserve")) };
    let size = parse_i64(size).ok_or(Error::fixed("Bad capacity"))?;
    plan.max_iterations = option(options, "MAXITERATIONS", 1..=65535, plan.max_iterations)?;
    plan.bucket_size = option(options, "BUCKETSIZE", 1..=255, plan.bucket_size)?;
    plan.expansion = option(options, "EXPANSION", 0..=32768, plan.expansion)?;
    with_capacity(plan, size)
        .ok_or(Error::fixed("Capacity must be in the range [2 * BUCKETSIZE, 1073741824]"))
}

/// What follows the key of `CF.INSERT` or `CF.INSERTNX`: the plan, unless no filter may be made,
/// and the items.
pub(super) fn of_insert<'a>(
    cx: &Context<'_>,
    words: Args<'a>,
) -> Result<(Option<Plan>, Args<'a>), Error> {
    const CAPACITY: Error =
        Error::fixed("Capacity must be in the range [cf-bucket-size * 2, 1073741824]");
    let mut words = Options::new(words);
    let mut plan = configured(cx);
    let mut may_create = true;
    let too_few = || Error::arity(cx.command.name);
    loop {
        match words.keyword().ok_or_else(too_few)?.as_bytes() {
            b"CAPACITY" => {
                let size = parse_i64(words.value().map_err(|_| too_few())?);
                let size = size.ok_or(Error::fixed("Bad capacity"))?;
                // What is logged must also be valid under the default bucket size.
                with_capacity(Plan::default(), size).ok_or(CAPACITY)?;
                plan = with_capacity(plan, size).ok_or(CAPACITY)?;
            }
            b"NOCREATE" => may_create = false,
            b"ITEMS" if words.rest().is_empty() => return Err(too_few()),
            b"ITEMS" => return Ok((may_create.then_some(plan), words.rest())),
            _ => return Err(Error::fixed("Unknown argument received")),
        }
    }
}

/// RedisBloom passes over other options, and logs them.
fn option<T: TryFrom<i64>>(
    options: &[[&[u8]; 2]],
    name: &str,
    range: RangeInclusive<i64>,
    default: T,
) -> Result<T, Error> {
    let given = options.iter().find(|[word, _]| word.eq_ignore_ascii_case(name.as_bytes()));
    let Some([_, value]) = given else { return Ok(default) };
    let value = parse_i64(value).ok_or_else(|| Error::new(format!("Couldn't parse {name}")))?;
    T::try_from(value).ok().filter(|_| range.contains(&value)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        Error::new(format!("{name}: value must be in the range [{least}, {most}]"))
    })
}

fn with_capacity(plan: Plan, size: i64) -> Option<Plan> {
    let capacity = u64::try_from(size).ok()?;
    (least_capacity(plan)..=MAX_CAPACITY).contains(&capacity).then_some(Plan { capacity, ..plan })
}

fn least_capacity(plan: Plan) -> u64 {
    2 * u64::from(plan.bucket_size)
}
