//! Seeded sequences of changes, compared with a plain map.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use amber_rdb::WriteOptions;
use amber_rdb::payload::{Payload, dump_value, with_checksum};
use fastrand::Rng;

use super::*;
use crate::Limits;
use crate::value::ValueType;

const DIRECTIONS: [Direction; 2] = [Direction::Forward, Direction::Backward];

fn empty_series(rng: &mut Rng) -> TimeSeries {
    let encoding = if rng.bool() { Encoding::Compressed } else { Encoding::Uncompressed };
    let options = SeriesOptions { encoding, chunk_size: 48, ..Defaults::STANDARD.options() };
    TimeSeries::new(b"key", options, vec![Label::new(b"a", b"b")]).unwrap()
}

fn aggregators() -> Vec<Aggregator> {
    Aggregator::ALL.iter().map(|&(_, aggregator)| aggregator).collect()
}

fn random_buckets(rng: &mut Rng) -> Buckets {
    Buckets { duration: NonZeroU64::new(rng.u64(1..40)).unwrap(), alignment: rng.u64(..60) }
}

/// Steps of every width, and values that differ in few bits or in many.
fn wild_sample(rng: &mut Rng) -> Sample {
    let bits = rng.u32(1..64);
    let value = match rng.u8(..4) {
        0 => f64::from_bits(rng.u64(..)),
        1 => 1.0,
        _ => f64::from(rng.i8(..)) / 4.0,
    };
    Sample { time: rng.u64(..1 << bits), value: if value.is_nan() { 0.0 } else { value } }
}

/// Sums of these values are exact, in any order.
fn tame_sample(rng: &mut Rng) -> Sample {
    Sample { time: rng.u64(..300), value: rng.i8(..).into() }
}

fn saved(series: &TimeSeries) -> Vec<u8> {
    let options = WriteOptions { compress: false, ..WriteOptions::default() };
    dump_value(options, |writer| series.save(writer)).unwrap()
}

fn loaded(payload: &[u8]) -> Option<TimeSeries> {
    let raw = Payload::verify(payload).ok()?.value().ok()?;
    TimeSeries::load(&mut raw.read().ok()?, &Limits::default()).ok()?
}

fn query(span: Span, direction: Direction, buckets: Option<Buckets>, shows_empty: bool) -> Query {
    let aggregation =
        buckets.map(|buckets| Aggregation { buckets, time: BucketTime::Start, shows_empty });
    Query { span, direction, filter: SampleFilter::default(), aggregation }
}

/// The first thousand, in the order of their times.
fn rows(series: &TimeSeries, query: &Query, aggregators: &[Aggregator]) -> Vec<(u64, Vec<f64>)> {
    let mut rows = series.query(query, aggregators, None);
    let all = std::iter::from_fn(|| Some((rows.advance()?, rows.values().to_vec())));
    let mut all = Vec::from_iter(all.take(1000));
    if query.direction == Direction::Backward {
        all.reverse();
    }
    all
}

#[test]
fn a_series_holds_what_a_map_does_and_is_rebuilt_from_its_bytes_or_its_parts() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let mut series = empty_series(rng);
        let mut model = BTreeMap::new();
        for _ in 0..150 {
            let sample = if seed % 2 == 0 { wild_sample(rng) } else { tame_sample(rng) };
            let span = sample.time..=sample.time + rng.u64(..100);
            if rng.u8(..12) == 0 {
                let count = model.range(span.clone()).count();
                model.retain(|time, _| !span.contains(time));
                assert_eq!(series.delete(&span).0, count);
            } else if series.add(sample, DuplicatePolicy::Last).is_ok() {
                model.insert(sample.time, vec![sample.value]);
            }
            let span = sample.time / 2..=*span.end();
            let want =
                Vec::from_iter(model.range(span.clone()).map(|(&time, all)| (time, all.clone())));
            for direction in DIRECTIONS {
                assert_eq!(rows(&series, &query(span.clone(), direction, None, false), &[]), want);
            }
            assert_eq!(series.sample_count(), model.len());
        }
        let payload = saved(&series);
        assert_eq!(saved(&loaded(&payload).unwrap()), payload);
        let samples = Vec::from_iter(series.chunks().flat_map(Chunk::samples));
        let parts = Parts {
            name: series.name().clone(),
            options: series.options(),
            labels: series.labels().to_vec(),
            source: None,
            rules: Vec::new(),
            chunks: Chunk::split(&series.options(), &samples).unwrap(),
        };
        let bits = |sample: Sample| (sample.time, sample.value.to_bits());
        let rebuilt = TimeSeries::from_parts(parts).unwrap();
        assert!(rebuilt.samples().map(bits).eq(series.samples().map(bits)));
    }
}

