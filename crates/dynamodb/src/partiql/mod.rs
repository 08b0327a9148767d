//! PartiQL. `parse` and `terms` read a statement into the conditions and updates of `expression`,
//! and here it becomes the same reads and writes as any other request.

mod lexer;
mod parse;
mod terms;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lakeyard_base::{Caller, Finding, FindingKind};
use lakeyard_store::Snapshot;
pub use parse::statement;

use crate::access::Usage;
use crate::capacity::read_rate;
use crate::error::{Result, invalid};
use crate::expression::{Comparison, Condition, Operand, Path, Step};
use crate::key_condition::{self, alternatives, are_keyed, fixed};
use crate::read::{Lookup, Page, Read, Span, check_consistency};
use crate::table::{Index, KeySchema, Target};
use crate::write::{Intent, Verb, Write};
use crate::{DynamoDb, Item, wire};

/// The most partitions that one SELECT may name.
const PARTITIONS_MAX: usize = 50;

pub enum Statement {
    Select(Select),
    Change(Change),
}

pub struct Select {
    pub table: String,
    index: Option<String>,
    /// `None` for a star.
    columns: Option<Vec<Operand>>,
    condition: Option<Condition>,
    /// Each attribute, and whether it ascends.
    order: Vec<(String, bool)>,
}

/// INSERT, UPDATE, DELETE or EXISTS.
pub struct Change {
    pub table: String,
    pub verb: Verb,
    /// What an INSERT puts.
    item: Option<Item>,
    condition: Option<Condition>,
    /// As `ReturnValues` spells it.
    pub returning: Option<&'static str>,
}

/// Where a statement runs, and for whom.
pub struct Session<'a> {
    pub dynamo: &'a DynamoDb,
    pub snapshot: Snapshot,
    pub caller: &'a Caller,
    /// The operation, if it is a batch or a transaction.
    pub enclosing: Option<&'static str>,
}

impl Session<'_> {
    fn open(
        &self,
        action: &'static str,
        table: &str,
        describe: impl FnOnce(&mut Usage),
    ) -> Result<Target> {
        self.dynamo.open(&self.snapshot, self.caller, action, table, |usage| {
            describe(usage.with("EnclosingOperation", self.enclosing));
        })
    }
}

fn wrong_key_type() -> crate::DynamoError {
    invalid("Key attribute's data type should match its data type in table's schema")
}

/// The key that equalities fix, which AND joins at the top of `condition`.
fn sole_key(condition: Option<&Condition>, keys: &KeySchema) -> Option<Item> {
    let is_equality =
        |part: &&Condition| matches!(part, Condition::Compare(_, Comparison::Equal, _));
    let equalities = condition?.conjuncts().into_iter().filter(is_equality);
    fixed(
        &equalities.flat_map(|part| alternatives(part, keys).concat()).collect::<Vec<_>>(),
        keys.attributes(),
    )
}

impl Change {
    pub fn prepare(self, session: &Session, reports_item: bool) -> Result<Write> {
        let Self { table: name, verb, item, condition, returning } = self;
        let action = match verb {
            Verb::Update(_) => "dynamodb:PartiQLUpdate",
            Verb::Delete => "dynamodb:PartiQLDelete",
            Verb::Check => "dynamodb:ConditionCheckItem",
            Verb::Put | Verb::Insert => "dynamodb:PartiQLInsert",
        };
        let mut intent =
            Intent { name, verb, subject: item.unwrap_or_default(), condition, reports_item };
        let target = session.open(action, &intent.name, |usage| {
            intent.describe(usage, returning);
            usage.item(
                &sole_key(intent.condition.as_ref(), &usage.table.primary.keys).unwrap_or_default(),
            );
        })?;
        let keys = &target.table.primary.keys;
        if !matches!(intent.verb, Verb::Insert) {
            let unkeyed = || {
                invalid("Where clause does not contain a mandatory equality on all key attributes")
            };
            intent.subject = sole_key(intent.condition.as_ref(), keys).ok_or_else(unkeyed)?;
            if !keys.is_in(&intent.subject) {
                return Err(wrong_key_type());
            }
        }
        // To delete what is not there succeeds. An update needs its item, as its key is tested too.
        if let (Verb::Delete, Some(condition)) = (&intent.verb, &mut intent.condition) {
            let is_absent =
                Condition::Exists(Operand::Path(Path::new(&keys.partition[0].name))).negated();
            *condition = Condition::Any(vec![is_absent, condition.clone()]);
        }
        intent.against(target)
    }
}

