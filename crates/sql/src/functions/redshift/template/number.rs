//! Templates for numbers, such as `FM9G999D00`.
//!
//! A template's slots are its digits and its point. Unless it says where, the sign stands right
//! before the first slot that shows something, and takes a place of its own.

use super::{Case, Token, ordinal_suffix, roman, tokens};
use crate::error::{Error, Result};
use crate::types::Type;
use crate::values::Value;
use crate::values::number::{parse_decimal, write_decimal};

const ROMAN_WIDTH: usize = 15;
const SLOTS_MAX: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Keyword {
    Nine,
    Zero,
    Point,
    Separator,
    Currency,
    /// `S`, which stands next to the digits.
    NearSign,
    Minus,
    Plus,
    Sign,
    Brackets,
    Roman,
    Ordinal,
    /// The digits after it multiply the number by ten each.
    Shift,
    Fill,
    Exponent,
    Ignored,
}
use Keyword::*;

const KEYWORDS: &[(&str, Keyword)] = &[
    ("9", Nine),
    ("0", Zero),
    (".", Point),
    ("D", Point),
    (",", Separator),
    ("G", Separator),
    ("L", Currency),
    ("SG", Sign),
    ("S", NearSign),
    ("MI", Minus),
    ("PL", Plus),
    ("PR", Brackets),
    ("RN", Roman),
    ("TH", Ordinal),
    ("V", Shift),
    ("FM", Fill),
    ("EEEE", Exponent),
    ("B", Ignored),
    ("C", Ignored),
];

pub struct NumberTemplate {
    tokens: Vec<Token<Keyword>>,
    /// The digits before the point, with those of `shift`, and after it.
    whole: usize,
    fraction: usize,
    shift: usize,
    /// The digits from the first `0` to the last, which are always shown.
    zeros: Option<(usize, usize)>,
    is_sign_last: bool,
    /// A bit for each keyword that occurs.
    keywords: u32,
}

impl NumberTemplate {
    pub fn new(text: &str) -> Result<Self> {
        let tokens = tokens(text, KEYWORDS, |_| false);
        let mut template = Self {
            tokens: Vec::new(),
            whole: 0,
            fraction: 0,
            shift: 0,
            zeros: None,
            is_sign_last: false,
            keywords: 0,
        };
        for token in &tokens {
            if let Token::Keyword(keyword, _) = token {
                template.add(*keyword)?;
            }
        }
        Ok(Self { tokens, ..template })
    }

    fn has(&self, keyword: Keyword) -> bool {
        self.keywords & 1 << keyword as u32 != 0
    }

    fn add(&mut self, keyword: Keyword) -> Result<()> {
        let has_any = |keywords: &[Keyword]| keywords.iter().any(|it| self.has(*it));
        let conflict = match keyword {
            Exponent => return Err(Error::unsupported("EEEE in a format")),
            Nine | Zero if self.whole + self.fraction == SLOTS_MAX => {
                Some("the format has too many digits")
            }
            Nine | Zero if self.has(Brackets) => Some("digits must be ahead of \"PR\""),
            Point if self.has(Point) => Some("multiple decimal points"),
            Point | Shift if has_any(&[Point, Shift]) => {
                Some("cannot use \"V\" and decimal point together")
            }
            NearSign | Brackets if has_any(&[NearSign, Minus, Plus, Sign]) => {
                Some("cannot use \"S\" or \"PR\" with another sign")
            }
            NearSign | Minus | Plus | Sign if has_any(&[NearSign, Brackets]) => {
                Some("cannot use \"S\" or \"PR\" with another sign")
            }
            _ => None,
        };
        if let Some(conflict) = conflict {
            return Err(Error::state("42601", conflict));
        }
        self.keywords |= 1 << keyword as u32;
        let at = self.whole + self.fraction;
        match keyword {
            Nine | Zero if self.has(Point) => self.fraction += 1,
            Nine | Zero => {
                self.whole += 1;
                self.shift += usize::from(self.has(Shift));
                self.is_sign_last = false;
            }
            NearSign => self.is_sign_last = true,
            _ => {}
        }
        if keyword == Zero {
            self.zeros = Some((self.zeros.map_or(at, |(first, _)| first), at));
        }
        Ok(())
    }

    /// The precision and scale of what it reads.
    pub fn digits(&self) -> Result<(u8, u8)> {
        if self.has(Roman) || self.has(Shift) {
            return Err(Error::unsupported("RN or V in a format for input"));
        }
        Ok(((self.whole + self.fraction).clamp(1, 38) as u8, self.fraction.min(37) as u8))
    }

