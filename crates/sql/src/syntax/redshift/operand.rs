//! Operands: literals, names, brackets, CASE and casts, with what may follow them.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    AccessExpr, Array, CaseWhen, CastKind, DataType, Expr, Subscript, TypedString, Value,
};
use sqlparser::tokenizer::{self, Span, TokenWithSpan};

use super::call::call_of;
use super::cursor::{too_complex, written_type};
use super::{Cursor, Token};
use crate::error::{Error, Result};

/// Each takes some hundreds of bytes in the tree. The rows of an INSERT do not count.
const OPERANDS_MAX: usize = 1_000_000;

/// The types whose names can go on after their first word.
const LONG_TYPES: &str = "TIMESTAMP|TIME|DOUBLE|CHARACTER|CHAR|VARCHAR|NUMERIC|DECIMAL|pg_catalog";

pub(super) fn cast(kind: CastKind, value: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind, expr: Box::new(value), data_type, array: false, format: None }
}

/// Carries a place into the nodes that have one only in a token.
pub(super) fn placed(span: Span) -> AttachedToken {
    AttachedToken(TokenWithSpan::new(tokenizer::Token::EOF, span))
}

pub(super) fn text(value: impl Into<String>, span: Span) -> Expr {
    Expr::Value(Value::SingleQuotedString(value.into()).with_span(span))
}

impl Cursor<'_> {
    pub(super) fn postfixed(&mut self) -> Result<Expr> {
        self.grammar.operands += 1;
        if self.grammar.operands > OPERANDS_MAX {
            return Err(too_complex(format!("it has more than {OPERANDS_MAX} operands")));
        }
        let operand = self.operand()?;
        let mut value = self.navigated(operand)?;
        loop {
            let span = self.span();
            value = if self.take("::") {
                cast(CastKind::DoubleColon, value, self.data_type()?)
            } else if self.take("COLLATE") {
                self.take("pg_catalog .");
                let name = if self.is_at(0, Token::String) { self.string()? } else { self.word()? };
                call_of("collate", span, vec![value, text(name, span)])
            } else if matches!(value, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                && self.take("( + )")
            {
                Expr::OuterJoin(Box::new(value))
            } else {
                return Ok(value);
            };
            self.raise()?;
        }
    }

    /// `root` with the attributes and subscripts that follow it.
    pub(super) fn navigated(&mut self, root: Expr) -> Result<Expr> {
        let mut access_chain = Vec::new();
        loop {
            if self.take("[") {
                let index = self.expr()?;
                if self.sees(":") {
                    return Err(self.here(Error::unsupported("A slice of an array")));
                }
                self.expect("]")?;
                access_chain.push(AccessExpr::Subscript(Subscript::Index { index }));
            } else if !self.sees(". *") && self.take(".") {
                access_chain.push(AccessExpr::Dot(Expr::Identifier(self.unfolded()?)));
            } else if access_chain.is_empty() {
                return Ok(root);
            } else {
                return Ok(Expr::CompoundFieldAccess { root: Box::new(root), access_chain });
            }
            self.raise()?;
        }
    }

    fn operand(&mut self) -> Result<Expr> {
        let span = self.span();
        let value = match self.peek() {
            Some((Token::Number, _)) => Value::Number(self.number()?, false),
            Some((Token::String, _)) => Value::SingleQuotedString(self.string()?),
            Some((Token::Parameter, spelling)) => match self.parameter() {
                Some(number) => Value::Placeholder(number.to_string()),
                None => {
                    let cause = format!("there is no parameter {spelling}");
                    return Err(self.here(Error::state("42P02", cause)));
                }
            },
            Some((Token::Mark, "(")) => return self.bracketed_operand(),
            Some((Token::QuotedName, _)) => return self.named(),
            Some((Token::Word, _)) if self.take("NULL") => Value::Null,
            Some((Token::Word, _)) if self.take("TRUE") => Value::Boolean(true),
            Some((Token::Word, _)) if self.take("FALSE") => Value::Boolean(false),
            Some((Token::Word, _)) => return self.worded(),
            _ => return Err(self.unexpected()),
        };
        Ok(Expr::Value(value.with_span(span)))
    }

    fn bracketed_operand(&mut self) -> Result<Expr> {
        if let Some(query) = self.subquery()? {
            return Ok(Expr::Subquery(query));
        }
        Ok(match <[_; 1]>::try_from(self.bracketed(Self::expr)?) {
            Ok([inner]) => Expr::Nested(Box::new(inner)),
            Err(fields) => Expr::Tuple(fields),
        })
    }

    fn worded(&mut self) -> Result<Expr> {
        if self.sees("CASE") {
            return self.case();
        } else if let Some(literal) = self.typed_literal()? {
            return Ok(literal);
        } else if self.take("ARRAY [") {
            let elem = if self.sees("]") { Vec::new() } else { self.list(Self::expr)? };
            return self.expect("]").map(|()| Expr::Array(Array { elem, named: true }));
        }
        match self.special_call()? {
            Some(call) => Ok(call),
            None => self.named(),
        }
    }

    /// A column, or a call by a name of one part or more.
    fn named(&mut self) -> Result<Expr> {
        let is_call = self.sees("LEFT|RIGHT|ISNULL|COLLATE (");
        let mut path = vec![if is_call { self.label()? } else { self.ident()? }];
        while !self.sees(". *") && self.take(".") {
            path.push(self.unfolded()?);
            self.raise()?;
        }
        if self.sees("(") && !self.sees("( + )") {
            return self.call(path);
        }
        Ok(match <[_; 1]>::try_from(path) {
            Ok([name]) => Expr::Identifier(name),
            Err(path) => Expr::CompoundIdentifier(path),
        })
    }

    /// Such as `DATE '2024-03-09'` or `INTERVAL '1-2' YEAR TO MONTH`.
    fn typed_literal(&mut self) -> Result<Option<Expr>> {
        let (start, span) = (self.at, self.span());
        if !self.is_at(1, Token::String) && !self.sees(LONG_TYPES) {
            return Ok(None);
        }
        let (Ok(mut name), true) = (self.type_text(), self.is_at(0, Token::String)) else {
            self.at = start;
            return Ok(None);
        };
        let value = Value::SingleQuotedString(self.string()?).with_span(span);
        if name == "interval" {
            self.interval_fields(&mut name)?;
        }
        let data_type = written_type(name, span);
        Ok(Some(Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false })))
    }

    fn case(&mut self) -> Result<Expr> {
        let case_token = placed(self.span());
        self.at += 1;
        let operand = if self.sees("WHEN") { None } else { Some(Box::new(self.expr()?)) };
        let mut conditions = Vec::new();
        while conditions.is_empty() || self.sees("WHEN") {
            self.expect("WHEN")?;
            let condition = self.expr()?;
            self.expect("THEN")?;
            conditions.push(CaseWhen { condition, result: self.expr()? });
        }
        let else_result = self.after("ELSE", Self::expr)?.map(Box::new);
        self.expect("END")?;
        let end_token = AttachedToken::empty();
        Ok(Expr::Case { case_token, end_token, operand, conditions, else_result })
    }
}
