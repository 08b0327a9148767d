//! Calls, their windows, and the functions that have a syntax of their own.

use sqlparser::ast::{
    CastKind, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, NullTreatment, Value, WindowFrame,
    WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};
use sqlparser::tokenizer::Span;

use super::expr::Level;
use super::operand::{cast, text};
use super::{Cursor, Token};
use crate::error::{Error, Result};
use crate::functions::redshift::takes_date_part;

/// The functions that need no brackets.
const BARE: &str = "SYSDATE|CURRENT_DATE|CURRENT_TIME|CURRENT_TIMESTAMP|LOCALTIME|LOCALTIMESTAMP|\
    CURRENT_USER|CURRENT_USER_ID|SESSION_USER|USER|CURRENT_SCHEMA|CURRENT_AWS_ACCOUNT|\
    CURRENT_NAMESPACE";

pub(super) fn arguments(values: Vec<Expr>) -> Vec<FunctionArg> {
    values.into_iter().map(|value| FunctionArg::Unnamed(FunctionArgExpr::Expr(value))).collect()
}

fn function(name: Vec<Ident>, args: FunctionArguments) -> Function {
    Function {
        name: name.into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }
}

fn list(args: Vec<FunctionArg>, is_distinct: bool) -> FunctionArguments {
    let duplicate_treatment = is_distinct.then_some(DuplicateTreatment::Distinct);
    FunctionArguments::List(FunctionArgumentList { duplicate_treatment, args, clauses: Vec::new() })
}

pub(super) fn call_of(name: &str, span: Span, args: Vec<Expr>) -> Expr {
    Expr::Function(function(vec![Ident::with_span(span, name)], list(arguments(args), false)))
}

