//! A double in JSON: a number, or `"nan"`, `"inf"` or `"-inf"`.

use std::fmt;

use amber_resp::FloatText;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Float(#[serde(with = "self")] pub(super) f64);

impl Float {
    /// The same for every NaN.
    pub(super) fn bits(self) -> u64 {
        if self.0.is_nan() { u64::MAX } else { self.0.to_bits() }
    }
}

impl fmt::Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_nan() {
            f.write_str("nan")
        } else {
            f.write_str(FloatText::new(self.0).as_str())
        }
    }
}

pub(super) fn serialize<S: Serializer>(&number: &f64, to: S) -> Result<S::Ok, S::Error> {
    if number.is_finite() { to.serialize_f64(number) } else { to.collect_str(&Float(number)) }
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = r#"expected a number, "nan", "inf" or "-inf""#)]
    enum Written {
        Number(f64),
        Text(String),
    }
    match Written::deserialize(from)? {
        Written::Number(number) => Ok(number),
        Written::Text(text) => {
            text.parse().map_err(|_| Error::custom(format!("{text:?} is not a number")))
        }
    }
}