impl Select {
    /// The attributes that its columns read.
    fn wanted(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().flatten().flat_map(Operand::paths).map(Path::attribute)
    }

    /// Whether its condition leaves the partition open, in any of its alternatives.
    fn is_scan(&self, keys: &KeySchema) -> bool {
        self.condition.as_ref().is_none_or(|it| !are_keyed(&alternatives(it, keys), keys))
    }

    fn open(&self, session: &Session) -> Result<Target> {
        session.open("dynamodb:PartiQLSelect", &self.table, |usage| {
            let (table, index) = (usage.table, self.index.as_deref());
            let is_scan = self.is_scan(&table.index(index).unwrap_or(&table.primary).keys);
            let select = match (&self.columns, index) {
                (Some(_), _) => "SPECIFIC_ATTRIBUTES",
                (None, Some(_)) => "ALL_PROJECTED_ATTRIBUTES",
                (None, None) => "ALL_ATTRIBUTES",
            };
            usage
                .index(index)
                .with("Select", Some(select))
                .with("FullTableScan", Some(&is_scan.to_string()));
            usage.attributes(self.wanted()).condition(self.condition.as_ref());
            if let Some(condition) = &self.condition {
                usage.partitions(index, condition);
            }
            // A large condition's alternatives may leave out the key that a `lookup` reads.
            if session.enclosing.is_some() {
                usage.item(
                    &sole_key(self.condition.as_ref(), &table.primary.keys).unwrap_or_default(),
                );
            }
        })
    }

    /// The row for an item. A column is named for the end of its path.
    pub fn row(&self, item: Item) -> Result<Item> {
        let Some(columns) = &self.columns else { return Ok(item) };
        let cells = columns.iter().enumerate().filter_map(|(at, column)| {
            let name = match column {
                Operand::Path(path) => {
                    path.steps().iter().fold(String::new(), |name, step| match step {
                        Step::Name(last) => last.clone(),
                        Step::Index(index) => format!("{name}[{index}]"),
                    })
                }
                _ => format!("_{}", at + 1),
            };
            Some((name, column.attribute(&item)?))
        });
        Item::of(cells.collect())
    }

    /// The row for what its `lookup` found, if that meets its condition.
    pub fn found(&self, item: Option<Item>) -> Result<Option<Item>> {
        let item = item.filter(|item| self.condition.as_ref().is_none_or(|it| it.holds(item)));
        item.map(|item| self.row(item)).transpose()
    }

    /// In a batch or a transaction, it reads one item.
    pub fn lookup(&self, session: &Session) -> Result<Lookup> {
        let target = self.open(session)?;
        if self.index.is_some() && session.enclosing == Some("ExecuteTransaction") {
            return Err(invalid("Reads on indices are not supported within transactions."));
        }
        let key = sole_key(self.condition.as_ref(), &target.table.primary.keys)
            .filter(|_| self.index.is_none());
        let key = key.ok_or_else(|| {
            invalid(format!(
                "Select statements within {} must specify the primary key in the where clause.",
                session.enclosing.unwrap_or_default()
            ))
        })?;
        Lookup::new(target, self.table.clone(), key)
    }

    /// Whether the partitions ascend, if they are ordered, and whether the items in each do.
    fn directions(&self, keys: &KeySchema, is_scan: bool) -> Result<(Option<bool>, bool)> {
        if !self.order.is_empty() && is_scan {
            return Err(invalid(match self.condition {
                None => "Must have WHERE clause in the statement when using ORDER BY clause.",
                Some(_) => {
                    "Must have at least one non-optional hash key condition in WHERE clause when using ORDER BY clause."
                }
            }));
        }
        let orderable = [keys.partition.first(), keys.sort.first()].map(|it| it.map(|it| &it.name));
        if let Some((name, _)) =
            self.order.iter().find(|(name, _)| !orderable.contains(&Some(name)))
        {
            return Err(invalid(format!(
                "Variable reference {name} in ORDER BY clause must be part of the primary key"
            )));
        }
        let ascends = |name| self.order.iter().find(|it| Some(&it.0) == name).map(|it| it.1);
        let leads = self.order.first().is_some_and(|it| Some(&it.0) == orderable[0]);
        Ok((ascends(orderable[0]).filter(|_| leads), ascends(orderable[1]).unwrap_or(true)))
    }

