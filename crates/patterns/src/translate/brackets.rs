//! What stands between square brackets.

use super::{Item, Translator, class, invalid};
use crate::{Dialect, Error, classes};

impl Translator<'_> {
    pub(super) fn bracketed(&mut self) -> Result<(), Error> {
        if self.dialect == Dialect::Posix
            && let Some(edge) = ["[:<:]]", "[:>:]]"].iter().find(|edge| self.take(edge))
        {
            self.write(&format!(r"(?:\{})", &edge[2..3]));
            return Ok(());
        }
        let opening = if self.take("^") { "[^" } else { "[" };
        self.write(opening);
        let (mut is_first, mut latest) = (true, '\0');
        while std::mem::take(&mut is_first) || !self.take("]") {
            if let Some(class) = self.posix_class()? {
                self.write(&class);
                self.range_after_class(&mut latest)?;
            } else if self.dialect == Dialect::Posix
                && ["[.", "[="].iter().any(|it| self.starts_element(it))
            {
                return Err(Error::Unsupported("a collating element"));
            } else if self.dialect.nests_classes() && self.take("[") {
                self.deeper(Self::bracketed)?;
            } else if self.dialect.nests_classes() && self.take("&&") {
                self.write("&&");
            } else if self.dialect == Dialect::Java && self.take(r"\Q") {
                let quoted;
                (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                quoted.chars().for_each(|c| self.write_char(c));
            } else {
                self.range(&mut latest)?;
            }
        }
        self.write("]");
        Ok(())
    }

    /// Whether `[.x.]` or `[=x=]` comes next.
    fn starts_element(&self, opening: &str) -> bool {
        let inside = self.rest.strip_prefix(opening).and_then(|rest| rest.split_once(']'));
        inside.is_some_and(|(inside, _)| inside.len() > 1 && inside.ends_with(&opening[1..]))
    }

    fn posix_class(&mut self) -> Result<Option<String>, Error> {
        let Some(inside) = self.rest.strip_prefix("[:") else { return Ok(None) };
        let (name, after) = inside.split_at(inside.find([':', ']']).unwrap_or(0));
        let Some(after) = after.strip_prefix(":]") else { return Ok(None) };
        self.rest = after;
        let members = classes::posix(name.strip_prefix('^').unwrap_or(name), self.dialect);
        let members = members.ok_or_else(|| invalid("invalid POSIX bracket type"))?;
        Ok(Some(class(members, name.starts_with('^'))))
    }

    fn member(&mut self) -> Result<Item, Error> {
        match self.next() {
            Some('\\') => self.escaped_item(),
            Some(c) => Ok(Item::Char(c)),
            None => Err(invalid("premature end of char-class")),
        }
    }

    /// Passes over a hyphen that something follows which could end a range.
    fn take_hyphen(&mut self) -> bool {
        let ends = if self.dialect.nests_classes() { &["-]", "-[", "-&&"][..] } else { &["-]"] };
        !ends.iter().any(|end| self.rest.starts_with(end)) && self.take("-")
    }

    /// One member of a class, or a range of them. `latest` is the last character that was named.
    fn range(&mut self, latest: &mut char) -> Result<(), Error> {
        let first = self.member()?;
        self.write_item(&first);
        let Item::Char(first) = first else { return self.range_after_class(latest) };
        *latest = first;
        if self.take_hyphen() {
            self.range_end(latest)?;
            // Joni loses a hyphen that follows a range, as in `[0-9-_]`.
            if self.dialect == Dialect::Joni {
                self.take_hyphen();
            }
        }
        Ok(())
    }

    /// Where Java sees a hyphen in `[\w-.]`, Joni sees a range from the latest character or zero.
    fn range_after_class(&mut self, latest: &mut char) -> Result<(), Error> {
        if self.dialect == Dialect::Joni && self.take_hyphen() {
            self.write_char(*latest);
            self.range_end(latest)?;
        }
        Ok(())
    }

    fn range_end(&mut self, latest: &mut char) -> Result<(), Error> {
        *latest = match self.member()? {
            Item::Char(last) if *latest <= last => last,
            Item::Char(_) => return Err(invalid("empty range in char class")),
            Item::Class(_) => return Err(invalid("char-class value at end of range")),
        };
        self.write("-");
        self.write_char(*latest);
        Ok(())
    }
}
