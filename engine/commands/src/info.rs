//! The fields of `INFO`, as values. They become text only in a reply, so metrics parse nothing.

use std::fmt::{self, Display};

use amber_replication::FeedOffset;
use amber_resp::HistoryId;

/// Fields, in the order of the reply.
#[derive(Debug, Default)]
pub struct Info(Vec<Field>);

#[derive(Debug)]
struct Field {
    name: String,
    /// The bytes of a name that is not UTF-8. `name` then has escapes.
    raw_name: Option<Vec<u8>>,
    value: InfoValue,
}

#[derive(Debug)]
pub enum InfoValue {
    Integer(i128),
    /// Shown with so many `places` after the point.
    Decimal {
        value: f64,
        places: usize,
    },
    /// Shown as `ok` or `err`.
    IsOk(bool),
    /// Shown as `up` or `down`.
    IsUp(bool),
    Text(String),
    /// Shown like `keys=3,expires=1`.
    Parts(Vec<(&'static str, InfoValue)>),
    /// Shown like `sum=1830,to_100=0,to_250=4,to_inf=1`.
    Histogram(Histogram),
}

/// Each sample is counted once: at the first bound that it kept, or else in `beyond`.
#[derive(Debug)]
pub struct Histogram {
    pub sum: u128,
    /// Each bound, and its count.
    pub buckets: Vec<(u64, u64)>,
    pub beyond: u64,
}

impl Info {
    pub fn field(&mut self, name: impl Display, value: impl Into<InfoValue>) {
        self.0.push(Field { name: name.to_string(), raw_name: None, value: value.into() });
    }

    /// For a name that has a client's bytes in it.
    pub(crate) fn raw_field(&mut self, name: Vec<u8>, value: impl Into<InfoValue>) {
        match String::from_utf8(name) {
            Ok(name) => self.field(name, value),
            Err(raw) => {
                let name = raw.as_bytes().escape_ascii().to_string();
                self.0.push(Field { name, raw_name: Some(raw.into_bytes()), value: value.into() });
            }
        }
    }

    /// The lines of the reply.
    pub(crate) fn text(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for Field { name, raw_name, value } in &self.0 {
            text.extend_from_slice(raw_name.as_deref().unwrap_or(name.as_bytes()));
            text.extend_from_slice(format!(":{value}\r\n").as_bytes());
        }
        text
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &InfoValue)> {
        self.0.iter().map(|field| (field.name.as_str(), &field.value))
    }

    /// Text that may hold anything. Clients split a value that has both `,` and `=`.
    pub fn cause(&mut self, name: &str, text: &str) {
        self.field(name, text.replace(|c: char| c.is_control() || c == '=', " "));
    }

    /// A number of bytes, and the same as `NAME_human`.
    pub fn size(&mut self, name: &str, bytes: usize) {
        self.field(name, bytes);
        let human = match bytes.checked_ilog(1024).unwrap_or(0) {
            0 => format!("{bytes}B"),
            power => {
                let unit = char::from(b"KMGTPE"[power as usize - 1]);
                format!("{:.2}{unit}", bytes as f64 / 1024_f64.powi(power as i32))
            }
        };
        self.field(format_args!("{name}_human"), human);
    }
}

impl Display for InfoValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Decimal { value, places } => write!(f, "{value:.places$}"),
            Self::IsOk(is_ok) => f.write_str(if *is_ok { "ok" } else { "err" }),
            Self::IsUp(is_up) => f.write_str(if *is_up { "up" } else { "down" }),
            Self::Text(text) => f.write_str(text),
            Self::Parts(parts) => {
                for (index, (name, value)) in parts.iter().enumerate() {
                    write!(f, "{}{name}={value}", if index == 0 { "" } else { "," })?;
                }
                Ok(())
            }
            Self::Histogram(Histogram { sum, buckets, beyond }) => {
                write!(f, "sum={sum}")?;
                for (bound, count) in buckets {
                    write!(f, ",to_{bound}={count}")?;
                }
                write!(f, ",to_inf={beyond}")
            }
        }
    }
}

macro_rules! values_from {
    ($($source:ty),* => $convert:expr) => {$(
        impl From<$source> for InfoValue {
            fn from(value: $source) -> Self {
                ($convert)(value)
            }
        }
    )*};
}

values_from!(u8, u16, u32, u64, u128, usize, i32, i64 => |number| Self::Integer(number as i128));
values_from!(String => Self::Text);
values_from!(&str, &String => |text| Self::Text(String::from(text)));
values_from!(fmt::Arguments<'_>, HistoryId => |shown| Self::Text(ToString::to_string(&shown)));
values_from!(FeedOffset => |FeedOffset(offset)| Self::from(offset));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_has_the_text_that_clients_parse() {
        let mean = InfoValue::Decimal { value: 1.5, places: 2 };
        let syncs = Histogram { sum: 1830, buckets: vec![(100, 0), (250, 4)], beyond: 1 };
        let mut info = Info::default();
        info.field("offset", -1);
        info.field("status", InfoValue::IsOk(false));
        info.field("link", InfoValue::IsUp(true));
        info.field("get", InfoValue::Parts(vec![("calls", 2.into()), ("mean", mean)]));
        info.field("syncs", InfoValue::Histogram(syncs));
        let want = "offset:-1\r\nstatus:err\r\nlink:up\r\nget:calls=2,mean=1.50\r\n\
                    syncs:sum=1830,to_100=0,to_250=4,to_inf=1\r\n";
        assert_eq!(info.text(), want.as_bytes());
    }
}
