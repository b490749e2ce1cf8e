//! Count-min sketches, with RedisBloom's commands and replies.

use amber_resp::{parse_f64, parse_i64};
use amber_store::types::count_min::{CountMin, CountMinError};

use super::limits::allocation_room;
use super::prelude::*;
use super::sketch::{changed, reply_facts};

const NOT_FOUND: Error = Error::fixed("CMS: key does not exist");

pub(super) fn family() -> Family {
    let writes = |name, arity, run| Row::new(name, arity, WRITE | DENYOOM, run);
    let creates = |name, run| Row::new(name, Exactly(4), WRITE | DENYOOM | FAST, run);
    let commands = vec![
        creates("cms.initbydim", initbydim).key(1, RW | INSERT),
        creates("cms.initbyprob", initbyprob).key(1, RW | INSERT),
        writes("cms.incrby", AtLeast(4), incrby).key(1, RW | ACCESS | UPDATE),
        writes("cms.merge", AtLeast(4), merge).key(1, RW | UPDATE).counted_keys(2, RO | ACCESS),
        Row::new("cms.query", AtLeast(3), READONLY, query).key(1, RO | ACCESS),
        Row::new("cms.info", Exactly(2), READONLY | FAST, info).key(1, RO | ACCESS),
    ];
    Family { group: "cms", category: Categories::CMS, commands }
}

impl From<CountMinError> for Error {
    fn from(error: CountMinError) -> Self {
        Self::fixed(match error {
            CountMinError::TooLarge => "CMS: Insufficient memory to create the key",
            CountMinError::Invalid => "CMS: invalid init arguments",
            CountMinError::Unequal => "CMS: width/depth is not equal",
            CountMinError::Overflow => "CMS: MERGE overflow",
        })
    }
}

fn initbydim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    check_is_new(cx, args[1])?;
    let positive = |word| parse_i64(word).filter(|&number| number > 0).map(i64::cast_unsigned);
    let width = positive(args[2]).ok_or(Error::fixed("CMS: invalid width"))?;
    let depth = positive(args[3]).ok_or(Error::fixed("CMS: invalid depth"))?;
    create(cx, args[1], width, depth)
}

fn initbyprob(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    check_is_new(cx, args[1])?;
    let share = |word| parse_f64(word).filter(|&share| share > 0.0 && share < 1.0);
    let error = share(args[2]).ok_or(Error::fixed("CMS: invalid overestimation value"))?;
    let probability = share(args[3]).ok_or(Error::fixed("CMS: invalid prob value"))?;
    let width = (2.0 / error).ceil() as u64;
    // RedisBloom works this out in single precision, and its logs must give the same depth here.
    let depth = ((probability as f32).log10() / 0.5_f32.log10()).ceil() as u64;
    create(cx, args[1], width, depth)?;
    // Another machine may round a logarithm the other way.
    let [width, depth] = [width, depth].map(|number| number.to_string());
    cx.log.instead(&[b"CMS.INITBYDIM", args[1], width.as_bytes(), depth.as_bytes()]);
    Ok(())
}

fn check_is_new(cx: &mut Context<'_>, key: &[u8]) -> Outcome {
    cx.db.get(key).map_or(Ok(()), |_| Err(Error::fixed("CMS: key already exists")))
}

fn create(cx: &mut Context<'_>, key: &[u8], width: u64, depth: u64) -> Outcome {
    let sketch = CountMin::new(width, depth, allocation_room(cx))?;
    cx.db.insert(key, sketch, None);
    changed(cx, key);
    cx.reply.ok();
    Ok(())
}

fn incrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::arity(cx.command.name)) };
    let sketch = cx.db.write_as::<CountMin>(args[1])?.ok_or(NOT_FOUND)?;
    let increments = pairs.iter().map(|&[item, increment]| {
        let increment = parse_i64(increment).ok_or(Error::fixed("CMS: Cannot parse number"))?;
        let increment = u64::try_from(increment);
        Ok((item, increment.or(Err(Error::fixed("CMS: Number cannot be negative")))?))
    });
    let increments = increments.collect::<Result<Vec<_>, Error>>()?;
    let counts = Vec::from_iter(increments.iter().map(|&(item, by)| sketch.add(item, by)));
    changed(cx, args[1]);
    cx.reply.array(counts.len());
    for count in counts {
        match count {
            u32::MAX => cx.reply_error(&Error::fixed("CMS: INCRBY overflow")),
            count => cx.reply.int(count.into()),
        }
    }
    Ok(())
}

fn merge(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let key = args[1];
    cx.db.write_as::<CountMin>(key)?.ok_or(NOT_FOUND)?;
    let (sources, weights) = sources_and_weights(args[2], &args[3..])?;
    let found = cx.db.read_many(&[&[key], sources].concat());
    let sketches = found.into_iter().map(|stored| Ok(stored.ok_or(NOT_FOUND)?.as_type()?));
    let sketches = sketches.collect::<Result<Vec<&CountMin>, Error>>()?;
    let sum =
        sketches[0].weighted_sum(&Vec::from_iter(sketches[1..].iter().copied().zip(weights)))?;
    *cx.db.write_as(key)?.ok_or(NOT_FOUND)? = sum;
    changed(cx, key);
    cx.reply.ok();
    Ok(())
}

fn sources_and_weights<'a>(count: &[u8], words: Args<'a>) -> Result<(Args<'a>, Vec<i64>), Error> {
    let count = match parse_i64(count).ok_or(Error::fixed("CMS: invalid numkeys"))? {
        ..=0 => return Err(Error::fixed("CMS: Number of keys must be positive")),
        count => count as usize,
    };
    let is_keyword = |word: &[u8]| word.eq_ignore_ascii_case(b"WEIGHTS");
    match words.split_at_checked(count) {
        Some((sources, [])) => Ok((sources, vec![1; count])),
        Some((sources, [keyword, weights @ ..]))
            if is_keyword(keyword) && weights.len() == count =>
        {
            let weights = weights.iter().map(|weight| parse_i64(weight)).collect::<Option<_>>();
            Ok((sources, weights.ok_or(Error::fixed("CMS: invalid weight value"))?))
        }
        _ if words.iter().any(|word| is_keyword(word)) => {
            Err(Error::fixed("CMS: wrong number of keys/weights"))
        }
        _ => Err(Error::fixed("CMS: wrong number of keys")),
    }
}

fn query(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let sketch = cx.db.read_as::<CountMin>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(args.len() - 2);
    args[2..].iter().for_each(|item| cx.reply.int(sketch.count(item).into()));
    Ok(())
}

fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let sketch = cx.db.read_as::<CountMin>(args[1])?.ok_or(NOT_FOUND)?;
    let facts = [("width", sketch.width()), ("depth", sketch.depth()), ("count", sketch.total())];
    reply_facts(cx.reply, &facts);
    Ok(())
}