    /// The keys to read, in order, and whether each span is read forward.
    fn spans(&self, index: &Index) -> Result<(Vec<Span>, bool)> {
        let (keys, is_scan) = (&index.keys, self.is_scan(&index.keys));
        let (partitions_ascend, is_forward) = self.directions(keys, is_scan)?;
        let Some(condition) = self.condition.as_ref().filter(|_| !is_scan) else {
            return Ok((vec![Span::default()], true));
        };
        let mut partitions: Vec<Vec<Span>> = Vec::new();
        for tests in alternatives(condition, keys) {
            if !tests.iter().all(|test| test.fits(keys)) {
                return Err(wrong_key_type());
            }
            let Some(span) = key_condition::span(&tests, keys)? else { continue };
            match partitions.iter_mut().find(|known| known[0].partition == span.partition) {
                Some(known) => known.push(span),
                None => partitions.push(vec![span]),
            }
        }
        if partitions.len() > PARTITIONS_MAX {
            return Err(invalid("Too many decomposed read operations for a given query."));
        }
        if let Some(ascends) = partitions_ascend {
            // A stored key is the partition's hash and then bytes in its order.
            partitions.sort_by(|a, b| {
                a[0].range.start[size_of::<u32>()..].cmp(&b[0].range.start[size_of::<u32>()..])
            });
            if !ascends {
                partitions.reverse();
            }
        } else if partitions.len() > 1 && !self.order.is_empty() {
            return Err(invalid(
                "Must have hash key in ORDER BY clause when more than one hash key condition specified in WHERE clause",
            ));
        }
        Ok((
            partitions.into_iter().flat_map(|spans| merged(spans, is_forward)).collect(),
            is_forward,
        ))
    }

    /// One page of rows, and the token of the next.
    pub fn page(
        &self,
        session: &Session,
        request: &wire::ExecuteStatementRequest,
    ) -> Result<(Page, Option<String>)> {
        let target = &self.open(session)?;
        let index = target.table.index(self.index.as_deref())?;
        check_consistency(index, request.consistent_read).map_err(|_| {
            invalid("Strongly consistent read is not supported on Global Secondary Indexes")
        })?;
        let (mut spans, is_forward) = self.spans(index)?;
        let filter = self.condition.as_ref();
        if !self.is_scan(&index.keys) {
            target.table.check_query_filter(index, filter)?;
        } else if request.next_token.is_none() {
            let cause = format!(
                "This statement scanned the whole of {}: {:.500}",
                target.table.name, request.statement
            );
            let fix = format!(
                "Compare {} with = or IN, or select from an index.",
                index.keys.partition[0].name
            );
            let finding = Finding::new(FindingKind::FullScan, cause).fix(fix);
            session.dynamo.meters.note(target, session.caller.principal.owner_id(), finding);
        }
        if let Some(token) = &request.next_token {
            let key = BASE64_URL_SAFE_NO_PAD.decode(token).ok();
            let key = key.and_then(|key| Some(key.strip_prefix(&index.id.to_be_bytes())?.to_vec()));
            let place = key
                .and_then(|key| Some((spans.iter().position(|it| it.range.contains(&key))?, key)));
            let (at, key) = place.ok_or_else(|| invalid("Invalid NextToken"))?;
            spans.drain(..at);
            spans[0].resume_after(key, is_forward);
        }
        let fetches_items = target.table.needs_items(index, self.wanted())?;
        let (limit, rate) = (request.limit, read_rate(request.consistent_read));
        let read = Read { target, index, spans, is_forward, filter, limit, fetches_items, rate };
        let page =
            read.run(session.dynamo, &session.snapshot, session.caller, |it| self.row(it))?;
        let token = page.last.as_ref().map(|(key, _)| {
            BASE64_URL_SAFE_NO_PAD.encode([&index.id.to_be_bytes(), &key[..]].concat())
        });
        Ok((page, token))
    }
}

/// The spans of one partition without overlaps, in the order of reading.
fn merged(mut spans: Vec<Span>, is_forward: bool) -> Vec<Span> {
    spans.sort_by(|a, b| a.range.start.cmp(&b.range.start));
    spans.dedup_by(|later, earlier| {
        let overlaps = earlier.range.end.as_ref().is_some_and(|end| later.range.start <= *end);
        if overlaps {
            earlier.range.end = earlier.range.end.take().max(later.range.end.take());
        }
        overlaps
    });
    if !is_forward {
        spans.reverse();
    }
    spans
}
