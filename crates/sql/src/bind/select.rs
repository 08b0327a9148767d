//! One SELECT: its clauses in the order in which they take effect.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::{Expr, SortExpr};
use sqlparser::ast::{
    self, Distinct, ExcludeSelectItem, OrderByExpr, SelectFlavor, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::query::Unsorted;
use super::{
    Binder, Dialect, Field, Place, Relation, Scope, Step, apply_steps, name_parts, refuse,
};
use crate::error::{Error, Result, fail};
use crate::ops::{Typed, nested};
use crate::plan::{Computed, new_column, substitute};
use crate::types::Type;

impl<D: Dialect> Binder<D> {
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order: &[OrderByExpr],
    ) -> Result<Unsorted> {
        let bound = self.in_block(|binder| {
            refuse_foreign_clauses(select)?;
            let (mut input, conditions) = D::rows(binder, select)?;
            binder.declare_aliases(&select.projection);
            binder.in_scope(input.fields.clone(), |binder| {
                input.rel = binder.filter_all(input.rel.clone(), conditions, "WHERE clause")?;
                binder.select_from(input, select, order)
            })
        });
        bound.map_err(|error| error.at(select.select_token.0.span.start))
    }

    fn declare_aliases(&mut self, items: &[SelectItem]) {
        let aliased = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr, alias } => Some((D::name(alias), expr.clone())),
            _ => None,
        };
        if D::RULES.has_lateral_aliases {
            self.block.aliases.0 = items.iter().filter_map(aliased).collect();
            self.block.aliases.1 = self.block.aliases.0.len();
        }
    }

    fn select_from(
        &mut self,
        mut input: Relation,
        select: &ast::Select,
        order: &[OrderByExpr],
    ) -> Result<Unsorted> {
        self.declare_windows(&select.named_window)?;

        let having = self.in_place(Place::grouped("HAVING clause"), |binder| {
            select
                .having
                .iter()
                .map(|c| binder.condition(c, "HAVING clause"))
                .collect::<Result<Vec<_>>>()
        })?;
        let having_steps = self.take_steps();

        self.block.place = Place::output("SELECT clause");
        let items = self.select_list(select, &input.fields)?;
        self.block.place = Place::output("QUALIFY clause");
        let qualify = select.qualify.iter().map(|it| self.condition(it, "QUALIFY clause"));
        let qualify = qualify.collect::<Result<Vec<_>>>()?;
        if !qualify.is_empty() && self.block.windows.is_empty() {
            let cause = "QUALIFY needs a window function in its condition or in the select list";
            return Err(Error::state("42P20", cause));
        }
        let keys = self.group_by(&select.group_by, &items)?;

        // Equal items share a column, so that ORDER BY finds no ambiguity between them.
        let (mut computed, mut outputs) = (Computed::new(), items);
        let mut output_of: HashMap<Expr, Expr> = HashMap::new();
        // A literal without a type stays in sight of whatever is to give it one.
        for Field { value, .. } in outputs.iter_mut().filter(|it| !is_untyped_constant(&it.value)) {
            let item = value.expr.clone();
            if item.is_volatile() || !output_of.contains_key(&item) {
                let column = new_column();
                output_of.insert(item.clone(), column.clone().into());
                computed.push((column, item.clone()));
            }
            value.expr = output_of[&item].clone();
        }
        if !qualify.is_empty() {
            self.block.steps.push(Step::Filter(qualify));
        }
        self.block.steps.push(Step::Compute(computed));
        let is_aggregated = keys.is_some() || !having.is_empty() || self.has_aggregates();

        self.block.place.allows_aggregates = is_aggregated;
        self.block.place.name = "ORDER BY of a query without aggregation";
        let mut scope = Scope::new::<D>(outputs.clone());
        scope.is_output = true;
        self.scopes.push(scope);
        let order = self.order_by(order, &outputs);
        self.scopes.pop();
        let mut order = order?;
        let is_distinct = select.distinct == Some(Distinct::Distinct);
        if is_distinct {
            order =
                rewrite_order(order, |key| substitute(key, |part| output_of.get(part).cloned()))?;
        }

        let mut rel = input.rel.clone();
        if is_aggregated {
            let groups = self.aggregate(&input, keys.unwrap_or_default())?;
            rel = groups.apply(groups.rel.clone(), having_steps)?;
            rel =
                rel.filter(having.into_iter().map(|c| groups.rewrite(c)).collect::<Result<_>>()?)?;
            rel = groups.apply(rel, self.take_steps())?;
            order = rewrite_order(order, |key| groups.rewrite(key))?;
        } else {
            rel = apply_steps(rel, self.take_steps())?;
            if order.is_empty() && !is_distinct {
                order = input.take_order();
            }
        }
        if !self.block.windows.is_empty() && !rel.free.is_empty() {
            self.dialect.check_correlation("with a window function")?;
        }
        let relation = Relation { rel, fields: outputs };
        if is_distinct { self.distinct_sorted(relation, order) } else { Ok((relation, order)) }
    }

    fn distinct_sorted(&self, relation: Relation, order: Vec<SortExpr>) -> Result<Unsorted> {
        let before = relation.values();
        let own: HashSet<_> = relation.rel.columns.iter().cloned().collect();
        let relation = self.distinct(relation)?;
        let moved: HashMap<_, _> =
            before.iter().zip(&relation.fields).map(|(a, b)| (&a.expr, &b.value.expr)).collect();
        let order = rewrite_order(order, |key| {
            let key = substitute(key, |part| moved.get(part).copied().cloned())?;
            if key.column_refs().iter().any(|column| own.contains(column)) {
                fail!(
                    EXPRESSION_NOT_IN_DISTINCT,
                    "For SELECT DISTINCT, ORDER BY expressions must appear in select list"
                );
            }
            Ok(key)
        })?;
        Ok((relation, order))
    }

    fn select_list(&mut self, select: &ast::Select, input: &[Field]) -> Result<Vec<Field>> {
        let (mut items, declared) = (Vec::new(), std::mem::take(&mut self.block.aliases.1));
        for item in &select.projection {
            items.extend(self.select_item(item, input)?);
            let is_aliased = matches!(item, SelectItem::ExprWithAlias { .. });
            self.block.aliases.1 = declared.min(self.block.aliases.1 + usize::from(is_aliased));
        }
        let excluded = match &select.exclude {
            Some(ExcludeSelectItem::Multiple(names)) => names.as_slice(),
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            None => &[],
        };
        for written in excluded {
            let (path, count) = (name_parts(written), items.len());
            let column = (path.len() > 1).then(|| self.column(&path)).transpose()?;
            let name = path.last().map(|name| D::name(name));
            items.retain(|it| it.name != name || column.as_ref().is_some_and(|c| *c != it.value));
            if items.len() == count {
                fail!(
                    COLUMN_NOT_FOUND,
                    "column \"{written}\" of EXCLUDE is not in the select list"
                );
            } else if items.is_empty() {
                fail!(SYNTAX_ERROR, "EXCLUDE leaves no column in the select list");
            }
        }
        Ok(items)
    }

    fn item(&mut self, name: Option<String>, expr: &ast::Expr) -> Result<Vec<Field>> {
        let value = self.expr(expr)?;
        let path = match expr {
            ast::Expr::Identifier(name) => std::slice::from_ref(name),
            ast::Expr::CompoundIdentifier(path) => path,
            _ => &[],
        };
        let found = self.find(&Vec::from_iter(path.iter().map(D::name))).ok().flatten();
        let origin =
            found.filter(|(it, _)| it.value == value).and_then(|(it, _)| it.origin.clone());
        Ok(vec![Field { origin, ..Field::new(name, value) }])
    }

    fn select_item(&mut self, item: &SelectItem, input: &[Field]) -> Result<Vec<Field>> {
        let visible = input.iter().filter(|field| !field.is_hidden);
        match item {
            SelectItem::UnnamedExpr(expr) => self.item(D::column_name(expr), expr),
            SelectItem::ExprWithAlias { expr, alias } => self.item(Some(alias.value.clone()), expr),
            SelectItem::Wildcard(options) => {
                refuse_wildcard_options(options)?;
                if input.is_empty() {
                    fail!(COLUMN_NOT_FOUND, "SELECT * not allowed in queries without FROM clause");
                }
                Ok(visible.filter(|field| field.is_listed()).map(Field::selected).collect())
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(row), options) => {
                refuse_wildcard_options(options)?;
                fields_of_row(self.expr(row)?)
            }
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => {
                refuse_wildcard_options(options)?;
                let path = name_parts(name);
                let qualifier: Vec<_> = path.iter().map(|part| D::name(part)).collect();
                let matching = visible.filter(|field| field.qualifier.ends_with(&qualifier));
                match matching.map(Field::selected).collect::<Vec<_>>() {
                    fields if fields.is_empty() => fields_of_row(self.column(&path)?),
                    fields => Ok(fields),
                }
            }
            SelectItem::ExprWithAliases { .. } => Err(Error::unsupported("A list of aliases")),
        }
    }
}