#[test]
fn a_target_has_the_closed_buckets_of_its_source_after_any_change() {
    // The other two keep what their neighbours were, or count otherwise, as they do in Redis.
    let is_local = |it: &Aggregator| !matches!(it, Aggregator::Twa | Aggregator::CountNan);
    for (seed, aggregator) in (0..52).zip(aggregators().into_iter().filter(is_local).cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let buckets = random_buckets(rng);
        let mut source = empty_series(rng);
        let mut target = empty_series(rng);
        source.add_rule(Rule::new(target.name().clone(), aggregator, buckets));
        for _ in 0..80 {
            let mut sample = tame_sample(rng);
            if rng.u8(..6) == 0 {
                sample.value = f64::NAN;
            }
            let updates = match rng.u8(..8) {
                0 => source.delete(&(sample.time..=sample.time + rng.u64(..150))).1,
                _ => source.add(sample, DuplicatePolicy::Last).unwrap_or_default(),
            };
            updates.iter().for_each(|(_, update)| _ = target.apply(update));
            let rule = &source.rules()[0];
            let open = rule.latest().filter(|_| rule.accumulator.has_sample());
            let got =
                Vec::from_iter(target.samples().chain(open).map(|at| (at.time, vec![at.value])));
            let all = query(0..=u64::MAX, Direction::Forward, Some(buckets), false);
            assert_eq!(got, rows(&source, &all, &[aggregator]), "seed {seed}");
        }
    }
}

#[test]
fn buckets_are_the_same_in_both_directions() {
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut series = empty_series(rng);
        for _ in 0..rng.u8(..40) {
            series.add(tame_sample(rng), DuplicatePolicy::Max).unwrap();
        }
        let span = rng.u64(..150)..=rng.u64(100..350);
        let buckets = Some(random_buckets(rng));
        let [forward, backward] = DIRECTIONS.map(|direction| {
            rows(&series, &query(span.clone(), direction, buckets, seed % 2 == 0), &aggregators())
        });
        assert_eq!(forward.len(), backward.len());
        for ((time, values), (other_time, others)) in forward.iter().zip(&backward) {
            let agree = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-9 || (a.is_nan() && b.is_nan());
            assert_eq!(time, other_time);
            assert!(values.iter().zip(others).all(agree), "seed {seed}: {values:?} {others:?}");
        }
    }
}

#[test]
fn a_spoiled_value_is_refused_or_can_be_used() {
    let mut outcomes = [0; 2];
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let mut series = empty_series(rng);
        let aggregator = rng.choice(aggregators()).unwrap();
        series.add_rule(Rule::new(series.name().clone(), aggregator, random_buckets(rng)));
        for _ in 0..rng.u8(..12) {
            series.add(wild_sample(rng), DuplicatePolicy::First).unwrap();
        }
        let mut bytes = saved(&series);
        bytes.truncate(bytes.len() - 8);
        for _ in 0..rng.u8(1..3) {
            // After the type and the module's id, and before the version.
            let place = rng.usize(10..bytes.len() - 2);
            bytes[place] = rng.choice([0, 1, 0xff, bytes[place] ^ 1, bytes[place] ^ 0x20]).unwrap();
        }
        let spoiled = loaded(&with_checksum(bytes));
        outcomes[usize::from(spoiled.is_some())] += 1;
        let Some(mut series) = spoiled else { continue };
        for direction in DIRECTIONS {
            let all = query(0..=u64::MAX, direction, Some(random_buckets(rng)), seed % 16 == 0);
            rows(&series, &all, &aggregators());
        }
        for _ in 0..5 {
            let time = wild_sample(rng).time;
            let mut updates =
                series.add(wild_sample(rng), DuplicatePolicy::Sum).unwrap_or_default();
            updates.extend(series.delete(&(time..=time * 2)).1);
            updates.iter().for_each(|(_, update)| _ = series.apply(update));
        }
        assert_eq!(series.samples().count(), series.sample_count());
        assert!(loaded(&saved(&series)).is_some(), "seed {seed}");
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn a_compaction_policy_reads_back_as_it_is_shown() {
    let policy: CompactionPolicy = "MAX:60s:1h; twa:500m:0:30M;".parse().unwrap();
    assert_eq!(policy.to_string(), "max:1M:1h;twa:500m:0d:30M");
    assert_eq!(policy.to_string().parse(), Ok(policy));
    for wrong in ["max:1M", "max:0:1h", "median:1M:1h", "max:5:1h", "max:999999999999999d:0"] {
        assert!(wrong.parse::<CompactionPolicy>().is_err(), "{wrong}");
    }
}
