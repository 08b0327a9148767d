//! Rewrites a pattern in a form that both engines read alike.
//!
//! Every mark that stands for itself is written as its code, groups lose their names, and all
//! flags but `i` are spelled out where they apply.

mod brackets;

use std::fmt::Write;

use crate::{Dialect, Error, classes};

const NESTING_MAX: usize = 200;
const REPEATS_MAX: u32 = 100_000;

pub struct Translation {
    pub text: String,
    pub backtracks: bool,
    /// Whether it has alternatives or more than one repeat, so that greed may miss a longer match.
    pub has_choices: bool,
    /// Of each group, from the whole match on.
    pub names: Vec<Option<String>>,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    dot_matches_all: bool,
    is_multiline: bool,
    ignores_space: bool,
}

/// What a backslash begins, other than an anchor or a backreference.
enum Item {
    Char(char),
    /// With its brackets.
    Class(String),
}

struct Translator<'a> {
    rest: &'a str,
    dialect: Dialect,
    minds_final_newline: bool,
    flags: Flags,
    depth: usize,
    highest_reference: usize,
    out: Translation,
}

fn invalid(cause: &str) -> Error {
    Error::Invalid(cause.into())
}

fn class(members: &str, is_negated: bool) -> String {
    format!("[{}{members}]", if is_negated { "^" } else { "" })
}