impl Cursor<'_> {
    /// Reads from the opening bracket on.
    pub(super) fn call(&mut self, name: Vec<Ident>) -> Result<Expr> {
        self.expect("(")?;
        let is_distinct = !self.take("ALL") && self.take("DISTINCT");
        let is_dated =
            name.last().is_some_and(|it| takes_date_part(&it.value.to_ascii_lowercase()));
        let args = if !is_distinct && self.take("*") {
            vec![FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]
        } else if self.sees(")") {
            Vec::new()
        } else if is_dated && self.is_name_at(0) && self.sees_at(1, ",") {
            let part = self.label()?;
            self.at += 1;
            let rest = self.list(Self::expr)?;
            arguments([text(part.value, part.span)].into_iter().chain(rest).collect())
        } else {
            arguments(self.list(Self::expr)?)
        };
        let mut call = function(name, list(args, is_distinct));
        call.null_treatment = self.null_treatment();
        self.expect(")")?;
        call.null_treatment = call.null_treatment.or_else(|| self.null_treatment());
        if self.take("WITHIN GROUP") {
            self.expect("( ORDER BY")?;
            call.within_group = self.list(Self::sort_key)?;
            self.expect(")")?;
        }
        if self.sees("FILTER ( WHERE") {
            return Err(self.here(Error::unsupported("FILTER after an aggregate function")));
        }
        call.over = self.after("OVER", |cursor| cursor.in_brackets(Self::window))?;
        Ok(Expr::Function(call))
    }

    fn null_treatment(&mut self) -> Option<NullTreatment> {
        if self.take("IGNORE NULLS") {
            return Some(NullTreatment::IgnoreNulls);
        }
        self.take("RESPECT NULLS").then_some(NullTreatment::RespectNulls)
    }

    fn window(&mut self) -> Result<WindowType> {
        let partition_by = self.after("PARTITION BY", |c| c.list(Self::expr))?.unwrap_or_default();
        let order_by = self.after("ORDER BY", |c| c.list(Self::sort_key))?.unwrap_or_default();
        if self.sees("RANGE|GROUPS") {
            return Err(self.here(Error::unsupported("A window frame of RANGE or GROUPS")));
        }
        let window_frame = self.after("ROWS", |cursor| {
            let has_end = cursor.take("BETWEEN");
            let start_bound = cursor.frame_bound()?;
            let end_bound =
                has_end.then(|| cursor.expect("AND").and_then(|()| cursor.frame_bound()));
            let end_bound = end_bound.transpose()?;
            Ok(WindowFrame { units: WindowFrameUnits::Rows, start_bound, end_bound })
        })?;
        let spec = WindowSpec { window_name: None, partition_by, order_by, window_frame };
        Ok(WindowType::WindowSpec(spec))
    }

    fn frame_bound(&mut self) -> Result<WindowFrameBound> {
        if self.take("CURRENT ROW") {
            return Ok(WindowFrameBound::CurrentRow);
        }
        let offset = match self.peek() {
            _ if self.take("UNBOUNDED") => None,
            Some((Token::Number | Token::Parameter, _)) => Some(Box::new(self.postfixed()?)),
            _ => return Err(self.unexpected()),
        };
        Ok(match self.one_of(&[("PRECEDING", true), ("FOLLOWING", false)])? {
            true => WindowFrameBound::Preceding(offset),
            false => WindowFrameBound::Following(offset),
        })
    }

    /// A call that starts at the next word, if that has a syntax of its own.
    pub(super) fn special_call(&mut self) -> Result<Option<Expr>> {
        type Rule<'a> = fn(&mut Cursor<'a>, Span) -> Result<Expr>;
        let span = self.span();
        if self.sees("APPROXIMATE COUNT|PERCENTILE_DISC (") {
            self.at += 1;
            let name = Ident::with_span(span, format!("approximate {}", self.word()?));
            return self.call(vec![name]).map(Some);
        } else if self.sees(BARE) {
            let name = vec![self.label()?];
            return match self.sees("(") {
                true => self.call(name).map(Some),
                false => Ok(Some(Expr::Function(function(name, FunctionArguments::None)))),
            };
        } else if !self.sees_at(1, "(") {
            return Ok(None);
        }
        let (start, word) = (self.at, self.word()?);
        let rule: Rule<'_> = match word.as_str() {
            "exists" => {
                let subquery = self.subquery()?.ok_or_else(|| self.unexpected())?;
                return Ok(Some(Expr::Exists { subquery, negated: false }));
            }
            "array" if let Some(query) = self.subquery()? => {
                let name = vec![Ident::with_span(span, word)];
                let call = function(name, FunctionArguments::Subquery(query));
                return Ok(Some(Expr::Function(call)));
            }
            "cast" => |cursor, _| cursor.cast(CastKind::Cast),
            "try_cast" => |cursor, _| cursor.cast(CastKind::TryCast),
            "convert" => Self::convert,
            "row" => |cursor, _| cursor.list(Self::expr).map(Expr::Tuple),
            "extract" => Self::extract,
            "position" => Self::position,
            "substring" => Self::substring,
            "overlay" => return Err(Error::unsupported("The function OVERLAY").at(span.start)),
            "object_transform" => Self::object_transform,
            "trim" => Self::trim,
            _ => {
                self.at = start;
                return Ok(None);
            }
        };
        self.in_brackets(|cursor| rule(cursor, span)).map(Some)
    }

    fn cast(&mut self, kind: CastKind) -> Result<Expr> {
        let value = self.expr()?;
        self.expect("AS")?;
        Ok(cast(kind, value, self.data_type()?))
    }

    fn convert(&mut self, _: Span) -> Result<Expr> {
        let data_type = self.data_type()?;
        self.expect(",")?;
        Ok(cast(CastKind::Cast, self.expr()?, data_type))
    }

    fn extract(&mut self, span: Span) -> Result<Expr> {
        let part = if self.is_at(0, Token::String) { self.string()? } else { self.word()? };
        self.expect("FROM")?;
        Ok(call_of("extract", span, vec![text(part, span), self.expr()?]))
    }

    fn position(&mut self, span: Span) -> Result<Expr> {
        let sought = self.above(Level::In)?;
        self.expect("IN")?;
        Ok(call_of("position", span, vec![self.expr()?, sought]))
    }

    fn substring(&mut self, span: Span) -> Result<Expr> {
        let mut args = self.list(Self::expr)?;
        if args.len() == 1 {
            let early_length = self.after("FOR", Self::expr)?;
            let start = self.after("FROM", Self::expr)?;
            let first = || Expr::value(Value::Number("1".into(), false));
            args.extend(start.or_else(|| early_length.is_some().then(first)));
            args.extend(match early_length {
                None => self.after("FOR", Self::expr)?,
                given => given,
            });
        }
        Ok(call_of("substring", span, args))
    }

    /// Its arguments are the input, the number of paths to keep, those, and the pairs to set.
    fn object_transform(&mut self, span: Span) -> Result<Expr> {
        let input = self.expr()?;
        let kept = self.after("KEEP", |cursor| cursor.list(Self::expr))?.unwrap_or_default();
        let set = self.after("SET", |cursor| cursor.list(Self::expr))?.unwrap_or_default();
        let count = Expr::value(Value::Number(kept.len().to_string(), false));
        Ok(call_of(
            "object_transform",
            span,
            [input, count].into_iter().chain(kept).chain(set).collect(),
        ))
    }

    fn trim(&mut self, span: Span) -> Result<Expr> {
        let sides = [("LEADING", "ltrim"), ("TRAILING", "rtrim"), ("BOTH", "btrim")];
        let name = self.one_of(&sides).unwrap_or("btrim");
        self.take("FROM");
        let mut args = self.list(Self::expr)?;
        if args.len() == 1 && self.take("FROM") {
            args.insert(0, self.expr()?);
        }
        Ok(call_of(name, span, args))
    }
}