fn refuse_foreign_clauses(select: &ast::Select) -> Result<()> {
    let ast::Select {
        select_token: _,
        projection: _,
        from: _,
        selection: _,
        group_by: _,
        having: _,
        named_window: _,
        top_before_distinct: _,
        window_before_qualify: _,
        optimizer_hints,
        distinct,
        select_modifiers,
        top,
        exclude: _,
        into,
        lateral_views,
        prewhere,
        connect_by: _,
        cluster_by,
        distribute_by,
        sort_by,
        qualify: _,
        value_table_mode,
        flavor,
    } = select;
    refuse([
        (matches!(distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        (!optimizer_hints.is_empty() || select_modifiers.is_some(), "An optimizer hint"),
        (top.is_some(), "TOP"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (value_table_mode.is_some() || *flavor != SelectFlavor::Standard, "This form of SELECT"),
    ])
}

fn refuse_wildcard_options(options: &WildcardAdditionalOptions) -> Result<()> {
    refuse([(*options != WildcardAdditionalOptions::default(), "An option after *")])
}

fn fields_of_row(row: Typed) -> Result<Vec<Field>> {
    let Type::Row(fields) = &row.ty else {
        fail!(TYPE_MISMATCH, "expected expression of type Row")
    };
    let field = |at: usize| Field::new(fields[at].name.clone(), nested::field(row.clone(), at));
    Ok((0..fields.len()).map(field).collect())
}

fn rewrite_order(
    order: Vec<SortExpr>,
    rewrite: impl Fn(Expr) -> Result<Expr>,
) -> Result<Vec<SortExpr>> {
    order.into_iter().map(|key| Ok(SortExpr { expr: rewrite(key.expr)?, ..key })).collect()
}

fn is_untyped_constant(value: &Typed) -> bool {
    value.ty == Type::Untyped && !value.expr.any_column_refs()
}
