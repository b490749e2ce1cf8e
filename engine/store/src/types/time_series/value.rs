//! A time series as the value of a key. In a dump it is a value of RedisTimeSeries's module type.

use std::io::Write;
use std::num::NonZeroU64;

use amber_rdb::ModuleItem::{self, Unsigned};
use amber_rdb::{Element, Error, ModuleId, ValueReader, ValueWriter, WriteError};

use super::gorilla::Coder;
use super::sample::canonical;
use super::{
    Accumulator, Aggregator, Area, Buckets, Chunk, DuplicatePolicy, Encoding, InvalidSeries, Label,
    Name, Parts, Rule, Sample, SeriesOptions, Tally, TimeSeries,
};
use crate::compaction::{Compact, Cursor, Relocate};
use crate::digest::Digest;
use crate::types::estimate_total;
use crate::types::module_fields::ModuleFields;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis, ValueKind};

/// The encoding that we write. The one before it does not say whether an open bucket has a sample.
const VERSION: u16 = 9;
/// In place of the start of a rule's open bucket.
const NO_BUCKET: u64 = u64::MAX;

type Fields<'a, 'b> = ModuleFields<'a, 'b>;

impl Compact for TimeSeries {
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
        if cursor == 0 {
            self.0.relocate();
            self.0.rules.relocate();
            self.0.labels.relocate();
            for label in &mut self.0.labels {
                label.name.relocate();
                label.value.relocate();
            }
        }
        self.0.history.compact(cursor)
    }
}

impl ValueType for TimeSeries {
    fn size(&self) -> usize {
        self.0.history.len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        let chunks = self.chunks().map(|chunk| size_of::<Chunk>() + chunk.size());
        let label_bytes = |label: &Label| size_of::<Label>() + label.name.len() + label.value.len();
        size_of_val(&*self.0)
            + self.name().len()
            + self.labels().iter().map(label_bytes).sum::<usize>()
            + self.rules().iter().map(|rule| size_of::<Rule>() + rule.target.len()).sum::<usize>()
            + estimate_total(chunks, self.chunks().len(), samples)
    }

    fn digest(&self, digest: &mut Digest, _now: Millis) {
        for item in self.saved_head(VERSION, self.source(), self.rules()) {
            match item {
                Unsigned(number) => digest.push(&number.to_le_bytes()),
                ModuleItem::Double(number) => digest.push(&number.to_le_bytes()),
                ModuleItem::String(text) => digest.push(&text.text()),
                _ => unreachable!("a series has no other items"),
            }
        }
        for sample in self.chunks().flat_map(Chunk::samples) {
            digest.push([sample.time.to_le_bytes(), sample.value.to_le_bytes()].as_flattened());
        }
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        self.save_as(VERSION, writer)
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let mut fields = Fields::new(reader, "the fields of a time series do not fit together");
        let parts = load_parts(&mut fields)?;
        fields.end()?;
        Self::from_parts(parts).map(Some).map_err(|invalid| match invalid {
            InvalidSeries::ChunkSize => fields.malformed(),
            InvalidSeries::Chunks => {
                fields.malformed_because("the chunks of a time series overlap")
            }
        })
    }
}

impl TimeSeries {
    pub(crate) fn save_as<W: Write>(
        &self,
        encoding: u16,
        writer: ValueWriter<'_, W>,
    ) -> Result<(), WriteError> {
        self.save_with(writer, encoding, self.source(), self.rules())
    }

    /// Without its source and its rules.
    pub(crate) fn save_unlinked<W: Write>(
        &self,
        writer: ValueWriter<'_, W>,
    ) -> Result<(), WriteError> {
        self.save_with(writer, VERSION, None, &[])
    }

    fn save_with<W: Write>(
        &self,
        writer: ValueWriter<'_, W>,
        encoding: u16,
        source: Option<&Name>,
        rules: &[Rule],
    ) -> Result<(), WriteError> {
        let module = ModuleId::new(ValueKind::TimeSeries.name(), encoding).expect("a valid name");
        let mut head = self.saved_head(encoding, source, rules);
        head.push(count(self.chunks().len()));
        writer.module(module, head.into_iter().chain(self.chunks().flat_map(saved_chunk)))
    }

