//! `INCREX`: an increment within bounds, and an expiry, in one step.

use std::ops::Add;

use amber_resp::{Reply, parse_i64};
use amber_store::{Stored, Ttl};

use super::set::log_as_set;
use super::set_options::Expiry;
use crate::families::expiry_time::TimeForm;
use crate::families::long_double::LongDouble;
use crate::families::prelude::*;

pub(super) fn increx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = Request::parse(&args[2..])?;
    match request.amount.unwrap_or(Amount::Integer(1)) {
        Amount::Integer(amount) => request.run(cx, args[1], amount),
        Amount::Float(amount) => request.run(cx, args[1], amount),
    }
}

#[derive(Clone, Copy)]
enum Amount {
    Integer(i128),
    Float(LongDouble),
}

#[derive(Default)]
struct Request<'a> {
    amount: Option<Amount>,
    /// The bounds are read later, as the amount decides their type.
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    /// A result out of bounds becomes the bound, and is not refused.
    saturates: bool,
    expiry: Option<Expiry<'a>>,
    /// `ENX`: an expiry that the key has already stays.
    keeps_expiry: bool,
}

impl<'a> Request<'a> {
    fn parse(words: Args<'a>) -> Result<Self, Error> {
        let (mut request, mut options) = (Self::default(), Options::new(words));
        while let Some(keyword) = options.keyword() {
            let persists = matches!(request.expiry, Some(Expiry::Persist));
            match keyword.as_bytes() {
                b"BYINT" if request.amount.is_none() => {
                    request.amount = Some(Amount::Integer(named("Increment", options.value()?)?));
                }
                b"BYFLOAT" if request.amount.is_none() => {
                    let amount: LongDouble = named("Increment", options.value()?)?;
                    if !amount.is_finite() {
                        return Err(Error::fixed("ERR BYFLOAT increment cannot be Infinity"));
                    }
                    request.amount = Some(Amount::Float(amount));
                }
                b"LBOUND" if request.lower.is_none() => request.lower = Some(options.value()?),
                b"UBOUND" if request.upper.is_none() => request.upper = Some(options.value()?),
                b"SATURATE" if !request.saturates => request.saturates = true,
                b"ENX" if !request.keeps_expiry && !persists => request.keeps_expiry = true,
                _ if request.expiry.is_some() => return Err(Error::SYNTAX),
                b"PERSIST" if !request.keeps_expiry => request.expiry = Some(Expiry::Persist),
                _ => {
                    let form = TimeForm::named(keyword).ok_or(Error::SYNTAX)?;
                    request.expiry = Some(Expiry::Given(form, options.value()?));
                }
            }
        }
        Ok(request)
    }

    fn run<N: Number>(&self, cx: &mut Context<'_>, key: &[u8], amount: N) -> Outcome {
        let [lower, upper] = self.bounds::<N>()?;
        let ttl = self.ttl(cx)?;
        let stored = cx.db.get(key);
        let had_expiry = stored.and_then(Stored::expiry).is_some();
        let old = stored.map(Stored::as_string).transpose()?.map_or(Ok(N::ZERO), N::of_value)?;
        let new = match old + amount {
            sum if lower <= sum && sum <= upper => sum,
            sum if self.saturates && sum < lower => lower,
            _ if self.saturates => upper,
            _ => {
                reply(cx.reply, [old, N::ZERO]);
                return Ok(());
            }
        };
        reply(cx.reply, [new, new.increase_from(old)?]);
        let ttl = if self.keeps_expiry && had_expiry { Ttl::Keep } else { ttl };
        if matches!(ttl, Ttl::At(expiry) if cx.db.is_past(expiry)) {
            cx.delete_as_del(key);
            return Ok(());
        }
        let text = cx.db.replace_string(key, |_| Ok::<_, Error>(new.text()))?;
        cx.changed(key, Class::STRING, N::EVENT);
        log_as_set(cx, key, text.as_bytes(), ttl);
        let (expiry, event) = match ttl {
            Ttl::At(expiry) => (Some(expiry), "expire"),
            Ttl::Clear if had_expiry => (None, "persist"),
            Ttl::Clear | Ttl::Keep => return Ok(()),
        };
        cx.db.set_expiry(key, expiry);
        cx.announce(key, Class::GENERIC, event);
        Ok(())
    }

    fn bounds<N: Number>(&self) -> Result<[N; 2], Error> {
        let [least, greatest] = N::range();
        let lower = self.lower.map_or(Ok(least), |text| named("LBOUND", text))?;
        let upper = self.upper.map_or(Ok(greatest), |text| named("UBOUND", text))?;
        if lower > upper {
            return Err(Error::fixed("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok([lower, upper])
    }

    fn ttl(&self, cx: &Context<'_>) -> Result<Ttl, Error> {
        match self.expiry {
            Some(Expiry::Given(form, amount)) => form.parse_positive(cx, amount).map(Ttl::At),
            _ if self.keeps_expiry => Err(Error::fixed("ERR ENX flag requires an expiration")),
            Some(Expiry::Persist) => Ok(Ttl::Clear),
            Some(Expiry::Keep) | None => Ok(Ttl::Keep),
        }
    }
}

fn named<N: Number>(name: &str, text: &[u8]) -> Result<N, Error> {
    N::parse(text).ok_or_else(|| Error::new(format!("ERR {name} is {}", N::FAULT)))
}

fn reply<N: Number>(reply: &mut Reply, numbers: [N; 2]) {
    reply.array(2);
    numbers.into_iter().for_each(|number| number.write(reply));
}

/// A sum may be out of [`Self::range`].
trait Number: Copy + PartialOrd + Add<Output = Self> {
    const ZERO: Self;
    const EVENT: &str;
    /// What a text is that does not parse.
    const FAULT: &str;

    /// The bounds that hold if none are given.
    fn range() -> [Self; 2];
    fn parse(text: &[u8]) -> Option<Self>;
    fn of_value(text: &[u8]) -> Result<Self, Error>;
    fn increase_from(self, old: Self) -> Result<Self, Error>;
    fn text(self) -> String;
    fn write(self, reply: &mut Reply);
}

/// Numbers of 64 bits, with room for their sums.
impl Number for i128 {
    const ZERO: Self = 0;
    const EVENT: &str = "incrby";
    const FAULT: &str = "not an integer or out of range";

    fn range() -> [Self; 2] {
        [i64::MIN.into(), i64::MAX.into()]
    }

    fn parse(text: &[u8]) -> Option<Self> {
        parse_i64(text).map(Self::from)
    }

    fn of_value(text: &[u8]) -> Result<Self, Error> {
        named("value", text)
    }

    fn increase_from(self, old: Self) -> Result<Self, Error> {
        let increase = i64::try_from(self - old).map(Self::from);
        increase.or(Err(Error::fixed("ERR applied increment would overflow")))
    }

    fn text(self) -> String {
        self.to_string()
    }

    fn write(self, reply: &mut Reply) {
        reply.int(self as i64);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: &str = "incrbyfloat";
    const FAULT: &str = "not a valid float";

    fn range() -> [Self; 2] {
        Self::finite_range()
    }

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn of_value(text: &[u8]) -> Result<Self, Error> {
        let value: Self = named("value", text)?;
        value.is_finite().then_some(value).ok_or(Error::fixed("ERR value cannot be Infinity"))
    }

    fn increase_from(self, old: Self) -> Result<Self, Error> {
        self.minus(old).ok_or(Error::fixed("ERR applied increment would be Infinity"))
    }

    fn text(self) -> String {
        self.text()
    }

    fn write(self, reply: &mut Reply) {
        reply.double_text(self.text().as_bytes());
    }
}
