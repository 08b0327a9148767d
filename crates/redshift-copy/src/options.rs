//! What the grammars of COPY and UNLOAD share: options in any order, each at most once.

use lakeyard_base::S3Url;
use lakeyard_formats::Codec;
use lakeyard_sql::redshift::{Case, Cursor};
use lakeyard_sql::{Error, Result};

/// The widest row, of a file or of a FIXEDWIDTH specification.
pub const ROW_BYTES_MAX: usize = 4 << 20;

pub const CODECS: [(&str, Codec); 4] =
    [("GZIP", Codec::Gzip), ("BZIP2", Codec::Bzip2), ("ZSTD", Codec::Zstd), ("LZOP", Codec::Lzo)];

pub fn invalid(cause: impl Into<String>) -> Error {
    Error::state("22023", cause)
}

/// The options that a statement has had so far.
#[derive(Default)]
pub struct Given(Vec<&'static str>);

impl Given {
    /// Takes the option's name, and an AS after it.
    pub fn take(&mut self, cursor: &mut Cursor<'_>, name: &'static str) -> Result<bool> {
        if !cursor.sees(name) {
            return Ok(false);
        }
        if self.has(name) {
            let cause = format!("conflicting or redundant options: {name} is given twice");
            return Err(cursor.here(Error::state("42601", cause)));
        }
        self.0.push(name);
        cursor.take(name);
        cursor.take("AS");
        Ok(true)
    }

    /// Takes whichever of these options comes next.
    pub fn take_any(
        &mut self,
        cursor: &mut Cursor<'_>,
        names: &[&'static str],
    ) -> Result<Option<&'static str>> {
        match names.iter().find(|name| cursor.sees(name)) {
            Some(name) => self.take(cursor, name).map(|_| Some(*name)),
            None => Ok(None),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains(&name)
    }

    pub fn names(&self) -> &[&'static str] {
        &self.0
    }

    /// Refuses `name` together with any of `others`.
    pub fn exclude(&self, name: &str, others: &[&str]) -> Result<()> {
        match others.iter().find(|other| self.has(name) && **other != name && self.has(other)) {
            Some(other) => {
                Err(Error::state("0A000", format!("{name} is not compatible with {other}")))
            }
            None => Ok(()),
        }
    }

    pub fn at_most_one(&self, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| self.exclude(name, names))
    }

    pub fn codec(&self) -> Result<Option<Codec>> {
        self.at_most_one(&CODECS.map(|(name, _)| name))?;
        Ok(CODECS.into_iter().find(|(name, _)| self.has(name)).map(|(_, codec)| codec))
    }
}

/// ON or OFF, if one of them comes next.
pub fn switch(cursor: &mut Cursor<'_>) -> Option<bool> {
    if cursor.take("ON|TRUE") { Some(true) } else { cursor.take("OFF|FALSE").then_some(false) }
}

/// One ASCII character. Scripts often double the backslash of `\t` or `\001`, which is understood.
pub fn ascii(text: &str, option: &str) -> Result<u8> {
    let byte = match text.as_bytes() {
        [byte] => Some(*byte),
        b"\\t" => Some(b'\t'),
        [b'\\', _, _, _] => text.get(1..).and_then(|octal| u8::from_str_radix(octal, 8).ok()),
        _ => None,
    };
    byte.filter(u8::is_ascii)
        .ok_or_else(|| invalid(format!("{option} must be a single ASCII character")))
}

/// A character that separates or encloses fields.
pub fn mark(cursor: &mut Cursor<'_>, option: &str) -> Result<u8> {
    match ascii(&cursor.string()?, option)? {
        b'\n' | b'\r' => Err(invalid(format!("{option} cannot be a line break"))),
        byte => Ok(byte),
    }
}

/// The widths of `label:width,label:width`.
pub fn widths(cursor: &mut Cursor<'_>) -> Result<Vec<usize>> {
    let width = |field: &str| {
        let width = field.rsplit_once(':')?.1.trim().parse().ok()?;
        (1..=ROW_BYTES_MAX).contains(&width).then_some(width)
    };
    let widths: Option<Vec<_>> = cursor.string()?.split(',').map(width).collect();
    widths.filter(|all| all.iter().sum::<usize>() <= ROW_BYTES_MAX).ok_or_else(|| {
        invalid("FIXEDWIDTH takes 'label:width,label:width,...', for rows of at most 4 MB")
    })
}

pub fn check_widths(widths: &[usize], columns: usize) -> Result<()> {
    if widths.len() == columns {
        return Ok(());
    }
    Err(invalid(format!("FIXEDWIDTH has {} widths, for {columns} columns", widths.len())))
}

pub fn s3_url(text: &str) -> Result<S3Url> {
    let url = text.parse().ok().filter(|_| text.starts_with("s3://"));
    url.ok_or_else(|| invalid(format!("'{text:.200}' is not of the form s3://bucket/path")))
}

/// Redshift writes no files from a query that ends in LIMIT.
pub fn refuse_limit(query: &str) -> Result<()> {
    let mut cursor = Cursor::new(query, Case::Folded);
    if cursor.until("LIMIT").is_ok() && cursor.sees("LIMIT") {
        let hint = "Put it in a subquery: SELECT * FROM (SELECT ... LIMIT n).";
        return Err(Error::state("0A000", "Limit clause is not supported").with_hint(hint));
    }
    Ok(())
}