    /// All that comes before the chunks.
    fn saved_head<'a>(
        &'a self,
        encoding: u16,
        source: Option<&'a Name>,
        rules: &'a [Rule],
    ) -> Vec<ModuleItem<'a>> {
        let options = self.options();
        let last = self.last().unwrap_or_default();
        let mut items = vec![
            text(self.name()),
            Unsigned(options.retention),
            count(options.chunk_size),
            Unsigned(options.encoding as u64),
            Unsigned(last.time),
            double(last.value),
            count(self.size()),
            Unsigned(options.duplicate_policy.map_or(0, |policy| policy as u64)),
            flag(source.is_some()),
        ];
        items.extend(source.map(|source| text(source)));
        items.extend([Unsigned(options.ignored_time), double(options.ignored_difference)]);
        items.push(count(self.labels().len()));
        items
            .extend(self.labels().iter().flat_map(|label| [text(&label.name), text(&label.value)]));
        items.push(count(rules.len()));
        rules.iter().for_each(|rule| save_rule(rule, encoding, &mut items));
        items
    }
}

fn text(bytes: &[u8]) -> ModuleItem<'_> {
    ModuleItem::String(Element::Bytes(bytes))
}

fn count(count: usize) -> ModuleItem<'static> {
    Unsigned(count as u64)
}

fn flag(is_set: bool) -> ModuleItem<'static> {
    Unsigned(is_set.into())
}

fn double(number: f64) -> ModuleItem<'static> {
    ModuleItem::Double(canonical(number))
}

fn save_rule<'a>(rule: &'a Rule, encoding: u16, items: &mut Vec<ModuleItem<'a>>) {
    items.extend([
        text(&rule.target),
        Unsigned(rule.buckets.duration.get()),
        Unsigned(rule.buckets.alignment),
        Unsigned(rule.accumulator.aggregator() as u64),
        Unsigned(rule.open.unwrap_or(NO_BUCKET)),
    ]);
    items.extend((encoding == VERSION).then(|| flag(rule.accumulator.has_sample())));
    match rule.accumulator.tally() {
        Tally::Extremes { max, min } => items.extend([double(max), double(min)]),
        Tally::Number(number) => items.push(double(number)),
        Tally::Mean { sum, count, has_overflowed } => {
            items.extend([double(sum), double(count), flag(has_overflowed)]);
        }
        Tally::First { value, is_empty } => items.extend([double(value), flag(is_empty)]),
        Tally::Moments { sum, squares, count } => {
            items.extend([double(sum), double(squares), Unsigned(count)]);
        }
        Tally::Area(area) => items.extend([
            double(area.area),
            Unsigned(area.previous.time),
            double(area.previous.value),
            Unsigned(area.bucket_start),
            Unsigned(area.bucket_end),
            Unsigned(area.from),
            Unsigned(area.to),
            flag(!area.has_lead_in),
            Unsigned(area.samples),
            // Whether it runs backward, which only a query does.
            flag(false),
        ]),
    }
}

fn saved_chunk(chunk: &Chunk) -> impl Iterator<Item = ModuleItem<'_>> {
    let header = match chunk.coder() {
        None => vec![chunk.first().time, chunk.len() as u64, chunk.size() as u64],
        Some(coder) => vec![
            chunk.size() as u64,
            chunk.len() as u64,
            coder.bits_used,
            chunk.first().value.to_bits(),
            chunk.first().time,
            coder.time,
            coder.step,
            coder.value,
            coder.leading.into(),
            coder.trailing.into(),
        ],
    };
    header.into_iter().map(Unsigned).chain([text(chunk.bytes())])
}

fn load_parts(fields: &mut Fields<'_, '_>) -> Result<Parts, Error> {
    let name = load_name(fields)?;
    let retention = fields.number()?;
    let chunk_size = fields.number()?;
    let encoding = Encoding::of_code(fields.number()?).ok_or_else(|| fields.malformed())?;
    // The last sample and the count come from the chunks, as Redis's can lag behind them.
    fields.number::<u64>()?;
    fields.double()?;
    fields.number::<u64>()?;
    let duplicate_policy = match fields.number()? {
        0 => None,
        code => Some(DuplicatePolicy::of_code(code).ok_or_else(|| fields.malformed())?),
    };
    let source = load_flag(fields)?.then(|| load_name(fields)).transpose()?;
    let options = SeriesOptions {
        retention,
        chunk_size,
        encoding,
        duplicate_policy,
        ignored_time: fields.number()?,
        ignored_difference: fields.double()?,
    };
    let labels =
        load_list(fields, |fields| Ok(Label { name: fields.bytes()?, value: fields.bytes()? }))?;
    let rules = load_list(fields, load_rule)?;
    let chunks = match encoding {
        Encoding::Uncompressed => load_list(fields, load_plain_chunk)?,
        Encoding::Compressed => load_list(fields, load_compressed_chunk)?,
    };
    Ok(Parts { name, options, labels, source, rules, chunks })
}

