//! A client's write of one item. It is checked and encoded before it goes to the committer, which
//! only reads the item, decides the condition and makes the [`Change`].

use std::sync::Arc;

use lakeyard_base::Caller;
use lakeyard_store::{Snapshot, Transaction};

use crate::access::Usage;
use crate::capacity::{Consumed, Direction, PLAIN};
use crate::change::Change;
use crate::error::{DynamoError, Result, invalid, invalid_parameter};
use crate::expression::{Condition, Path, Update};
use crate::item::ITEM_SIZE_MAX;
use crate::table::{Scope, Target, partition_hash};
use crate::throttle::Draw;
use crate::{DynamoDb, Item, read, wire};

pub enum Verb {
    Put,
    /// A put that no item may be in the way of.
    Insert,
    Update(Update),
    Delete,
    Check,
}

impl Verb {
    /// What policies call it, unless it is PartiQL's.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Put | Self::Insert => "dynamodb:PutItem",
            Self::Update(_) => "dynamodb:UpdateItem",
            Self::Delete => "dynamodb:DeleteItem",
            Self::Check => "dynamodb:ConditionCheckItem",
        }
    }
}

/// A write as a request has it.
pub struct Intent {
    /// The table as the request gave it.
    pub name: String,
    pub verb: Verb,
    /// The item to put, or else the key.
    pub subject: Item,
    pub condition: Option<Condition>,
    /// Whether a failed condition reports the item.
    pub reports_item: bool,
}

impl Intent {
    pub fn new(name: String, verb: Verb, subject: Item) -> Self {
        Self { name, verb, subject, condition: None, reports_item: false }
    }

    /// `returned` is the request's `ReturnValues`.
    pub fn describe(&self, usage: &mut Usage, returned: Option<&str>) {
        // A failed condition can reveal as much as any ReturnValues.
        let returned = if self.reports_item { "ALL_OLD" } else { returned.unwrap_or("NONE") };
        usage
            .item(&self.subject)
            .condition(self.condition.as_ref())
            .with("ReturnValues", Some(returned));
        if let Verb::Update(update) = &self.verb {
            usage.attributes(
                update.actions.attributes().chain(update.reads.iter().map(Path::attribute)),
            );
        }
    }

    /// Checks it against the table's keys.
    pub fn against(self, target: Target) -> Result<Write> {
        let keys = &target.table.primary.keys;
        let key = match &self.verb {
            Verb::Put | Verb::Insert if self.subject.size() > ITEM_SIZE_MAX => {
                return Err(invalid("Item size has exceeded the maximum allowed size"));
            }
            Verb::Put | Verb::Insert => {
                let key = keys.key_of_item(&self.subject)?;
                target.table.check_index_keys(&self.subject, None).map(|()| key)?
            }
            _ => keys.key(&self.subject)?,
        };
        if let Verb::Update(update) = &self.verb
            && let Some(name) = update.actions.attributes().find(|name| keys.has(name.as_bytes()))
        {
            return Err(invalid_parameter(format_args!(
                "Cannot update attribute {name}. This attribute is part of the key"
            )));
        }
        Ok(Write { intent: self, target, key })
    }
}

pub struct Write {
    pub intent: Intent,
    pub target: Target,
    pub key: Vec<u8>,
}

pub struct Written {
    pub old: Option<Item>,
    pub new: Option<Item>,
    pub consumed: Consumed,
    /// With local indexes, the size of the item's collection.
    collection_size: Option<i64>,
}

