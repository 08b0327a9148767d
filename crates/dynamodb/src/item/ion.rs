//! Values in Amazon Ion's text, as exports and imports have them: one item to a line.

use super::json::write_all;
use super::{Attribute, DEPTH_MAX, Item, Kind, Value, too_deep};
use crate::error::{DynamoError, Result, invalid};

/// A set is a list with this annotation, which ends with its type's name.
const SET_MARK: &str = "$dynamodb_";

pub fn write(value: Value, out: &mut Vec<u8>) {
    match value.kind() {
        Kind::String => value.write_quoted(out),
        // Without a point it would be an integer, and not a decimal.
        Kind::Number => out
            .extend(value.bytes().iter().chain((!value.bytes().contains(&b'.')).then_some(&b'.'))),
        Kind::Binary => out.extend(["{{", &value.plain(), "}}"].concat().bytes()),
        Kind::Bool => value.write_untyped(out),
        Kind::Null => out.extend_from_slice(b"null"),
        Kind::Map => write_all(out, b"{}", value.entries(), |(name, value), out| {
            name.write_quoted(out);
            out.push(b':');
            write(value, out);
        }),
        kind => {
            if kind != Kind::List {
                out.extend([SET_MARK, kind.name(), "::"].concat().bytes());
            }
            write_all(out, b"[]", value.members(), write);
        }
    }
}

/// A line such as `$ion_1_0 {Item:{id:1.}}`.
pub fn read_item(line: &[u8]) -> Result<Item> {
    let mut reader = Reader(str::from_utf8(line).map_err(|_| malformed())?);
    reader.accept("$ion_1_0");
    let record = reader.value(0)?;
    let item = record
        .value()
        .get("Item")
        .filter(|item| item.kind() == Kind::Map && reader.0.trim().is_empty());
    item.map(|item| Item::of_body(item.bytes())).ok_or_else(malformed)
}

fn malformed() -> DynamoError {
    invalid("The line is not an Ion struct with the field Item, of the types that DynamoDB has")
}

/// What is left to read.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn accept(&mut self, mark: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, mark: &str) -> Result<()> {
        if self.accept(mark) { Ok(()) } else { Err(malformed()) }
    }

    /// A symbol without quotes, or a number.
    fn word(&mut self) -> &'a str {
        let rest = self.0.trim_start();
        let length = rest
            .bytes()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"_$.+-".contains(byte))
            .count();
        self.0 = &rest[length..];
        &rest[..length]
    }

    /// Ion allows a comma before the end.
    fn until<T>(
        &mut self,
        end: &str,
        mut part: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut parts = Vec::new();
        while !self.accept(end) {
            parts.push(part(self)?);
            if !self.accept(",") {
                return self.expect(end).map(|()| parts);
            }
        }
        Ok(parts)
    }

    /// The record is at depth 0, and its item at 1.
    fn value(&mut self, depth: usize) -> Result<Attribute> {
        if depth > DEPTH_MAX + 1 {
            return Err(too_deep());
        }
        if self.accept("{{") {
            let (base64, rest) = self.0.split_once("}}").ok_or_else(malformed)?;
            self.0 = rest;
            return Attribute::scalar(Kind::Binary, base64.trim());
        }
        if self.accept("{") {
            return Attribute::map(self.until("}", |reader| {
                let name = reader.quoted()?.unwrap_or_else(|| reader.word().into());
                reader.expect(":")?;
                Ok((name, reader.value(depth + 1)?))
            })?);
        }
        if self.accept("[") {
            return Ok(Attribute::list(
                self.until("]", |it| it.value(depth + 1))?.iter().map(Attribute::value),
            ));
        }
        if let Some(text) = self.quoted()? {
            return Ok(Attribute::string(&text));
        }
        let word = self.word();
        if let Some(kind) = word.strip_prefix(SET_MARK).and_then(Kind::named) {
            self.expect("::").and_then(|()| self.expect("["))?;
            let members = self.until("]", |reader| reader.value(depth + 1))?;
            let is_set =
                kind.member().is_some_and(|wanted| members.iter().all(|it| it.kind() == wanted));
            return if is_set { Attribute::set(kind, &members) } else { Err(malformed()) };
        }
        match word {
            "true" | "false" => Ok(Attribute::bool(word == "true")),
            _ if word == "null" || word.starts_with("null.") => Ok(Attribute::null()),
            _ => Attribute::number(&word.replace(['d', 'D'], "e").replace('_', "")),
        }
    }

    /// A string, or a symbol in quotes.
    fn quoted(&mut self) -> Result<Option<String>> {
        let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.accept(quote)) else {
            return Ok(None);
        };
        let (mut units, mut characters) = (Vec::new(), self.0.chars());
        loop {
            let point = match characters.next().ok_or_else(malformed)? {
                '\\' => escaped(&mut characters).ok_or_else(malformed)?,
                character if quote.starts_with(character) => break,
                character => character.into(),
            };
            match char::from_u32(point) {
                Some(character) => units.extend_from_slice(character.encode_utf16(&mut [0; 2])),
                None => units.push(u16::try_from(point).map_err(|_| malformed())?),
            }
        }
        self.0 = characters.as_str();
        String::from_utf16(&units).map(Some).map_err(|_| malformed())
    }
}

/// What follows a backslash, as a code point or as half of a surrogate pair.
fn escaped(characters: &mut std::str::Chars) -> Option<u32> {
    let digits = match characters.next()? {
        'x' => 2,
        'u' => 4,
        'U' => 8,
        '0' => return Some(0),
        same @ ('"' | '\'' | '?' | '/' | '\\') => return Some(same.into()),
        letter => return "abtnvfr".find(letter).map(|at| 7 + at as u32),
    };
    (0..digits).try_fold(0, |point: u32, _| Some(point << 4 | characters.next()?.to_digit(16)?))
}
