//! Queries: WITH, set operations, the clauses of SELECT, ORDER BY and LIMIT.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    ConnectByKind, Cte, Distinct, ExcludeSelectItem, Expr, GroupByExpr, Ident, LimitClause,
    ObjectName, Offset, OffsetRows, OrderBy, OrderByExpr, OrderByKind, OrderByOptions, Query,
    Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetOperator,
    SetQuantifier, Value, WildcardAdditionalOptions, With,
};

use super::cursor::NESTING_MAX;
use super::operand::placed;
use super::{Cursor, Token};
use crate::error::{Error, Result};
use crate::syntax::balanced;

const COLUMNS_MAX: usize = 1664;
const GROUPING_SETS_MAX: usize = 64;

/// The INTO of a statement's first SELECT.
#[derive(Default)]
pub(super) enum IntoClause {
    #[default]
    Refused,
    Allowed,
    /// Whether the table is temporary, and the names.
    Found(bool, Vec<Vec<String>>),
}

/// An operand of a set operation, and its TOP.
type Term = (Box<SetExpr>, Option<Expr>);

fn query_of(body: Box<SetExpr>, limit: Option<Expr>, offset: Option<Expr>) -> Box<Query> {
    let offset = offset.map(|value| Offset { value, rows: OffsetRows::None });
    let is_limited = limit.is_some() || offset.is_some();
    Box::new(Query {
        with: None,
        body,
        order_by: None,
        limit_clause: is_limited.then(|| LimitClause::LimitOffset {
            limit,
            offset,
            limit_by: Vec::new(),
        }),
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    })
}

fn with_top((body, top): Term) -> Box<SetExpr> {
    if top.is_some() { Box::new(SetExpr::Query(query_of(body, top, None))) } else { body }
}