/// Unless `minds_final_newline`, the result is only for texts that do not end in a line break.
pub fn translate(
    pattern: &str,
    dialect: Dialect,
    ignores_case: bool,
    minds_final_newline: bool,
) -> Result<Translation, Error> {
    let mut translator = Translator {
        rest: pattern,
        dialect,
        minds_final_newline,
        flags: Flags {
            ignores_case,
            dot_matches_all: dialect == Dialect::Posix,
            is_multiline: dialect == Dialect::Posix,
            ..Flags::default()
        },
        depth: 0,
        highest_reference: 0,
        out: Translation {
            text: if ignores_case { "(?i)".into() } else { String::new() },
            backtracks: false,
            has_choices: pattern.contains('|') || pattern.matches(['?', '*', '+', '{']).count() > 1,
            names: vec![None],
        },
    };
    translator.alternatives()?;
    if !translator.rest.is_empty() {
        return Err(invalid("unmatched close parenthesis"));
    } else if translator.highest_reference >= translator.out.names.len() {
        return Err(invalid("invalid backreference"));
    }
    Ok(translator.out)
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    /// Also passes over `end`.
    fn until(&mut self, end: char) -> Result<&'a str, Error> {
        let before;
        (before, self.rest) =
            self.rest.split_once(end).ok_or_else(|| Error::Invalid(format!("{end} is missing")))?;
        Ok(before)
    }

    /// Reads up to `max` digits.
    fn number(&mut self, radix: u32, max: usize) -> Option<u32> {
        let count = self.rest.chars().take(max).take_while(|c| c.is_digit(radix)).count();
        let digits;
        (digits, self.rest) = self.rest.split_at(count);
        u32::from_str_radix(digits, radix).ok()
    }

    fn write(&mut self, text: &str) {
        self.out.text.push_str(text);
    }

    fn write_backtracking(&mut self, text: &str) {
        self.out.backtracks = true;
        self.write(text);
    }

    fn write_char(&mut self, c: char) {
        match c.is_alphanumeric() {
            true => self.out.text.push(c),
            false => drop(write!(self.out.text, r"\x{{{:X}}}", u32::from(c))),
        }
    }

    fn deeper(&mut self, read: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > NESTING_MAX {
            return Err(invalid("the pattern is nested too deeply"));
        }
        read(self).map(|()| self.depth -= 1)
    }

    /// Reads up to a closing parenthesis, or to the end.
    fn alternatives(&mut self) -> Result<(), Error> {
        // Where the last item starts in the output, and how often it has been repeated.
        let mut last: Option<(usize, usize)> = None;
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            if let Some(quantifier) = self.quantifier()? {
                let (start, repeats) = last
                    .as_mut()
                    .ok_or_else(|| invalid("target of repeat operator is not specified"))?;
                if self.dialect == Dialect::Posix && *repeats > 0 {
                    return Err(invalid("a repeat of a repeat, such as *?, needs the parameter p"));
                } else if *repeats > NESTING_MAX {
                    return Err(invalid("the pattern is nested too deeply"));
                } else if *repeats > 0 {
                    self.out.text.insert_str(*start, "(?:");
                    self.write(")");
                }
                *repeats += 1;
                self.write(&quantifier);
            } else if self.take("|") {
                self.write("|");
                last = None;
            } else if self.take("(?#") {
                self.until(')')?;
            } else if self.take(r"\Q") {
                let quoted;
                (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                for c in quoted.chars() {
                    last = Some((self.out.text.len(), 0));
                    self.write_char(c);
                }
            } else if self.flags.ignores_space && self.take("#") {
                self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
            } else if self.flags.ignores_space
                && self.rest.starts_with([' ', '\t', '\n', '\r', '\u{c}'])
            {
                self.next();
            } else {
                last = Some((self.out.text.len(), 0));
                self.item()?;
            }
        }
        Ok(())
    }

    /// A brace that starts no count stands for itself.
    fn quantifier(&mut self) -> Result<Option<String>, Error> {
        let start = self.rest;
        if self.take("{") {
            let least = self.number(10, 9);
            let most = if self.take(",") { self.number(10, 9) } else { least };
            if least.is_none() || !self.take("}") {
                self.rest = start;
                return Ok(None);
            } else if least.max(most) > Some(REPEATS_MAX) {
                return Err(invalid("too big number for repeat range"));
            } else if most.is_some() && most < least {
                return Err(invalid("upper is smaller than lower in repeat range"));
            }
        } else if !["*", "+", "?"].iter().any(|mark| self.take(mark)) {
            return Ok(None);
        }
        self.out.backtracks |= self.dialect != Dialect::Posix && !self.take("?") && self.take("+");
        Ok(Some(start[..start.len() - self.rest.len()].into()))
    }

    fn item(&mut self) -> Result<(), Error> {
        let Flags { dot_matches_all, is_multiline, .. } = self.flags;
        match self.next().unwrap_or_default() {
            '(' => self.deeper(Self::group)?,
            '[' => self.deeper(Self::bracketed)?,
            '\\' => self.escape()?,
            '.' => self.write(if dot_matches_all { "(?s:.)" } else { "." }),
            '^' if is_multiline && self.minds_final_newline && self.dialect != Dialect::Posix => {
                self.write_backtracking(r"(?m:^(?!\z))")
            }
            '^' => self.write(if is_multiline { "(?m:^)" } else { "^" }),
            '$' if is_multiline => self.write("(?m:$)"),
            '$' => self.write_end(),
            c => self.write_char(c),
        }
        Ok(())
    }

    fn write_end(&mut self) {
        match self.minds_final_newline {
            true => self.write_backtracking(r"(?:\z|(?=\n\z))"),
            false => self.write(r"\z"),
        }
    }

    fn group(&mut self) -> Result<(), Error> {
        let outer = self.flags;
        if self.dialect == Dialect::Posix && self.rest.starts_with('?') {
            return Err(invalid("a group that starts with (? needs the parameter p"));
        } else if let Some(mark) =
            ["?=", "?!", "?<=", "?<!", "?>"].iter().find(|mark| self.take(mark))
        {
            self.write_backtracking(&format!("({mark}"));
        } else if let Some((_, end)) = [("?<", '>'), ("?'", '\''), ("?P<", '>')]
            [..2 + usize::from(self.dialect == Dialect::Pcre)]
            .iter()
            .find(|(at, _)| self.take(at))
        {
            let name = Some(self.until(*end)?.to_owned());
            if name
                .iter()
                .any(|name| name.starts_with(|c: char| c.is_ascii_digit()) || name.is_empty())
            {
                return Err(invalid("invalid group name"));
            } else if self.out.names.contains(&name) {
                return Err(invalid("two groups have the same name"));
            }
            self.out.names.push(name);
            self.write("(");
        } else if self.take("?") {
            self.read_flags()?;
            let case = if self.flags.ignores_case { "(?i" } else { "(?-i" };
            if self.take(")") {
                return self.rest_with_flags(case);
            }
            self.take(":");
            self.write(&format!("{case}:"));
        } else {
            self.out.names.push(None);
            self.write("(");
        }
        self.alternatives()?;
        if !self.take(")") {
            return Err(invalid("end pattern with unmatched parenthesis"));
        }
        self.flags = outer;
        self.write(")");
        Ok(())
    }

    /// Flags that stand alone hold to the end of their group. Joni takes all of that as one item,
    /// even across a `|`.
    fn rest_with_flags(&mut self, case: &str) -> Result<(), Error> {
        if self.dialect != Dialect::Joni {
            self.write(&format!("{case})"));
            return Ok(());
        }
        self.write(&format!("{case}:"));
        self.alternatives().map(|()| self.write(")"))
    }

    fn read_flags(&mut self) -> Result<(), Error> {
        let mut is_on = true;
        while !self.rest.starts_with([':', ')']) {
            match (self.next(), self.dialect) {
                (Some('-'), _) => is_on = false,
                (Some('i'), _) => self.flags.ignores_case = is_on,
                (Some('s'), _) => self.flags.dot_matches_all = is_on,
                (Some('m'), _) => self.flags.is_multiline = is_on,
                (Some('x'), _) => self.flags.ignores_space = is_on,
                // They ask for what is done anyway.
                (Some('d' | 'u'), Dialect::Java) => {}
                (Some('U'), Dialect::Java) => return Err(Error::Unsupported("the flag U")),
                _ => return Err(invalid("undefined group option")),
            }
        }
        Ok(())
    }

    /// Outside brackets.
    fn escape(&mut self) -> Result<(), Error> {
        let start = self.rest;
        match (self.next(), self.dialect) {
            (Some(anchor @ ('A' | 'z' | 'b' | 'B')), _) => self.write(&format!(r"(?:\{anchor})")),
            (Some('Z'), _) => self.write_end(),
            (Some(edge @ ('<' | '>')), Dialect::Posix) => self.write(&format!(r"(?:\{edge})")),
            (Some('K'), Dialect::Pcre) => self.write_backtracking(r"\K"),
            (Some('g' | 'N' | 'C' | 'X'), Dialect::Pcre) => {
                return Err(Error::Unsupported(r"any of \g, \C, \N and \X"));
            }
            (Some('m' | 'M' | 'y' | 'Y'), Dialect::Posix) => {
                return Err(Error::Unsupported(r"any of \m, \M, \y and \Y"));
            }
            (Some('G'), _) => return Err(Error::Unsupported(r"\G")),
            (Some('X'), Dialect::Java) => return Err(Error::Unsupported(r"\X")),
            (Some('R'), Dialect::Java | Dialect::Pcre) => {
                self.write(&format!(r"(?:\r\n|[{}])", classes::VERTICAL))
            }
            (Some('k'), _) if self.take("<") => {
                let name = self.until('>')?;
                let named = self.out.names.iter().position(|known| known.as_deref() == Some(name));
                self.reference(named.or(name.parse().ok()).unwrap_or(usize::MAX))?;
            }
            _ => {
                self.rest = start;
                // More digits than there are groups are a character's code.
                let number = self.number(10, 9).map(|number| number as usize);
                match number
                    .filter(|n| !start.starts_with('0') && *n < self.out.names.len().max(10))
                {
                    Some(number) => self.reference(number)?,
                    None => {
                        self.rest = start;
                        let item = self.escaped_item()?;
                        self.write_item(&item);
                    }
                }
            }
        }
        Ok(())
    }

    fn reference(&mut self, group: usize) -> Result<(), Error> {
        if self.flags.ignores_case {
            return Err(Error::Unsupported("a backreference with (?i)"));
        }
        self.highest_reference = self.highest_reference.max(group);
        self.write_backtracking(&format!(r"(?:\{group})"));
        Ok(())
    }

    fn write_item(&mut self, item: &Item) {
        match item {
            Item::Char(c) => self.write_char(*c),
            Item::Class(class) => self.write(class),
        }
    }

    fn escaped_item(&mut self) -> Result<Item, Error> {
        let start = self.rest;
        let c = self.next().ok_or_else(|| invalid("end pattern at escape"))?;
        let is_java = self.dialect == Dialect::Java;
        let code = match c {
            _ if let Some(members) = classes::escaped(c.to_ascii_lowercase(), self.dialect) => {
                return Ok(Item::Class(class(members, c.is_uppercase())));
            }
            'p' | 'P' => {
                let letter = self.rest.get(..1).unwrap_or_default();
                let name = if self.next() == Some('{') { self.until('}')? } else { letter };
                return Ok(Item::Class(class(&classes::property(name, self.dialect)?, c == 'P')));
            }
            'x' if self.take("{") => self.number(16, 8).filter(|_| self.take("}")),
            'x' => match self.number(16, 2) {
                Some(0x80..) if self.dialect == Dialect::Joni => {
                    return Err(Error::Unsupported("a byte beyond ASCII"));
                }
                code => code,
            },
            'u' => match self.number(16, 4) {
                Some(high @ 0xD800..0xDC00) if self.take(r"\u") => {
                    let low = self.number(16, 4).filter(|low| (0xDC00..0xE000).contains(low));
                    low.map(|low| 0x10000 + ((high - 0xD800) << 10) + low - 0xDC00)
                }
                code => code,
            },
            '0' if is_java => self.number(8, 3),
            '0'..='7' => {
                self.rest = start;
                self.number(8, 3)
            }
            'c' => self.next().map(|letter| u32::from(letter) & 0x1F),
            _ if let Some(at) = "abtnvfr".find(c) => Some(7 + at as u32),
            'e' => Some(0x1B),
            _ => Some(c.into()),
        };
        code.and_then(char::from_u32).map(Item::Char).ok_or_else(|| invalid("invalid code point"))
    }
}