impl Write {
    fn draw<'a>(&'a self, caller: &'a Caller, target: &'a Target) -> Draw<'a> {
        let partition = Some((partition_hash(&self.key), &self.intent.subject));
        Draw {
            caller,
            target,
            index: &target.table.primary,
            direction: Direction::Write,
            partition,
        }
    }

    /// The change that it makes, if it is let in and its condition holds. `target` is the table as
    /// `snapshot` has it, and `rate` the cost against that of a plain write.
    pub fn plan<'a>(
        &'a self,
        dynamo: &DynamoDb,
        snapshot: &Snapshot,
        caller: &Caller,
        target: &'a Target,
        rate: f64,
    ) -> Result<Change<'a>> {
        let (Intent { verb, subject, condition, reports_item, .. }, table) =
            (&self.intent, &*target.table);
        let (draw, now) = (self.draw(caller, target), dynamo.now());
        dynamo.meters.admit(&draw, now)?;
        let old = read::get(snapshot, table.id(), &self.key)?;
        let is_duplicate = matches!(verb, Verb::Insert) && old.is_some();
        if is_duplicate
            || condition.as_ref().is_some_and(|it| !it.holds(&old.clone().unwrap_or_default()))
        {
            dynamo.meters.spend(
                &draw,
                rate * Direction::Write.units(old.as_ref().map_or(0, Item::size)),
                now,
            );
            let failure = if is_duplicate {
                DynamoError::DuplicateItem
            } else {
                DynamoError::ConditionFailed
            };
            return Err(failure(old.filter(|_| *reports_item)));
        }
        let new = match verb {
            Verb::Put | Verb::Insert => {
                // An index may have been added since the item was checked.
                if !Arc::ptr_eq(&target.table, &self.target.table) {
                    table.check_index_keys(subject, None)?;
                }
                Some(subject.clone())
            }
            Verb::Update(update) => {
                let new = update.apply(old.as_ref().unwrap_or(subject))?;
                table.check_index_keys(&new, old.as_ref().or(Some(subject)))?;
                (old.is_some() || update.creates_item).then_some(new)
            }
            Verb::Delete => None,
            Verb::Check => old.clone(),
        };
        let change = Change::new(snapshot, table, &self.key, old, new)?;
        for (draw, _) in
            index_draws(&change, &draw).filter(|(draw, _)| draw.index.scope == Scope::Global)
        {
            dynamo.meters.admit(&draw, now)?;
        }
        Ok(change)
    }

    pub fn commit(
        &self,
        dynamo: &DynamoDb,
        transaction: &mut Transaction,
        caller: &Caller,
        target: &Target,
        (change, rate): (Change, f64),
    ) -> Result<Written> {
        let (draw, now) = (self.draw(caller, target), dynamo.now());
        change.commit(transaction, now)?;
        let size = [&change.old, &change.new].into_iter().flatten().map(Item::size).max();
        let units = rate * Direction::Write.units(size.unwrap_or(0));
        dynamo.meters.spend(&draw, units, now);
        let mut consumed = Consumed::of(draw.index, units);
        for (draw, units) in index_draws(&change, &draw) {
            // Global indexes are not part of a transaction on AWS, and so cost no more in one.
            let units = if draw.index.scope == Scope::Local { units * rate } else { units };
            dynamo.meters.spend(&draw, units, now);
            consumed.add(draw.index, units);
        }
        let collection_size =
            target.table.has_collections().then(|| change.collection.map_or(0, |(_, size)| size));
        Ok(Written { old: change.old, new: change.new, consumed, collection_size })
    }

    /// Runs it by itself. If it fails, it has written nothing, unless the store has failed.
    pub fn run(
        &self,
        dynamo: &DynamoDb,
        transaction: &mut Transaction,
        caller: &Caller,
    ) -> Result<Written> {
        let target = dynamo.tables.current(transaction, &self.target)?;
        let change = self.plan(dynamo, transaction, caller, &target, PLAIN)?;
        self.commit(dynamo, transaction, caller, &target, (change, PLAIN))
    }

    /// What `ReturnValues` asks for.
    pub fn returned(&self, written: &Written, mode: Option<&str>) -> Option<Item> {
        let item = match mode? {
            "ALL_OLD" | "UPDATED_OLD" => written.old.as_ref()?,
            "ALL_NEW" | "UPDATED_NEW" => written.new.as_ref()?,
            _ => return None,
        };
        match &self.intent.verb {
            Verb::Update(update) if mode?.starts_with("UPDATED") => {
                Some(update.touched(item, mode? == "UPDATED_NEW")).filter(|item| !item.is_empty())
            }
            _ => Some(item.clone()),
        }
    }

    /// What `ReturnItemCollectionMetrics` asks for.
    pub fn metrics(
        &self,
        written: &Written,
        mode: Option<&str>,
    ) -> Option<wire::ItemCollectionMetrics> {
        let gigabytes = (written.collection_size.filter(|_| mode == Some("SIZE"))? >> 30) as f64;
        let partition = &self.target.table.primary.keys.partition;
        let key =
            self.intent.subject.only(|name| partition.iter().any(|it| it.name.as_bytes() == name));
        Some(wire::ItemCollectionMetrics {
            item_collection_key: Some(key),
            size_estimate_range_gb: Some(vec![gigabytes, gigabytes + 1.0]),
        })
    }
}

/// The change's use of each secondary index, with its units.
fn index_draws<'a>(change: &'a Change, own: &'a Draw) -> impl Iterator<Item = (Draw<'a>, f64)> {
    change.steps.iter().filter(|step| step.index.scope != Scope::Table).map(|step| {
        let partition = step.entry().map(|(key, item)| (partition_hash(key), item));
        (Draw { index: step.index, partition, ..*own }, step.units())
    })
}

impl DynamoDb {
    /// Runs one write, and hands it back with its outcome.
    pub(crate) async fn write_one(
        self: &Arc<Self>,
        caller: &Caller,
        write: Write,
    ) -> Result<(Write, Written)> {
        let caller = detached(caller);
        self.write(move |dynamo, transaction| {
            write.run(dynamo, transaction, &caller).map(|written| (write, written))
        })
        .await
    }

    /// Runs writes that stand or fail one by one, with one sync.
    pub(crate) async fn write_each(
        self: &Arc<Self>,
        caller: &Caller,
        writes: Vec<Write>,
    ) -> Result<Vec<(Write, Result<Written>)>> {
        let caller = detached(caller);
        self.write(move |dynamo, transaction| {
            let outcomes =
                writes.into_iter().map(|write| match write.run(dynamo, transaction, &caller) {
                    Err(error) if error.is_internal() => Err(error),
                    outcome => Ok((write, outcome)),
                });
            outcomes.collect()
        })
        .await
    }
}

/// The caller of work that is already authorized, which is cheaper to copy.
pub fn detached(caller: &Caller) -> Caller {
    Caller {
        principal: caller.principal.clone(),
        region: caller.region.clone(),
        origin: Default::default(),
    }
}