impl Cursor<'_> {
    /// A query in brackets, if that is what comes next.
    pub(super) fn subquery(&mut self) -> Result<Option<Box<Query>>> {
        if self.sees("( WITH RECURSIVE") && self.is_name_at(3) {
            return Err(
                self.here(Error::state("0A000", "Recursive CTE in subquery are not supported."))
            );
        }
        self.sees_subquery().then(|| self.in_brackets(Self::inner_query)).transpose()
    }

    /// `((SELECT 1) + 2)` and `((SELECT 1) UNION SELECT 2)` differ only after the inner brackets.
    pub(super) fn sees_subquery(&self) -> bool {
        let opened = (0..NESTING_MAX).take_while(|ahead| self.sees_at(*ahead, "(")).count();
        if opened == 0 || !self.sees_at(opened, "SELECT|WITH") {
            return false;
        }
        let (mut depth, mut unsettled, mut ahead) = (opened, opened, opened);
        while unsettled > 1 {
            match self.peek_at(ahead) {
                Some((Token::Mark, "(")) => depth += 1,
                Some((Token::Mark, ")")) => depth -= 1,
                Some(_) => {}
                None => break,
            }
            ahead += 1;
            if depth < unsettled {
                if !self.sees_at(ahead, ")|UNION|INTERSECT|EXCEPT|MINUS|ORDER|LIMIT|OFFSET") {
                    return false;
                }
                unsettled = depth;
            }
        }
        true
    }

    /// A query that may have no INTO.
    pub(super) fn inner_query(&mut self) -> Result<Box<Query>> {
        let outer = std::mem::take(&mut self.grammar.into);
        let query = self.nested(|cursor| {
            let with = cursor.with()?;
            cursor.query_after(with)
        });
        self.grammar.into = outer;
        query
    }

    pub(super) fn with(&mut self) -> Result<Option<With>> {
        self.after("WITH", |cursor| {
            let recursive = cursor.is_name_at(1) && cursor.take("RECURSIVE");
            let cte_tables = cursor.list(|cursor| {
                let name = cursor.ident()?;
                let alias = cursor.alias_named(name)?;
                cursor.expect("AS")?;
                let query = cursor.in_brackets(Self::inner_query)?;
                let closing_paren_token = AttachedToken::empty();
                Ok(Cte { alias, query, from: None, materialized: None, closing_paren_token })
            })?;
            Ok(With { with_token: AttachedToken::empty(), recursive, cte_tables })
        })
    }

    pub(super) fn query_after(&mut self, with: Option<With>) -> Result<Box<Query>> {
        let (body, top) = self.unions()?;
        let keys = self.after("ORDER BY", |cursor| {
            cursor.list(|cursor| {
                let key = cursor.sort_key()?;
                refuse_constant(&key.expr, "ORDER BY").map(|()| key)
            })
        })?;
        let early_offset = self.after("OFFSET", Self::expr)?;
        if top.is_some() && self.sees("LIMIT") {
            let cause = "TOP and LIMIT cannot be used in the same query";
            return Err(self.here(Error::state("42601", cause)));
        }
        let limit =
            if self.take("LIMIT ALL|NULL") { None } else { self.after("LIMIT", Self::expr)? };
        let offset = match early_offset {
            None => self.after("OFFSET", Self::expr)?,
            given => given,
        };
        self.refuse("SELECT", &["FOR UPDATE", "FOR SHARE", "FETCH FIRST", "FETCH NEXT"])?;
        let mut query = query_of(body, limit.or(top), offset);
        query.with = with;
        query.order_by =
            keys.map(|keys| OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None });
        Ok(query)
    }

    pub(super) fn sort_key(&mut self) -> Result<OrderByExpr> {
        let expr = self.expr()?;
        let asc = self.one_of(&[("ASC", true), ("DESC", false)]).ok();
        let nulls_first = self.after("NULLS", |c| c.one_of(&[("FIRST", true), ("LAST", false)]))?;
        Ok(OrderByExpr { expr, options: OrderByOptions { asc, nulls_first }, with_fill: None })
    }

    fn set_operator(&mut self, words: &str) -> Result<Option<(SetOperator, SetQuantifier)>> {
        if !self.sees(words) {
            return Ok(None);
        }
        let (place, word) = (self.place(), self.word()?);
        let op = match word.as_str() {
            "union" => SetOperator::Union,
            "intersect" => SetOperator::Intersect,
            _ => SetOperator::Except,
        };
        let keeps_all = !self.take("DISTINCT") && self.take("ALL");
        if keeps_all && op != SetOperator::Union {
            return Err(Error::unsupported(format!("{} ALL", word.to_uppercase())).at(place));
        }
        Ok(Some((op, if keeps_all { SetQuantifier::All } else { SetQuantifier::None })))
    }

    fn unions(&mut self) -> Result<Term> {
        self.set_operations("UNION|EXCEPT|MINUS", |c| c.set_operations("INTERSECT", Self::term))
    }

    /// A run of one kind of UNION becomes a tree of logarithmic height.
    fn set_operations(&mut self, words: &str, term: fn(&mut Self) -> Result<Term>) -> Result<Term> {
        let first = term(self)?;
        let Some(mut kind) = self.set_operator(words)? else { return Ok(first) };
        let mut run = vec![with_top(first)];
        loop {
            run.push(with_top(term(self)?));
            let next = self.set_operator(words)?;
            if next == Some(kind) && kind.0 == SetOperator::Union {
                continue;
            }
            self.raise()?;
            let (op, set_quantifier) = kind;
            let join =
                |left, right| Box::new(SetExpr::SetOperation { left, op, set_quantifier, right });
            let joined = balanced(run, join).ok_or_else(|| self.unexpected())?;
            match next {
                Some(next) => (kind, run) = (next, vec![joined]),
                None => return Ok((joined, None)),
            }
        }
    }

    fn term(&mut self) -> Result<Term> {
        if self.sees("(") {
            return Ok((Box::new(SetExpr::Query(self.in_brackets(Self::inner_query)?)), None));
        }
        let select_token = placed(self.span());
        self.expect("SELECT")?;
        self.select_into()?;
        let mut top = self.top()?;
        self.refuse("SELECT", &["DISTINCT ON"])?;
        let distinct = (!self.take("ALL") && self.take("DISTINCT")).then_some(Distinct::Distinct);
        if top.is_none() {
            top = self.top()?;
        }
        let projection = self.list(Self::select_item)?;
        if projection.len() > COLUMNS_MAX {
            let cause = format!("target lists can have at most {COLUMNS_MAX} entries");
            return Err(Error::state("54011", cause));
        }
        let exclude = self.after("EXCLUDE", |cursor| {
            let name = |cursor: &mut Self| cursor.dotted().map(ObjectName::from);
            if cursor.sees("(") { cursor.bracketed(name) } else { cursor.list(name) }
        })?;
        self.select_into()?;
        let select = Select {
            select_token,
            distinct,
            projection,
            exclude: exclude.map(ExcludeSelectItem::Multiple),
            from: self.after("FROM", Self::tables)?.unwrap_or_default(),
            selection: self.after("WHERE", Self::expr)?,
            connect_by: self.hierarchy()?,
            group_by: self.group_by()?,
            having: self.after("HAVING", Self::expr)?,
            qualify: self.after("QUALIFY", Self::expr)?,
            optimizer_hints: Vec::new(),
            select_modifiers: None,
            top: None,
            top_before_distinct: false,
            into: None,
            lateral_views: Vec::new(),
            prewhere: None,
            cluster_by: Vec::new(),
            distribute_by: Vec::new(),
            sort_by: Vec::new(),
            named_window: Vec::new(),
            window_before_qualify: false,
            value_table_mode: None,
            flavor: SelectFlavor::Standard,
        };
        self.refuse("SELECT", &["WINDOW"])?;
        Ok((Box::new(SetExpr::Select(Box::new(select))), top))
    }

    fn top(&mut self) -> Result<Option<Expr>> {
        self.after("TOP", |cursor| {
            let span = cursor.span();
            Ok(Expr::Value(
                Value::Number(cursor.integer::<u64>()?.to_string(), false).with_span(span),
            ))
        })
    }

    /// Notes an INTO, if one comes next.
    pub(super) fn select_into(&mut self) -> Result<()> {
        if !self.sees("INTO") {
            return Ok(());
        } else if !matches!(self.grammar.into, IntoClause::Allowed) {
            return Err(self.here(Error::state("42601", "SELECT ... INTO is not allowed here")));
        }
        self.at += 1;
        let is_temporary = (self.is_name_at(1) || self.sees_at(1, "TABLE|TEMP|TEMPORARY"))
            && (self.take("TEMP|TEMPORARY") || self.take("LOCAL TEMP|TEMPORARY"));
        self.take("TABLE");
        self.grammar.into = IntoClause::Found(is_temporary, self.list(Self::qualified_name)?);
        Ok(())
    }

    fn select_item(&mut self) -> Result<SelectItem> {
        if self.take("*") {
            return Ok(SelectItem::Wildcard(WildcardAdditionalOptions::default()));
        }
        let expr = self.expr()?;
        if self.take(". *") {
            let kind = match expr {
                Expr::Identifier(name) => {
                    SelectItemQualifiedWildcardKind::ObjectName(vec![name].into())
                }
                Expr::CompoundIdentifier(path) => {
                    SelectItemQualifiedWildcardKind::ObjectName(path.into())
                }
                row => SelectItemQualifiedWildcardKind::Expr(row),
            };
            return Ok(SelectItem::QualifiedWildcard(kind, WildcardAdditionalOptions::default()));
        }
        Ok(match self.item_alias()? {
            Some(alias) => SelectItem::ExprWithAlias { expr, alias },
            None => SelectItem::UnnamedExpr(expr),
        })
    }

    pub(super) fn item_alias(&mut self) -> Result<Option<Ident>> {
        let is_excluding = self.sees("EXCLUDE") && (self.is_name_at(1) || self.sees_at(1, "("));
        let is_there = self.take("AS") || (self.sees_bare_alias() && !is_excluding);
        is_there.then(|| self.label()).transpose()
    }

    /// Whether the next word is a name, and starts no clause. LOOP ends a query in a procedure.
    pub(super) fn sees_bare_alias(&self) -> bool {
        let clauses = ["START WITH", "CONNECT BY", "FETCH FIRST|NEXT", "LOOP"];
        self.is_name_at(0) && !clauses.iter().any(|clause| self.sees(clause))
    }

    fn hierarchy(&mut self) -> Result<Vec<ConnectByKind>> {
        let mut start = self.after("START WITH", Self::expr)?;
        if start.is_none() && !self.sees("CONNECT BY") {
            return Ok(Vec::new());
        }
        let connect_token = placed(self.span());
        self.expect("CONNECT BY")?;
        self.refuse("CONNECT BY", &["NOCYCLE"])?;
        let relationships = vec![self.expr()?];
        if start.is_none() {
            start = self.after("START WITH", Self::expr)?;
        }
        let start = start.map(|condition| ConnectByKind::StartWith {
            start_token: AttachedToken::empty(),
            condition: Box::new(condition),
        });
        let connect = ConnectByKind::ConnectBy { connect_token, nocycle: false, relationships };
        Ok([connect].into_iter().chain(start).collect())
    }

    fn group_by(&mut self) -> Result<GroupByExpr> {
        if self.take("GROUP BY ALL") {
            return Ok(GroupByExpr::All(Vec::new()));
        }
        let mut count = 1_usize;
        let elements = self.after("GROUP BY", |cursor| {
            cursor.list(|cursor| {
                if !cursor.sees_grouping() {
                    let key = cursor.expr()?;
                    return refuse_constant(&key, "GROUP BY").map(|()| key);
                }
                let sets = cursor.grouping_sets()?;
                count = checked_set_count(count * sets.len())?;
                Ok(Expr::GroupingSets(sets))
            })
        })?;
        Ok(GroupByExpr::Expressions(elements.unwrap_or_default(), Vec::new()))
    }

    fn sees_grouping(&self) -> bool {
        self.sees("ROLLUP|CUBE (") || self.sees("GROUPING SETS") || self.sees("( )")
    }

    /// The sets that one element stands for. They may nest, which sqlparser's tree cannot say.
    fn grouping_sets(&mut self) -> Result<Vec<Vec<Expr>>> {
        self.nested(|cursor| {
            let sets = if cursor.take("GROUPING SETS") {
                cursor.bracketed(Self::grouping_sets)?.into_iter().flatten().collect()
            } else if cursor.sees("ROLLUP|CUBE (") {
                let is_cube = cursor.word()? == "cube";
                let parts = cursor.bracketed(Self::grouping_set)?;
                checked_set_count(if is_cube {
                    1 << parts.len().min(30)
                } else {
                    parts.len() + 1
                })?;
                let chosen = |mask: u128| {
                    let parts = parts.iter().enumerate().filter(|(at, _)| mask >> at & 1 == 1);
                    parts.flat_map(|(_, part)| part.clone()).collect()
                };
                match is_cube {
                    true => (0..1 << parts.len()).rev().map(chosen).collect(),
                    false => (0..=parts.len()).rev().map(|n| chosen((1 << n) - 1)).collect(),
                }
            } else {
                vec![cursor.grouping_set()?]
            };
            checked_set_count(sets.len()).map(|_| sets)
        })
    }

    fn grouping_set(&mut self) -> Result<Vec<Expr>> {
        if self.take("( )") {
            return Ok(Vec::new());
        }
        let keys = match self.expr()? {
            Expr::Tuple(keys) => keys,
            Expr::Nested(key) => vec![*key],
            key => vec![key],
        };
        if keys.iter().any(|key| matches!(key, Expr::Value(_))) {
            return Err(Error::unsupported("A constant in GROUPING SETS, ROLLUP or CUBE"));
        }
        Ok(keys)
    }
}

fn checked_set_count(count: usize) -> Result<usize> {
    if count > GROUPING_SETS_MAX {
        let cause = format!("GROUP BY has more than {GROUPING_SETS_MAX} grouping sets");
        return Err(Error::state("54001", cause));
    }
    Ok(count)
}

/// A whole number is a position, and no other literal can be a key.
fn refuse_constant(key: &Expr, clause: &str) -> Result<()> {
    let Expr::Value(literal) = key else { return Ok(()) };
    match &literal.value {
        Value::Number(digits, _) if digits.parse::<u32>().is_ok() => Ok(()),
        Value::Placeholder(_) | Value::Boolean(_) => Ok(()),
        _ => {
            let cause = format!("non-integer constant in {clause}");
            Err(Error::state("42601", cause).at(literal.span.start))
        }
    }
}