fn load_name(fields: &mut Fields<'_, '_>) -> Result<Name, Error> {
    fields.string(|name| Some(name.into()))
}

fn load_flag(fields: &mut Fields<'_, '_>) -> Result<bool, Error> {
    Ok(fields.number::<u64>()? != 0)
}

fn load_list<T>(
    fields: &mut Fields<'_, '_>,
    load: fn(&mut Fields<'_, '_>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let mut list =
        (0..fields.number::<u64>()?).map(|_| load(fields)).collect::<Result<Vec<_>, _>>()?;
    list.shrink_to_fit();
    Ok(list)
}

fn load_rule(fields: &mut Fields<'_, '_>) -> Result<Rule, Error> {
    let target = load_name(fields)?;
    let duration: NonZeroU64 = fields.number()?;
    let buckets = Buckets { duration, alignment: fields.number()? };
    let aggregator = Aggregator::of_code(fields.number()?).ok_or_else(|| fields.malformed())?;
    let open = Some(fields.number()?).filter(|&start| start != NO_BUCKET);
    let has_sample = if fields.encoding() == VERSION { load_flag(fields)? } else { open.is_some() };
    let tally = load_tally(fields, aggregator)?;
    let accumulator =
        Accumulator::from_parts(aggregator, tally, has_sample).ok_or_else(|| fields.malformed())?;
    Ok(Rule { target, buckets, open, accumulator })
}

fn load_tally(fields: &mut Fields<'_, '_>, aggregator: Aggregator) -> Result<Tally, Error> {
    Ok(match Tally::new(aggregator) {
        Tally::Extremes { .. } => Tally::Extremes { max: fields.double()?, min: fields.double()? },
        Tally::Number(_) => Tally::Number(fields.double()?),
        Tally::Mean { .. } => Tally::Mean {
            sum: fields.double()?,
            count: fields.double()?,
            has_overflowed: load_flag(fields)?,
        },
        Tally::First { .. } => {
            Tally::First { value: fields.double()?, is_empty: load_flag(fields)? }
        }
        Tally::Moments { .. } => Tally::Moments {
            sum: fields.double()?,
            squares: fields.double()?,
            count: fields.number()?,
        },
        Tally::Area(_) => {
            let area = Area {
                area: fields.double()?,
                previous: Sample { time: fields.number()?, value: fields.double()? },
                bucket_start: fields.number()?,
                bucket_end: fields.number()?,
                from: fields.number()?,
                to: fields.number()?,
                has_lead_in: !load_flag(fields)?,
                samples: fields.number()?,
            };
            let runs_backward = load_flag(fields)?;
            if runs_backward {
                return Err(fields.malformed());
            }
            Tally::Area(area)
        }
    })
}

const BAD_CHUNK: &str =
    "a chunk of a time series does not hold the samples that its header tells of";

fn load_plain_chunk(fields: &mut Fields<'_, '_>) -> Result<Chunk, Error> {
    // The first time, which is anything once Redis has emptied the chunk.
    fields.number::<u64>()?;
    let len = fields.number()?;
    let size: usize = fields.number()?;
    let chunk = Chunk::from_bytes(fields.bytes()?, len, None).filter(|chunk| chunk.size() == size);
    chunk.ok_or_else(|| fields.malformed_because(BAD_CHUNK))
}

fn load_compressed_chunk(fields: &mut Fields<'_, '_>) -> Result<Chunk, Error> {
    let size: usize = fields.number()?;
    let len = fields.number()?;
    let bits_used = fields.number()?;
    let first = Sample { value: f64::from_bits(fields.number()?), time: fields.number()? };
    let coder = Coder {
        bits_used,
        time: fields.number()?,
        step: fields.number()?,
        value: fields.number()?,
        leading: fields.number()?,
        trailing: fields.number()?,
    };
    let fits = |chunk: &Chunk| size > 0 && chunk.size() == size && chunk.coder() == Some(&coder);
    let chunk = Chunk::from_bytes(fields.bytes()?, len, Some(first)).filter(fits);
    chunk.ok_or_else(|| fields.malformed_because(BAD_CHUNK))
}
