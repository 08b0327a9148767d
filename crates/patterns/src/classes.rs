//! Named classes of characters, as what stands between square brackets for the regex crate.

use crate::{Dialect, Error};

const SPACE: &str = r"\t-\r\x20";
const WORD: &str = "0-9A-Za-z_";
pub const VERTICAL: &str = r"\n-\r\x85\x{2028}\x{2029}";

/// POSIX's names, with what each means in ASCII and in Unicode.
const POSIX: [(&str, &str, &str); 14] = [
    ("alnum", "0-9A-Za-z", r"\p{Alphabetic}\p{Nd}"),
    ("alpha", "A-Za-z", r"\p{Alphabetic}"),
    ("ascii", r"\x00-\x7F", r"\x00-\x7F"),
    ("blank", r"\t\x20", r"\t\p{Zs}"),
    ("cntrl", r"\x00-\x1F\x7F", r"\p{Cc}"),
    ("digit", "0-9", r"\p{Nd}"),
    ("graph", r"\x21-\x7E", r"[^\p{White_Space}\p{Cc}\p{Cn}]"),
    ("lower", "a-z", r"\p{Lowercase}"),
    ("print", r"\x20-\x7E", r"[^\p{Cc}\p{Cn}\p{Zl}\p{Zp}]"),
    ("punct", r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E", r"\p{P}"),
    ("space", SPACE, r"\p{White_Space}"),
    ("upper", "A-Z", r"\p{Uppercase}"),
    ("word", WORD, r"\w"),
    ("xdigit", "0-9A-Fa-f", "0-9A-Fa-f"),
];

/// The class that a backslash and a small letter stand for.
pub fn escaped(letter: char, dialect: Dialect) -> Option<&'static str> {
    Some(match (letter, dialect) {
        ('d', _) => "0-9",
        ('s', _) => SPACE,
        ('w', _) => WORD,
        ('h', Dialect::Java | Dialect::Pcre) => r"\t\p{Zs}\x{180E}",
        ('v', Dialect::Java | Dialect::Pcre) => VERTICAL,
        _ => return None,
    })
}

pub fn posix(name: &str, dialect: Dialect) -> Option<&'static str> {
    let (_, ascii, unicode) = POSIX.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name))?;
    Some(if dialect == Dialect::Joni { unicode } else { ascii })
}

/// The class `\p{name}`.
pub fn property(name: &str, dialect: Dialect) -> Result<String, Error> {
    if let Some(class) = posix(name, dialect) {
        return Ok(class.into());
    }
    let name = match name.strip_prefix("Is").filter(|_| dialect == Dialect::Java).unwrap_or(name) {
        "javaLowerCase" => "Lowercase",
        "javaUpperCase" => "Uppercase",
        "javaDigit" => "Nd",
        "javaLetter" => "L",
        "javaAlphabetic" => "Alphabetic",
        other if other.starts_with("java") => {
            return Err(Error::Unsupported("a property of Java's"));
        }
        other if other.starts_with("In") && other != "Inherited" => {
            return Err(Error::Unsupported("a Unicode block"));
        }
        other => other,
    };
    let is_javas = dialect == Dialect::Joni && (name.starts_with("Is") || name.contains('='));
    if is_javas || !name.chars().all(|c| c.is_ascii_alphanumeric() || " _-=".contains(c)) {
        return Err(Error::Invalid(format!("invalid character property name <{name}>")));
    }
    Ok(format!(r"\p{{{name}}}"))
}
