//! Dates, times and zones as numbers. Their text is in `time_text`.
//!
//! A date is days since 1970, a time is microseconds since midnight, and a timestamp is
//! microseconds since 1970. A time with an offset is held as UTC's clocks show it, which is how
//! Trino compares it. The session's zone is UTC, as on Athena.

use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{OffsetName, TZ_VARIANTS, TzOffset};

use super::Value;
use super::calendar::Civil;
use super::number::ten_to;
use super::time_text::{offset_minutes, write_offset};
use crate::error::{Error, Result};
use crate::types::Type;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
/// Picoseconds in a microsecond.
const PICOS: i128 = 1_000_000;

/// The number of 1970-01-01 if 0001-01-01 is day 1.
const EPOCH_DAY: i32 = 719_163;
const OFFSET_MINUTES_MAX: i16 = 14 * 60;
const FIRST_REGION: i16 = 1000;
/// The zone database lists changes of offset up to 2099. Later years repeat one of these.
const LAST_RULE_YEARS: std::ops::RangeInclusive<i32> = 2072..=2099;

/// Minutes east of UTC, or from `FIRST_REGION` on, a place in the list of named zones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone(i16);

/// An instant, and the zone in which it is shown.
#[derive(Clone, Copy, Debug)]
pub struct Zoned {
    pub micros: i64,
    /// Within the microsecond.
    pub picos: u32,
    pub zone: Zone,
}

impl Zone {
    pub const UTC: Self = Self(0);

    pub fn from_minutes(minutes: i64) -> Option<Self> {
        (minutes.unsigned_abs() <= OFFSET_MINUTES_MAX as u64).then_some(Self(minutes as i16))
    }

    pub fn parse(text: &str) -> Option<Self> {
        static REGIONS: LazyLock<HashMap<&str, i16>> = LazyLock::new(|| {
            let all = TZ_VARIANTS.iter().map(|zone| zone.name()).zip(FIRST_REGION..);
            all.filter(|(name, _)| !matches!(*name, "EST" | "HST" | "MST" | "ROC")).collect()
        });
        let name = text.to_lowercase();
        let bare = name.strip_prefix("etc/").unwrap_or(&name);
        let offset = ["utc", "gmt", "ut"].iter().find_map(|prefix| bare.strip_prefix(prefix));
        if matches!(offset, Some("" | "0"))
            || matches!(bare, "z" | "uct" | "zulu" | "universal" | "greenwich")
        {
            return Some(Self::UTC);
        }
        // The signs of Etc/GMT+5 and its kin are the reverse of ISO's.
        let sign = if name.starts_with("etc/gmt") { -1 } else { 1 };
        match offset_minutes(offset.unwrap_or(&name)) {
            Some(minutes) => Self::from_minutes(sign * minutes),
            None => REGIONS.get(text).map(|at| Self(*at)),
        }
    }

    pub fn named(text: &str) -> Result<Self> {
        let unknown = || Error::new("NOT_SUPPORTED", format!("Time zone not supported: {text}"));
        Self::parse(text).ok_or_else(unknown)
    }

