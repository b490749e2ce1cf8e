//! Figures, and the Markdown table of an item.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Milliseconds,
    NanosecondsPerKey,
    Megabytes,
    Bytes,
    BytesPerKey,
    PerSecond,
    Percent,
}

impl Unit {
    fn name(self) -> &'static str {
        match self {
            Self::Milliseconds => "ms",
            Self::NanosecondsPerKey => "ns a key",
            Self::Megabytes => "MB",
            Self::Bytes => "bytes",
            Self::BytesPerKey => "bytes a key",
            Self::PerSecond => "a second",
            Self::Percent => "% of a core",
        }
    }
}

pub(crate) struct Figure {
    pub(crate) label: String,
    pub(crate) value: f64,
    pub(crate) unit: Unit,
}

/// Every turn of a server has the same figures, in the same order.
pub(crate) fn medians(mut turns: Vec<Vec<Figure>>) -> Vec<Figure> {
    let mut figures = turns.pop().unwrap_or_default();
    for (place, figure) in figures.iter_mut().enumerate() {
        let mut values: Vec<_> = turns.iter().map(|turn| turn[place].value).collect();
        values.push(figure.value);
        values.sort_by(f64::total_cmp);
        figure.value = values[values.len() / 2];
    }
    figures
}

/// Prints a row for each of our figures, with the peers' of the same label and unit.
pub(crate) fn print([redis, valkey, ours]: &[Vec<Figure>; 3]) {
    println!("| | Redis | Valkey | AmberKV | Ratio |\n|---|---|---|---|---|");
    for Figure { label, value, unit } in ours {
        let peers = [redis, valkey].map(|figures| {
            let same = figures.iter().find(|other| other.label == *label && other.unit == *unit);
            same.map(|figure| figure.value)
        });
        let ratio_to = |peer| if *unit == Unit::PerSecond { value / peer } else { peer / value };
        let ratio = peers.into_iter().flatten().map(ratio_to).reduce(f64::min);
        let cells = [peers[0], peers[1], Some(*value), ratio].map(cell);
        println!("| {label} ({}) | {} |", unit.name(), cells.join(" | "));
    }
    println!();
}

fn cell(value: Option<f64>) -> String {
    match value.filter(|value| value.is_finite()) {
        None => "-".to_owned(),
        Some(value @ ..10.0) => format!("{value:.2}"),
        Some(value @ ..100.0) => format!("{value:.1}"),
        Some(value) => format!("{value:.0}"),
    }
}
