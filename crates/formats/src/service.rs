//! Athena and Redshift Spectrum read the same tables, with a few differences in the values.

use lakeyard_base::HiveType;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Service {
    /// Timestamps hold whole milliseconds, and lengths count characters.
    #[default]
    Athena,
    /// Timestamps hold microseconds, and lengths count bytes. Text has one spelling under all
    /// SerDes, which takes in what UNLOAD writes, and a value that does not fit is NULL.
    Spectrum,
}

impl Service {
    /// `text` as a column of type `ty` holds it: cut to its length, and for `char` without padding.
    #[inline]
    pub(crate) fn fit_text<'a>(self, text: &'a str, ty: &HiveType) -> &'a str {
        let cut = |length: usize| match self {
            _ if text.len() <= length => text,
            Self::Athena => text.char_indices().nth(length).map_or(text, |(end, _)| &text[..end]),
            Self::Spectrum => &text[..text.floor_char_boundary(length)],
        };
        match *ty {
            HiveType::Varchar(length) => cut(length as usize),
            HiveType::Char(length) => cut(length as usize).trim_end_matches(' '),
            _ => text,
        }
    }

    /// The microseconds that a timestamp holds of these.
    #[inline]
    pub(crate) fn fit_micros(self, micros: i64) -> Option<i64> {
        match self {
            Self::Athena => micros.div_euclid(1000).checked_mul(1000),
            Self::Spectrum => Some(micros),
        }
    }
}
