//! Time zones as Redshift names them: regions in any case, abbreviations and offsets.

use std::collections::HashMap;
use std::sync::LazyLock;

use chrono_tz::{OffsetComponents, OffsetName, TZ_VARIANTS};

use super::excerpt;
use crate::error::{Error, Result};
use crate::values::time::{DAY, MINUTE, Zone};
use crate::values::time_text::number;

/// Minutes east of UTC, and the abbreviations that stand for them all the year round.
const ABBREVIATIONS: &[(i64, &str)] = &[
    (-660, "nut"),
    (-600, "hst taht ckt"),
    (-570, "mart"),
    (-540, "akst gamt hdt"),
    (-480, "akdt pst"),
    (-420, "mst pdt"),
    (-360, "cst mdt galt"),
    (-300, "act cdt cot est pet"),
    (-240, "amt ast bot clt edt gyt pyt vet"),
    (-210, "nft nst"),
    (-180, "adt art bra brt clst fkst fkt gft pmst pyst uyt wgt"),
    (-150, "ndt"),
    (-120, "brst fnt pmdt uyst wgst"),
    (-60, "azot egt fnst"),
    (0, "azost egst gmt uct ut utc wet z zulu"),
    (60, "bst cet met mez wat west wetdst"),
    (120, "bdst cest cetdst eet ist mest mesz metdst sast"),
    (180, "eat eest eetdst fet idt msk"),
    (210, "irt"),
    (240, "azt get msd mut ret sct"),
    (270, "aft"),
    (300, "mawt must mvt pkt tft tjt tmt uzt yekt"),
    (345, "npt"),
    (360, "almt bdt btt iot kgt omst pkst uzst xjt"),
    (390, "mmt"),
    (420, "almst cxt davt ict krat novt wast"),
    (480, "awst bnt bort cct hkt irkt myt pht sgt ulat wadt"),
    (540, "awsst jayt jst kst pwt ulast wdt yakt"),
    (570, "acst cast"),
    (600, "aest chut ddut kdt ligt mpt pgt trut vlat yapt"),
    (630, "acdt acsst cadt lhst sadt"),
    (660, "aedt aesst kost lhdt magt pont vut"),
    (720, "anat fjt gilt mht nzst nzt pett tvt wakt wft"),
    (765, "chast"),
    (780, "fjst nzdt tkt tot"),
    (825, "chadt"),
    (840, "lint"),
];

/// The abbreviations for summer time that do not end in `dt` or `dst`.
const SUMMER: &str = "acsst aesst almst awsst azost brst bst cest clst eest egst fjst fkst fnst mest \
    mesz msd pkst pyst ulast uyst uzst west wgst";

/// A row of `pg_timezone_names` or `pg_timezone_abbrevs`.
pub struct Listing {
    pub name: &'static str,
    pub abbreviation: String,
    /// Microseconds east of UTC.
    pub offset: i64,
    pub is_daylight: bool,
}

/// The named zones as they are at an instant.
pub fn regions(now: i64) -> Vec<Listing> {
    let listed = TZ_VARIANTS.iter().map(|region| {
        let (rule, offset) = (Zone::rule_in(region, now), Zone::offset_in(region, now));
        let abbreviation = rule.abbreviation().map_or_else(|| rule.to_string(), str::to_owned);
        Listing {
            name: region.name(),
            abbreviation,
            offset,
            is_daylight: !rule.dst_offset().is_zero(),
        }
    });
    listed.collect()
}

pub fn abbreviations() -> Vec<Listing> {
    let mut all = Vec::new();
    for (minutes, names) in ABBREVIATIONS {
        for name in names.split(' ') {
            let is_daylight = name.ends_with("dt") && name != "bdt"
                || name.ends_with("dst")
                || SUMMER.split(' ').any(|it| it == name);
            all.push(Listing {
                name,
                abbreviation: name.to_uppercase(),
                offset: minutes * MINUTE,
                is_daylight,
            });
        }
    }
    all.sort_by_key(|listing| listing.name);
    all
}

/// The microseconds east of UTC that an abbreviation such as `PST` stands for.
pub fn abbreviation(name: &str) -> Option<i64> {
    static ALL: LazyLock<HashMap<&str, i64>> = LazyLock::new(|| {
        let each = |&(minutes, names): &(i64, &'static str)| {
            names.split(' ').map(move |name| (name, minutes * MINUTE))
        };
        ABBREVIATIONS.iter().flat_map(each).collect()
    });
    ALL.get(name.to_ascii_lowercase().as_str()).copied()
}

fn region(name: &str) -> Option<Zone> {
    static ALL: LazyLock<HashMap<String, Zone>> = LazyLock::new(|| {
        let zone = |name: &str| match name {
            "ROC" => Zone::parse("Asia/Taipei"),
            _ => Zone::parse(name).or_else(|| fixed(abbreviation(name)?)),
        };
        let names = TZ_VARIANTS.iter().map(|region| region.name());
        names.filter_map(|name| Some((name.to_ascii_lowercase(), zone(name)?))).collect()
    });
    ALL.get(&name.to_ascii_lowercase()).copied()
}

fn fixed(micros: i64) -> Option<Zone> {
    Zone::from_minutes(micros / MINUTE)
}

/// Reads `8`, `-08`, `+0530`, `5:30` or `+05:30:15` as microseconds.
pub(super) fn offset(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).trim_start();
    let (hours, rest) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() > 2 => digits.split_at_checked(digits.len() - 2)?,
        None => (digits, "0"),
    };
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
    let part = |text, limit| number(text, 1, 2).filter(|part| *part < limit);
    let seconds = (part(hours, 16)? * 60 + part(minutes, 60)?) * 60 + part(seconds, 60)?;
    Some(seconds * if text.starts_with('-') { -1_000_000 } else { 1_000_000 })
}

/// POSIX's `UTC+2`, whose hours count to the west. The letters mean nothing.
fn posix(text: &str) -> Option<Zone> {
    fixed(-offset(text.trim_start_matches(|c: char| c.is_ascii_alphabetic() || "/_ ".contains(c)))?)
}

fn unknown(text: &str) -> Error {
    Error::state("22023", format!("time zone {} not recognized", excerpt(text)))
}

impl Zone {
    /// A zone in a value or a function's argument. A bare offset counts to the west, as in POSIX.
    pub fn redshift(text: &str) -> Result<Self> {
        let abbreviated = abbreviation(text).and_then(fixed);
        abbreviated.or_else(|| region(text)).or_else(|| posix(text)).ok_or_else(|| unknown(text))
    }

    /// A session's zone, which cannot be an abbreviation. A bare offset counts to the east.
    pub fn redshift_setting(text: &str) -> Result<Self> {
        let written = || offset(text).map_or_else(|| posix(text), fixed);
        region(text).or_else(written).ok_or_else(|| unknown(text))
    }

    /// The instant at which clocks here show `local`. As in PostgreSQL, a time that comes twice is
    /// the later one, and a skipped time moves forward.
    #[inline]
    pub fn instant_of(self, local: i64) -> i64 {
        if self == Self::UTC {
            return local;
        }
        let after = self.offset_at(local.saturating_add(DAY));
        match local.saturating_sub(after) {
            instant if self.offset_at(instant) == after => instant,
            _ => self.at_local(local).micros,
        }
    }

    /// What clocks here show at an instant.
    #[inline]
    pub fn local_at(self, instant: i64) -> i64 {
        instant.saturating_add(self.offset_at(instant))
    }
}
