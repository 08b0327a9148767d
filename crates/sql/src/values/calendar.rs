//! The year, month and day of a day's number, without branches, for the loops that are hot.

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The calendar repeats every 400 years.
const CYCLE_DAYS: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01. Years that start in March end in their leap day.
const EPOCH_DAY: i64 = 719_468;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Civil {
    /// From days since 1970.
    #[inline]
    pub fn of(days: i64) -> Self {
        let days = days + EPOCH_DAY;
        let in_cycle = 4 * days.rem_euclid(CYCLE_DAYS) as u32 + 3;
        let (century, in_century) =
            (in_cycle / CYCLE_DAYS as u32, (in_cycle % CYCLE_DAYS as u32) | 3);
        let (year, in_year) = (in_century / 1461, in_century % 1461 / 4);
        // From March on, every five months have 153 days.
        let (months, day) = ((5 * in_year + 2) / 153, (5 * in_year + 2) % 153 / 5);
        let is_winter = u32::from(months >= 10);
        Self {
            year: days.div_euclid(CYCLE_DAYS) * 400 + i64::from(century * 100 + year + is_winter),
            month: (months + 3 - 12 * is_winter).into(),
            day: (day + 1).into(),
        }
    }

    /// The reverse of [`Self::of`].
    #[inline]
    pub fn days(self) -> i64 {
        let is_winter = i64::from(self.month <= 2);
        let (year, months) = (self.year - is_winter, self.month - 3 + 12 * is_winter);
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        365 * year + leap_days + (153 * months + 2) / 5 + self.day - 1 - EPOCH_DAY
    }

    #[inline]
    pub fn day_of_year(self) -> i64 {
        self.days() - Self { month: 1, day: 0, ..self }.days()
    }

    /// Whole months since the year 0.
    #[inline]
    pub fn months(self) -> i64 {
        self.year * 12 + self.month - 1
    }

    /// The days since 1970, `count` months later. A day past the month's end becomes its last.
    #[inline]
    pub fn days_after_months(self, count: i32) -> i64 {
        let first = |months: i64| {
            Self { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, day: 1 }.days()
        };
        let months = self.months() + i64::from(count);
        (first(months) + self.day).min(first(months + 1)) - 1
    }
}

/// From 1 for Monday. 1970 began on a Thursday.
#[inline]
pub fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7) + 1
}

/// The year and number of the ISO week, which are those of its Thursday.
#[inline]
pub fn iso_week(days: i64) -> (i64, i64) {
    let thursday = Civil::of(days + 4 - weekday(days));
    (thursday.year, (thursday.day_of_year() + 6) / 7)
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, Months, NaiveDate, TimeDelta};

    use super::*;

    #[test]
    fn agrees_with_chrono() {
        for days in (-1000..150_000).chain((-90_000_000..90_000_000).step_by(9973)) {
            let date = NaiveDate::default() + TimeDelta::days(days);
            let (year, month, day) = (date.year().into(), date.month().into(), date.day().into());
            let civil = Civil::of(days);
            assert_eq!((civil, civil.days()), (Civil { year, month, day }, days));
            assert_eq!(civil.day_of_year(), i64::from(date.ordinal()));
            assert_eq!(
                iso_week(days),
                (date.iso_week().year().into(), date.iso_week().week().into())
            );
            let later = date + Months::new(13) - NaiveDate::default();
            assert_eq!(civil.days_after_months(13), later.num_days());
        }
    }
}
