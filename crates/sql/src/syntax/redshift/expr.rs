//! Operators, with PostgreSQL 8's precedence.
//!
//! It differs from today's: `<=`, `>=` and `<>` bind as `||` does, and IS binds more tightly than
//! either. So `a || b IS NULL` tests `b` alone.

use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

use super::call::call_of;
use super::lexer::is_operator_part;
use super::{Cursor, Token};
use crate::error::{Error, Result};
use crate::syntax::balanced;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Any,
    Or,
    And,
    Not,
    Equals,
    Less,
    Like,
    Between,
    In,
    /// Every operator that has no level of its own.
    Other,
    Is,
    Sum,
    Absolute,
    Product,
    Power,
    Zone,
    Sign,
}

fn level_of(operator: &str) -> Level {
    match operator {
        "=" => Level::Equals,
        "<" | ">" => Level::Less,
        "+" | "-" => Level::Sum,
        "*" | "/" | "%" => Level::Product,
        "^" => Level::Power,
        _ => Level::Other,
    }
}

fn binary_operator(spelling: &str) -> BinaryOperator {
    match spelling {
        "=" => BinaryOperator::Eq,
        "<>" | "!=" => BinaryOperator::NotEq,
        "<" => BinaryOperator::Lt,
        "<=" => BinaryOperator::LtEq,
        ">" => BinaryOperator::Gt,
        ">=" => BinaryOperator::GtEq,
        other => BinaryOperator::Custom(other.to_owned()),
    }
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

impl<'a> Cursor<'a> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.above(Level::Any)
    }

    /// An expression whose operators all bind more tightly than `floor`.
    pub(super) fn above(&mut self, floor: Level) -> Result<Expr> {
        self.operators(floor, true)
    }

    /// Without `takes_words`, it ends before any operator that is spelled as a word.
    pub(super) fn operators(&mut self, floor: Level, takes_words: bool) -> Result<Expr> {
        self.nested(|cursor| {
            let mut left = cursor.prefixed(takes_words)?;
            while (takes_words || cursor.is_at(0, Token::Mark))
                && let Some(level) = cursor.next_level().filter(|level| *level > floor)
            {
                left = cursor.infix(left, level, takes_words)?;
                cursor.raise()?;
            }
            Ok(left)
        })
    }

    fn next_level(&self) -> Option<Level> {
        const WORDS: [(&str, Level); 10] = [
            ("AND", Level::And),
            ("OR", Level::Or),
            ("IS|ISNULL|NOTNULL", Level::Is),
            ("IN", Level::In),
            ("NOT IN", Level::In),
            ("BETWEEN|OVERLAPS", Level::Between),
            ("LIKE|ILIKE|SIMILAR", Level::Like),
            ("NOT LIKE|ILIKE|SIMILAR|BETWEEN", Level::Like),
            ("AT TIME ZONE", Level::Zone),
            ("OPERATOR (", Level::Other),
        ];
        match self.peek()? {
            (Token::Mark, mark) if mark.bytes().all(is_operator_part) => Some(level_of(mark)),
            (Token::Word, _) => WORDS.iter().find(|(words, _)| self.sees(words)).map(|it| it.1),
            _ => None,
        }
    }

    fn prefixed(&mut self, takes_words: bool) -> Result<Expr> {
        let (op, level) = match self.peek() {
            Some((Token::Mark, "-")) => (UnaryOperator::Minus, Level::Sign),
            Some((Token::Mark, "+")) => (UnaryOperator::Plus, Level::Sign),
            Some((Token::Mark, "~")) => (UnaryOperator::BitwiseNot, Level::Other),
            Some((Token::Mark, "@")) => (UnaryOperator::PGAbs, Level::Absolute),
            Some((Token::Mark, "|/")) => (UnaryOperator::PGSquareRoot, Level::Power),
            Some((Token::Mark, "||/")) => (UnaryOperator::PGCubeRoot, Level::Power),
            _ if self.sees("NOT") => (UnaryOperator::Not, Level::Not),
            _ if self.sees_prior() => {
                self.at += 1;
                return Ok(Expr::Prior(Box::new(self.above(Level::Sign)?)));
            }
            _ => return self.postfixed(),
        };
        self.at += 1;
        Ok(Expr::UnaryOp { op, expr: Box::new(self.operators(level, takes_words)?) })
    }

    /// PRIOR is not reserved, so it is an operator only in a text that has CONNECT BY.
    fn sees_prior(&mut self) -> bool {
        if !self.sees("PRIOR") || !(self.is_name_at(1) || self.sees_at(1, "(")) {
            return false;
        }
        let known = self.grammar.is_hierarchical.unwrap_or_else(|| self.has("CONNECT BY"));
        *self.grammar.is_hierarchical.insert(known)
    }

    fn infix(&mut self, left: Expr, level: Level, takes_words: bool) -> Result<Expr> {
        match level {
            Level::And => return self.chain(left, "AND", BinaryOperator::And, level),
            Level::Or => return self.chain(left, "OR", BinaryOperator::Or, level),
            Level::Is => return self.test(Box::new(left)),
            Level::In | Level::Between | Level::Like => return self.predicate(left),
            Level::Zone => {
                let span = self.span();
                self.expect("AT TIME ZONE")?;
                return Ok(call_of("timezone", span, vec![self.above(level)?, left]));
            }
            _ => {}
        }
        let is_spelled_out = self.take("OPERATOR (");
        if is_spelled_out {
            self.take("pg_catalog .");
        }
        let op =
            self.next("", |token, mark| (*token == Token::Mark).then(|| binary_operator(mark)))?;
        if is_spelled_out {
            self.expect(")")?;
        }
        if self.sees("ANY|SOME|ALL (") {
            return self.quantified(Box::new(left), op);
        }
        // `a = b = c` is `a = (b = c)`.
        let floor = if level == Level::Equals { Level::Not } else { level };
        Ok(binary(left, op, self.operators(floor, takes_words)?))
    }

    /// The rest of `first AND b AND c ...`, as a tree of logarithmic height.
    fn chain(&mut self, first: Expr, word: &str, op: BinaryOperator, level: Level) -> Result<Expr> {
        let mut operands = vec![first];
        while self.take(word) {
            operands.push(self.above(level)?);
        }
        (0..operands.len().ilog2()).try_for_each(|_| self.raise())?;
        balanced(operands, |a, b| binary(a, op.clone(), b)).ok_or_else(|| self.unexpected())
    }

    fn quantified(&mut self, left: Box<Expr>, compare_op: BinaryOperator) -> Result<Expr> {
        let is_all = self.sees("ALL");
        self.at += 1;
        let right = Box::new(match self.subquery()? {
            Some(query) => Expr::Subquery(query),
            None => self.in_brackets(Self::expr)?,
        });
        Ok(match is_all {
            true => Expr::AllOp { left, compare_op, right },
            false => Expr::AnyOp { left, compare_op, right, is_some: false },
        })
    }

    fn test(&mut self, value: Box<Expr>) -> Result<Expr> {
        type Test = fn(Box<Expr>) -> Expr;
        if self.take("IS DISTINCT FROM") {
            return Ok(Expr::IsDistinctFrom(value, Box::new(self.above(Level::Is)?)));
        } else if self.take("IS NOT DISTINCT FROM") {
            return Ok(Expr::IsNotDistinctFrom(value, Box::new(self.above(Level::Is)?)));
        }
        let tests: &[(&str, Test)] = match self.take("IS") {
            false => &[("ISNULL", Expr::IsNull), ("NOTNULL", Expr::IsNotNull)],
            true => &[
                ("NULL", Expr::IsNull),
                ("NOT NULL", Expr::IsNotNull),
                ("TRUE", Expr::IsTrue),
                ("NOT TRUE", Expr::IsNotTrue),
                ("FALSE", Expr::IsFalse),
                ("NOT FALSE", Expr::IsNotFalse),
                ("UNKNOWN", Expr::IsUnknown),
                ("NOT UNKNOWN", Expr::IsNotUnknown),
            ],
        };
        Ok(self.one_of(tests)?(value))
    }

    fn predicate(&mut self, left: Expr) -> Result<Expr> {
        if self.sees("OVERLAPS") {
            return self.overlaps(left);
        }
        let (expr, negated) = (Box::new(left), self.take("NOT"));
        if self.take("IN") {
            return Ok(match self.subquery()? {
                Some(subquery) => Expr::InSubquery { expr, subquery, negated },
                None => Expr::InList { expr, list: self.bracketed(Self::expr)?, negated },
            });
        } else if self.take("BETWEEN") {
            let low = Box::new(self.above(Level::In)?);
            self.expect("AND")?;
            return Ok(Expr::Between {
                expr,
                negated,
                low,
                high: Box::new(self.above(Level::In)?),
            });
        }
        let (is_like, is_similar) = (self.sees("LIKE"), self.sees("SIMILAR"));
        self.expect(if is_similar { "SIMILAR TO" } else { "LIKE|ILIKE" })?;
        if self.sees("ANY|SOME|ALL (") {
            return Err(self.here(Error::unsupported("A pattern match with ANY or ALL")));
        }
        let pattern = Box::new(self.above(Level::Like)?);
        let escape_char = self.after("ESCAPE", |cursor| {
            let span = cursor.span();
            let escape = Value::SingleQuotedString(cursor.string()?).with_span(span);
            cursor.after("::", Self::type_text)?;
            Ok(escape)
        })?;
        Ok(match (is_like, is_similar) {
            (true, _) => Expr::Like { negated, any: false, expr, pattern, escape_char },
            (_, true) => Expr::SimilarTo { negated, expr, pattern, escape_char },
            _ => Expr::ILike { negated, any: false, expr, pattern, escape_char },
        })
    }

    fn overlaps(&mut self, left: Expr) -> Result<Expr> {
        let (span, mistake) = (self.span(), self.unexpected());
        self.at += 1;
        match (left, self.bracketed(Self::expr)?) {
            (Expr::Tuple(mut ends), other) if ends.len() == 2 && other.len() == 2 => {
                ends.extend(other);
                Ok(call_of("overlaps", span, ends))
            }
            _ => Err(mistake),
        }
    }

    pub(super) fn in_brackets<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expect("(")?;
        let inner = read(self)?;
        self.expect(")").map(|()| inner)
    }
}
