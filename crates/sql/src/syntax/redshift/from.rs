//! FROM: tables, joins, unnesting, PIVOT and UNPIVOT.

use sqlparser::ast::{
    Expr, ExprWithAlias, Ident, Join, JoinConstraint, JoinOperator, NullInclusion, ObjectName,
    PivotValueSource, TableAlias, TableAliasColumnDef, TableFactor, TableFunctionArgs,
    TableWithJoins,
};

use super::call::arguments;
use super::{ATTRIBUTES, Cursor, Token};
use crate::error::{Error, Result};

/// An alias that names columns. If its own name is empty, they have no qualifier.
fn alias_of(name: Ident, columns: impl IntoIterator<Item = Ident>) -> TableAlias {
    let column = |name| TableAliasColumnDef { name, data_type: None };
    TableAlias {
        explicit: true,
        name,
        columns: columns.into_iter().map(column).collect(),
        at: None,
    }
}

fn table(path: Vec<Ident>, args: Option<Vec<Expr>>, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Table {
        name: path.into(),
        alias,
        args: args.map(|args| TableFunctionArgs { args: arguments(args), settings: None }),
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

fn unnest(array: Expr, with_offset: bool, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::UNNEST {
        alias,
        array_exprs: vec![array],
        with_offset,
        with_offset_alias: None,
        with_ordinality: false,
    }
}

impl Cursor<'_> {
    pub(super) fn tables(&mut self) -> Result<Vec<TableWithJoins>> {
        self.list(Self::joined)
    }

    fn joined(&mut self) -> Result<TableWithJoins> {
        self.nested(|cursor| {
            let relation = cursor.factor()?;
            let mut joins = Vec::new();
            while cursor.sees_join() {
                joins.push(cursor.join()?);
            }
            Ok(TableWithJoins { relation, joins })
        })
    }

    fn sees_join(&self) -> bool {
        self.sees("JOIN|INNER|LEFT|RIGHT|FULL|CROSS|NATURAL")
    }

    fn join(&mut self) -> Result<Join> {
        type Kind = fn(JoinConstraint) -> JoinOperator;
        let join = |relation, join_operator| Join { relation, global: false, join_operator };
        if self.take("CROSS") {
            self.expect("JOIN")?;
            return Ok(join(self.factor()?, JoinOperator::CrossJoin(JoinConstraint::None)));
        }
        let is_natural = self.take("NATURAL");
        let outer: [(_, Kind); 3] = [
            ("LEFT", JoinOperator::Left),
            ("RIGHT", JoinOperator::Right),
            ("FULL", JoinOperator::FullOuter),
        ];
        let kind = self.one_of(&outer).ok();
        self.take(if kind.is_some() { "OUTER" } else { "INNER" });
        self.expect("JOIN")?;
        let kind = kind.unwrap_or(JoinOperator::Inner);
        if is_natural {
            return Ok(join(self.factor()?, kind(JoinConstraint::Natural)));
        }
        // In `a JOIN b JOIN c ON x ON y`, the later join is made first.
        let right = match self.joined()? {
            TableWithJoins { relation, joins } if joins.is_empty() => relation,
            inner => TableFactor::NestedJoin { table_with_joins: Box::new(inner), alias: None },
        };
        let constraint = if self.take("USING") {
            JoinConstraint::Using(self.bracketed(|c| Ok(ObjectName::from(vec![c.ident()?])))?)
        } else {
            self.expect("ON")?;
            JoinConstraint::On(self.expr()?)
        };
        Ok(join(right, kind(constraint)))
    }

    pub(super) fn factor(&mut self) -> Result<TableFactor> {
        if self.sees("LATERAL (") || self.sees("( VALUES") {
            let what = if self.sees("LATERAL") { "LATERAL" } else { "VALUES in FROM" };
            return Err(self.here(Error::state("42601", format!("{what} is not supported"))));
        } else if self.take("UNNEST") {
            let array = self.in_brackets(Self::expr)?;
            let with_offset = self.take("WITH OFFSET");
            return Ok(unnest(array, with_offset, self.table_alias()?));
        } else if self.take("UNPIVOT") {
            let object = self.postfixed()?;
            self.take("AS");
            let mut names = vec![self.ident()?];
            names.extend(self.after("AT", Self::ident)?);
            let alias = alias_of(Ident::new(""), names);
            return Ok(table(vec![Ident::new(ATTRIBUTES)], Some(vec![object]), Some(alias)));
        }
        let factor = if let Some(subquery) = self.subquery()? {
            let alias = self.table_alias()?;
            TableFactor::Derived { lateral: false, subquery, alias, sample: None }
        } else if self.sees("(") {
            let table_with_joins = Box::new(self.in_brackets(Self::joined)?);
            TableFactor::NestedJoin { table_with_joins, alias: self.table_alias()? }
        } else {
            self.named_factor()?
        };
        if !self.sees("PIVOT|UNPIVOT") {
            return Ok(factor);
        } else if !matches!(factor, TableFactor::Table { .. } | TableFactor::Derived { .. }) {
            return Err(self.here(Error::unsupported("PIVOT or UNPIVOT of a join or of an array")));
        }
        let table = Box::new(factor);
        if self.word()? == "pivot" { self.pivot(table) } else { self.unpivot(table) }
    }

    /// A table, a call, or the path to an array. Only the binder can tell `s.t` from `c.orders`.
    fn named_factor(&mut self) -> Result<TableFactor> {
        self.take("ONLY");
        let mut path = vec![self.ident()?];
        while self.take(".") {
            path.push(self.unfolded()?);
            self.raise()?;
        }
        if self.sees("[") {
            let root = match <[_; 1]>::try_from(path) {
                Ok([name]) => Expr::Identifier(name),
                Err(path) => Expr::CompoundIdentifier(path),
            };
            let array = self.navigated(root)?;
            self.take("AS");
            let mut names = vec![self.ident()?];
            names.extend(self.after("AT", Self::ident)?);
            return Ok(unnest(array, names.len() == 2, Some(alias_of(Ident::new(""), names))));
        }
        let args = match self.sees("(") {
            true if self.take("( )") => Some(Vec::new()),
            true => Some(self.bracketed(Self::expr)?),
            false => None,
        };
        self.take("*");
        let mut alias = self.table_alias()?;
        if let Some(alias) = &mut alias {
            alias.at = self.after("AT", Self::ident)?;
        }
        Ok(table(path, args, alias))
    }

    pub(super) fn table_alias(&mut self) -> Result<Option<TableAlias>> {
        let is_explicit = self.take("AS");
        if !is_explicit && !self.sees_bare_alias() {
            return Ok(None);
        } else if !is_explicit
            && self.sees("QUALIFY")
            && (self.is_name_at(1) || self.sees_at(1, "("))
        {
            self.at += 1;
            let hint = "A relation that stands directly before QUALIFY must have an alias.";
            return Err(self.unexpected().with_hint(hint));
        }
        let name = self.ident()?;
        self.alias_named(name).map(Some)
    }

    /// Reads the columns that may follow an alias, with their types if they have any.
    pub(super) fn alias_named(&mut self, name: Ident) -> Result<TableAlias> {
        let mut alias = alias_of(name, []);
        if self.sees("(") {
            alias.columns = self.bracketed(|cursor| {
                let name = cursor.ident()?;
                let is_typed = !cursor.is_at(0, Token::Mark);
                let data_type = is_typed.then(|| cursor.data_type()).transpose()?;
                Ok(TableAliasColumnDef { name, data_type })
            })?;
        }
        Ok(alias)
    }

    fn aliased_expr(&mut self) -> Result<ExprWithAlias> {
        Ok(ExprWithAlias { expr: self.expr()?, alias: self.item_alias()? })
    }

    /// `FOR name IN (items))`, the end of both PIVOT and UNPIVOT.
    fn for_in(&mut self) -> Result<(Vec<Ident>, Vec<ExprWithAlias>)> {
        self.expect("FOR")?;
        let name = self.dotted()?;
        self.expect("IN")?;
        let items = self.bracketed(Self::aliased_expr)?;
        self.expect(")").map(|()| (name, items))
    }

    fn pivot(&mut self, table: Box<TableFactor>) -> Result<TableFactor> {
        self.expect("(")?;
        let aggregate_functions = vec![self.aliased_expr()?];
        let (column, values) = self.for_in()?;
        Ok(TableFactor::Pivot {
            table,
            aggregate_functions,
            value_column: vec![Expr::CompoundIdentifier(column)],
            value_source: PivotValueSource::List(values),
            default_on_null: None,
            alias: self.table_alias()?,
        })
    }

    fn unpivot(&mut self, table: Box<TableFactor>) -> Result<TableFactor> {
        let keeps_nulls = !self.take("EXCLUDE NULLS") && self.take("INCLUDE NULLS");
        self.expect("(")?;
        let value = Expr::Identifier(self.ident()?);
        let (name, columns) = self.for_in()?;
        let [name] = <[_; 1]>::try_from(name).map_err(|_| self.unexpected())?;
        let null_inclusion = keeps_nulls.then_some(NullInclusion::IncludeNulls);
        let alias = self.table_alias()?;
        Ok(TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias })
    }
}
