//! What has been read: queries, expressions and writes, each with its own text.

use std::collections::HashSet;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use sqlparser::ast::{self, TableFactor, Visit, Visitor};

use super::cursor::folded;
use super::expr::Level;
use super::query::IntoClause;
use super::write::InsertTree;
use super::{Case, Cell, Cursor};
use crate::error::Result;
use crate::syntax::DmlKind;
use crate::syntax::dml::Tree;

/// A stack on which the highest tree can be visited.
const VISIT_BYTES: usize = 64 << 20;

/// A tree whose syntax is right.
pub struct Parsed<T>(Arc<Source<T>>);

struct Source<T> {
    tree: T,
    text: Box<str>,
    offset: usize,
    case: Case,
    tokens: usize,
    parameter_count: usize,
    /// The table that is written, if any.
    target: Vec<String>,
}

pub type Query = Parsed<Box<ast::Query>>;
pub type Expression = Parsed<ast::Expr>;
pub type Insert = Parsed<InsertTree>;
/// An UPDATE, DELETE or MERGE.
pub type Change = Parsed<Tree>;

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Query),
    SelectInto(SelectInto),
    Insert(Insert),
    Change(Change),
}

#[derive(Clone, Debug)]
pub struct SelectInto {
    /// Its text still has the INTO.
    pub query: Query,
    pub is_temporary: bool,
    /// One table, or in a procedure any number of variables.
    pub targets: Vec<Vec<String>>,
}

impl<T> Parsed<T> {
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Where the text began in the cursor's.
    pub fn offset(&self) -> usize {
        self.0.offset
    }

    /// The highest `$n`.
    pub fn parameter_count(&self) -> usize {
        self.0.parameter_count
    }

    pub(crate) fn tree(&self) -> &T {
        &self.0.tree
    }

    pub(crate) fn tokens(&self) -> usize {
        self.0.tokens
    }
}

impl<T> Clone for Parsed<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Parsed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

#[derive(Default)]
struct Names {
    relations: Vec<Vec<String>>,
    /// Of WITH.
    queries: HashSet<String>,
    /// Of the items of FROM so far. A path that starts with one leads to an array.
    aliases: HashSet<String>,
}

impl Visitor for Names {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.queries.extend(named.map(|it| it.alias.name.value.clone()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: None, .. } = factor {
            let parts = name.0.iter().filter_map(|part| part.as_ident().cloned());
            let path = Vec::from_iter(parts.map(|part| folded(part).value));
            let is_query = path.len() == 1 && self.queries.contains(&path[0]);
            if !is_query && (path.len() == 1 || !self.aliases.contains(&path[0])) {
                self.relations.push(path);
            }
        }
        if let TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } = factor {
            self.aliases.extend(alias.iter().map(|alias| alias.name.value.clone()));
        }
        ControlFlow::Continue(())
    }
}

fn whole<'a, T>(text: &'a str, case: Case, rule: fn(&mut Cursor<'a>) -> Result<T>) -> Result<T> {
    let mut cursor = Cursor::new(text, case);
    let read = rule(&mut cursor)?;
    cursor.end().map(|()| read)
}

impl Statement {
    pub fn parse(text: &str, case: Case) -> Result<Self> {
        whole(text, case, Cursor::statement)
    }
}

impl Query {
    pub fn parse(text: &str, case: Case) -> Result<Self> {
        whole(text, case, Cursor::query)
    }

    /// The names in FROM that are no WITH query's and no path to an array, found without a catalog.
    pub fn relation_names(&self) -> Vec<Vec<String>> {
        let mut names = Names::default();
        let _ = stacker::grow(VISIT_BYTES, || self.tree().visit(&mut names));
        names.relations
    }
}

impl Expression {
    pub fn parse(text: &str, case: Case) -> Result<Self> {
        whole(text, case, Cursor::expression)
    }
}

impl Insert {
    pub fn target(&self) -> &[String] {
        &self.0.target
    }

    pub(crate) fn cell_text(&self, cell: &Cell) -> &str {
        &self.text()[cell.bytes().start - self.offset()..cell.bytes().end - self.offset()]
    }

    /// The tree of one cell. Its places count from the cell's start.
    pub(crate) fn cell_tree(&self, cell: &Cell) -> Result<ast::Expr> {
        Cursor::new(self.cell_text(cell), self.0.case).expr()
    }
}

impl Change {
    pub fn target(&self) -> &[String] {
        &self.0.target
    }

    pub fn kind(&self) -> DmlKind {
        self.tree().kind()
    }
}

impl Cursor<'_> {
    fn parsed<T>(&self, start: usize, tree: T, target: Vec<String>) -> Parsed<T> {
        Parsed(Arc::new(Source {
            tree,
            text: self.since(start).into(),
            offset: self.pieces.get(start).map_or(0, |first| first.bytes().start),
            case: self.grammar.case,
            tokens: self.at - start,
            parameter_count: self.parameters_among(start..self.at),
            target,
        }))
    }

    pub fn expression(&mut self) -> Result<Expression> {
        let (start, tree) = (self.at, self.expr()?);
        Ok(self.parsed(start, tree, Vec::new()))
    }

    /// An expression that ends before a word such as NOT, as a column's default does.
    pub fn default_expression(&mut self) -> Result<Expression> {
        let start = self.at;
        // COLLATE after a default belongs to the column.
        let end = self.until(",|)|COLLATE").map_or(self.pieces.len(), |_| self.at);
        self.at = start;
        let later = if self.sees_at(end - start, "COLLATE") {
            self.pieces.split_off(end)
        } else {
            Vec::new()
        };
        let tree = self.operators(Level::Any, false);
        self.pieces.extend(later);
        Ok(self.parsed(start, tree?, Vec::new()))
    }

    pub fn query(&mut self) -> Result<Query> {
        let (start, tree) = (self.at, self.inner_query()?);
        Ok(self.parsed(start, tree, Vec::new()))
    }

    pub fn sees_statement(&self) -> bool {
        self.sees("SELECT|WITH|(|INSERT|UPDATE|DELETE|MERGE")
    }

    pub fn statement(&mut self) -> Result<Statement> {
        let names = |path: &[ast::Ident]| path.iter().map(|part| part.value.clone()).collect();
        self.nested(|cursor| {
            let (start, with) = (cursor.at, cursor.with()?);
            if cursor.sees("INSERT") {
                let tree = cursor.insert(with)?;
                let target = names(&tree.target);
                return Ok(Statement::Insert(cursor.parsed(start, tree, target)));
            } else if cursor.sees("UPDATE|DELETE|MERGE") {
                let tree = cursor.change(with)?;
                let target = names(&tree.target);
                return Ok(Statement::Change(cursor.parsed(start, tree, target)));
            }
            cursor.grammar.into = IntoClause::Allowed;
            let tree =
                cursor.query_after(with).and_then(|tree| cursor.select_into().map(|()| tree));
            let into = std::mem::take(&mut cursor.grammar.into);
            let query = cursor.parsed(start, tree?, Vec::new());
            Ok(match into {
                IntoClause::Found(is_temporary, targets) => {
                    Statement::SelectInto(SelectInto { query, is_temporary, targets })
                }
                _ => Statement::Query(query),
            })
        })
    }
}