    /// Takes the digits, the point and the sign, and passes over all else. `None` is too large.
    pub fn read(&self, text: &str, scale: u8) -> Result<Option<i128>> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let is_negative = text.contains('-') || (self.has(Brackets) && text.contains('<'));
        let mut number = String::from(if is_negative { "-" } else { "" });
        number.extend(whole.chars().filter(char::is_ascii_digit));
        number.push('.');
        number.extend(fraction.chars().filter(char::is_ascii_digit).take(scale.into()));
        let invalid =
            || Error::state("22P02", format!("invalid input syntax for type numeric: \"{text}\""));
        parse_decimal(&number, scale).ok_or_else(invalid)
    }

    /// The digits of the shifted and rounded number, without its point or zeros in front, and how
    /// many of them follow the point. A float has no more digits than are significant.
    fn rounded(&self, value: &Value<'_>, ty: &Type) -> Option<(Vec<u8>, usize)> {
        let (mut text, mut kept) = (String::new(), if self.has(Roman) { 0 } else { self.fraction });
        if let Value::Float(float) = value {
            let float =
                Some(float.abs() * 10_f64.powi(self.shift as i32)).filter(|it| it.is_finite())?;
            let significant: usize = if *ty == Type::Real { 6 } else { 15 };
            kept = kept.min(significant.saturating_sub(format!("{float:.0}").len()));
            text = format!("{float:.kept$}");
        } else {
            write_decimal(&mut text, value.exact().abs(), ty.scale());
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let wanted = kept + if ty.is_float() { 0 } else { self.shift };
        let mut digits = Vec::from_iter([b'0'].into_iter().chain(whole.bytes()));
        digits.extend(fraction.bytes().chain(std::iter::repeat(b'0')).take(wanted));
        if fraction.as_bytes().get(wanted).is_some_and(|next| *next >= b'5') {
            let carried = digits.iter().rposition(|digit| *digit != b'9')?;
            digits[carried] += 1;
            digits[carried + 1..].fill(b'0');
        }
        let zeros =
            digits[..digits.len() - kept].iter().take_while(|digit| **digit == b'0').count();
        Some((digits.split_off(zeros), kept))
    }

    /// What each slot shows, and the first that is not padding.
    fn slots(&self, rounded: Option<(&[u8], &[u8])>) -> (Vec<u8>, usize) {
        let point = if self.has(Point) { &b"."[..] } else { &[] };
        let Some((mut whole, mut fraction)) =
            rounded.filter(|(whole, _)| whole.len().max(1) <= self.whole)
        else {
            return ([&vec![b'#'; self.whole], point, &vec![b'#'; self.fraction]].concat(), 0);
        };
        if self.has(Fill) {
            let fixed = self.zeros.map_or(0, |(_, last)| (last + 1).saturating_sub(self.whole));
            let needed = fraction.iter().rposition(|digit| *digit != b'0').map_or(0, |at| at + 1);
            fraction = &fraction[..needed.max(fixed).min(fraction.len())];
        }
        if whole.is_empty() && (self.fraction == 0 || (self.has(Fill) && fraction.is_empty())) {
            whole = b"0";
        }
        let padding = self.whole - whole.len();
        let first = self.zeros.map_or(padding, |(first, _)| first.min(padding));
        ([&vec![b'0'; padding], whole, point, fraction].concat(), first)
    }

    pub fn write(&self, value: &Value<'_>, ty: &Type, out: &mut String) {
        let rounded = self.rounded(value, ty);
        let rounded = rounded.as_ref().map(|(digits, kept)| digits.split_at(digits.len() - kept));
        let is_zero = rounded.is_some_and(|(whole, fraction)| {
            whole.is_empty() && fraction.iter().all(|it| *it == b'0')
        });
        let is_negative = value.float() < 0.0 || (value.exact() < 0 && !is_zero);
        let (slots, first) = self.slots(rounded);
        let blank = if self.has(Fill) { "" } else { " " };
        let by_sign = |negative, other| if is_negative { negative } else { other };
        let (before, after) = match () {
            () if self.has(Minus) || self.has(Sign) => ("", ""),
            () if self.has(Brackets) => (by_sign("<", blank), by_sign(">", blank)),
            () if self.has(NearSign) && self.is_sign_last && self.shift == 0 => {
                ("", by_sign("-", "+"))
            }
            () if self.has(NearSign) => (by_sign("-", "+"), ""),
            () => (by_sign("-", blank), ""),
        };
        let mut at = 0;
        for token in &self.tokens {
            let &Token::Keyword(keyword, case) = token else {
                out.extend(if let Token::Text(c) = token { Some(*c) } else { None });
                continue;
            };
            match keyword {
                Nine | Zero | Point if !self.has(Roman) => {
                    out.push_str(if at == first { before } else { "" });
                    match slots.get(at) {
                        Some(_) if at < first => out.push_str(blank),
                        slot => out.extend(slot.copied().map(char::from)),
                    }
                    at += 1;
                    out.push_str(if at == slots.len() { after } else { "" });
                }
                Separator => {
                    out.push_str(if at > first && at <= slots.len() && slots[at - 1] != b'.' {
                        ","
                    } else {
                        blank
                    })
                }
                Currency => out.push('$'),
                Minus => out.push_str(by_sign("-", blank)),
                Plus => out.push_str(by_sign(blank, "+")),
                Sign => out.push_str(by_sign("-", "+")),
                Roman => self.write_roman(
                    rounded.filter(|_| !is_negative).map(|(whole, _)| whole),
                    case,
                    out,
                ),
                Ordinal
                    if !is_negative
                        && !self.has(Point)
                        && !self.has(Roman)
                        && !slots.contains(&b'#') =>
                {
                    out.push_str(ordinal_suffix(&String::from_utf8_lossy(&slots), case));
                }
                _ => {}
            }
        }
    }

    fn write_roman(&self, digits: Option<&[u8]>, case: Case, out: &mut String) {
        let number = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        let mut text = number.filter(|it| *it < 4000).map_or("#".repeat(ROMAN_WIDTH), roman);
        case.apply(&mut text);
        let width = if self.has(Fill) { 0 } else { ROMAN_WIDTH };
        out.push_str(&format!("{text:>width$}"));
    }
}