    #[inline]
    fn region(self) -> Option<&'static chrono_tz::Tz> {
        TZ_VARIANTS.get(usize::try_from(self.0 - FIRST_REGION).ok()?)
    }

    /// The microseconds that clocks in this zone are ahead of UTC at an instant.
    #[inline]
    pub fn offset_at(self, micros: i64) -> i64 {
        self.region().map_or(i64::from(self.0) * MINUTE, |region| Self::offset_in(region, micros))
    }

    pub(super) fn rule_in(region: &chrono_tz::Tz, micros: i64) -> TzOffset {
        let mut instant = DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc();
        if instant.year() > *LAST_RULE_YEARS.end() {
            let alike = |other: &NaiveDateTime| other.weekday() == instant.weekday();
            let mut years = LAST_RULE_YEARS.filter_map(|year| instant.with_year(year));
            instant = years.find(alike).unwrap_or(instant);
        }
        region.offset_from_utc_datetime(&instant)
    }

    pub(super) fn offset_in(region: &chrono_tz::Tz, micros: i64) -> i64 {
        i64::from(Self::rule_in(region, micros).fix().local_minus_utc()) * SECOND
    }

    /// Such as `CET`. Java has names of its own where the zone database has only numbers, and it
    /// gives today's names to the past, so those are refused.
    pub fn short_name(self, micros: i64) -> Result<String> {
        let Some(region) = self.region() else { return Ok(self.to_string()) };
        let name = |micros| Self::rule_in(region, micros).abbreviation().map(str::to_owned);
        let lasting = [1, 7].map(|month| name(Civil { year: 2099, month, day: 1 }.days() * DAY));
        let known = name(micros).filter(|it| lasting.iter().flatten().any(|lasting| lasting == it));
        known.ok_or_else(|| Error::unsupported(format!("The short name of the zone {self}")))
    }

    /// The first instant at which clocks here show `local`, unless they skip it.
    pub fn exactly(self, local: i64) -> Option<Zoned> {
        let offsets = [local.saturating_sub(DAY), local.saturating_add(DAY)];
        let instants = offsets.map(|near| local.saturating_sub(self.offset_at(near)));
        let mut candidates = instants.into_iter().map(|micros| Zoned::new(micros, self));
        candidates.find(|candidate| candidate.local() == local)
    }

    /// As [`Self::exactly`], but a skipped time moves forward by the length of the gap.
    pub fn at_local(self, local: i64) -> Zoned {
        self.exactly(local).unwrap_or_else(|| {
            let before = self.offset_at(local.saturating_sub(DAY));
            Zoned::new(local.saturating_sub(before), self)
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.region() {
            Some(region) => f.write_str(region.name()),
            None if *self == Self::UTC => f.write_str("UTC"),
            None => {
                let mut offset = String::new();
                write_offset(&mut offset, self.offset_at(0), ":");
                f.write_str(&offset)
            }
        }
    }
}

impl Zoned {
    pub fn new(micros: i64, zone: Zone) -> Self {
        Self { micros, picos: 0, zone }
    }

    pub fn utc(micros: i64) -> Self {
        Self::new(micros, Zone::UTC)
    }

    /// An instant from picoseconds since 1970.
    pub fn from_picos(picos: i128, zone: Zone) -> Result<Self> {
        let micros = picos.div_euclid(PICOS).try_into().map_err(|_| out_of_range())?;
        Ok(Self { micros, picos: picos.rem_euclid(PICOS) as u32, zone })
    }

    pub fn in_picos(self) -> i128 {
        i128::from(self.micros) * PICOS + i128::from(self.picos)
    }

    /// Rounds to `digits` of a second, halves up.
    #[inline]
    pub fn rounded(self, digits: u8) -> Self {
        if digits < 6 {
            return Self::new(round(self.micros, digits), self.zone);
        }
        let unit = ten_to(12 - digits) as u32;
        match (self.picos + unit / 2) / unit * unit {
            1_000_000 => Self::new(self.micros.saturating_add(1), self.zone),
            picos => Self { picos, ..self },
        }
    }

    /// The same instant, with the offset that the zone has then in place of the zone. Trino takes
    /// an offset that is not whole minutes for none.
    pub fn at_offset(self) -> Self {
        let minutes = Some(self.offset()).filter(|offset| offset % MINUTE == 0);
        let zone = minutes.and_then(|offset| Zone::from_minutes(offset / MINUTE));
        Self { zone: zone.unwrap_or(Zone::UTC), ..self }
    }

    /// A date, time or timestamp of either kind, as an instant.
    pub fn of(value: &Value<'_>, ty: &Type) -> Self {
        match (value, ty) {
            (Value::Zoned(zoned), _) => *zoned,
            (_, Type::Date) => Self::utc(value.int().saturating_mul(DAY)),
            _ => Self::utc(value.int()),
        }
    }

    /// The reverse of [`Self::of`]: what clocks in the zone show, unless `ty` keeps the zone.
    pub fn to(self, ty: &Type) -> Value<'static> {
        let micros = match ty {
            Type::TimestampTz(_) => return Value::Zoned(self),
            Type::TimeTz(_) => {
                return Value::Zoned(Self {
                    micros: self.micros.rem_euclid(DAY),
                    ..self.at_offset()
                });
            }
            Type::Date => self.local().div_euclid(DAY),
            Type::Time(_) => self.local().rem_euclid(DAY),
            _ => self.local(),
        };
        match ty.is_fine() {
            true => Value::Zoned(Self { micros, zone: Zone::UTC, ..self }),
            false => Value::Int(micros),
        }
    }

    pub fn offset(self) -> i64 {
        self.zone.offset_at(self.micros)
    }

    #[inline]
    pub fn local(self) -> i64 {
        self.micros.saturating_add(self.offset())
    }

    /// The instant at which this zone's clocks show `local`, keeping the offset if it applies.
    #[inline]
    pub fn with_local(self, local: i64) -> Self {
        let same_offset = Self { micros: local.saturating_sub(self.offset()), ..self };
        match same_offset.local() == local {
            true => same_offset,
            false => Self { picos: self.picos, ..self.zone.at_local(local) },
        }
    }

    /// The microseconds, the picoseconds if `is_fine`, and 16 bits of zone. Packed values sort by
    /// their instants.
    pub fn pack(self, is_fine: bool) -> i128 {
        let micros = i128::from(self.micros);
        let instant = if is_fine { micros << 20 | i128::from(self.picos) } else { micros };
        instant << 16 | i128::from(self.zone.0 as u16)
    }

    pub fn unpack(packed: i128, is_fine: bool) -> Self {
        let (instant, zone) = (packed >> 16, Zone(packed as i16));
        match is_fine {
            true => Self { micros: (instant >> 20) as i64, picos: instant as u32 & 0xf_ffff, zone },
            false => Self::new(instant as i64, zone),
        }
    }
}

#[inline]
pub fn midnight(date: NaiveDate) -> i64 {
    i64::from(date.num_days_from_ce() - EPOCH_DAY) * DAY
}

#[inline]
pub fn add_months(local: i64, months: i64) -> Result<i64> {
    let months = months.try_into().map_err(|_| out_of_range())?;
    let midnight = Civil::of(local.div_euclid(DAY)).days_after_months(months).checked_mul(DAY);
    midnight.and_then(|it| it.checked_add(local.rem_euclid(DAY))).ok_or_else(out_of_range)
}

pub fn out_of_range() -> Error {
    Error::out_of_range("The date or time is out of range")
}

/// Rounds to `digits` of a second, halves up.
pub fn round(micros: i64, digits: u8) -> i64 {
    let unit = ten_to(6 - digits.min(6)) as i64;
    micros.saturating_add(unit / 2).div_euclid(unit).saturating_mul(unit)
}
