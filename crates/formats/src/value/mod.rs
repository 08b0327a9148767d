//! Text to numbers, dates and timestamps, in the SerDes' spellings and in people's.

mod number;
mod patterns;
mod time;

pub use number::DecimalMark;
pub use number::{Numeral, parse_decimal, parse_integer};
pub(crate) use number::{parse_float, respell_number, short_digits};
pub(crate) use patterns::TimestampPatterns;
pub(crate) use time::{DAY_MILLIS, Moment, parse_date, parse_epoch, parse_timestamp};
pub use time::{DateOrder, Precision, plain_date};

#[inline]
pub(crate) fn parse_boolean(text: &str) -> Option<bool> {
    match text.eq_ignore_ascii_case("true") {
        true => Some(true),
        false => text.eq_ignore_ascii_case("false").then_some(false),
    }
}
