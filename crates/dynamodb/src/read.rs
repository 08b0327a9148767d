//! Reads one item, or one page of a table or an index. Every read of a client goes through here.

use std::collections::BTreeSet;

use lakeyard_base::Caller;
use lakeyard_store::{RawRange, Snapshot};

use crate::capacity::{Consumed, Direction};
use crate::error::{Result, invalid, invalid_parameter};
use crate::expression::{Condition, Path};
use crate::table::{Index, Scope, Table, Target, partition_hash};
use crate::throttle::Draw;
use crate::{DynamoDb, Item, spaces};

/// A page ends with the item that takes it to this size.
const PAGE_BYTES_MAX: usize = 1 << 20;

/// Stored keys to read.
#[derive(Default)]
pub struct Span {
    pub range: RawRange,
    /// The partition key that they all have, if they do.
    pub partition: Option<Item>,
}

impl Span {
    /// One of `total` parts of all keys. No partition is in two of them.
    pub fn segment(segment: u64, total: u64) -> Self {
        let start = |segment: u64| ((segment << 32).div_ceil(total) as u32).to_be_bytes().to_vec();
        let end = (segment + 1 < total).then(|| start(segment + 1));
        Self { range: RawRange { start: start(segment), end }, partition: None }
    }

    /// Leaves out `key`, which is in the span, and all that is read before it.
    pub fn resume_after(&mut self, key: Vec<u8>, is_forward: bool) {
        match is_forward {
            true => self.range.start = RawRange::after(&key).start,
            false => self.range.end = Some(key),
        }
    }
}

/// A read of one item by its key.
pub struct Lookup {
    pub target: Target,
    /// The table as the request gave it.
    pub name: String,
    pub key: Vec<u8>,
    attributes: Item,
}

impl Lookup {
    pub fn new(target: Target, name: String, attributes: Item) -> Result<Self> {
        Ok(Self { key: target.table.primary.keys.key(&attributes)?, target, name, attributes })
    }

    /// `rate` is the cost against that of a strongly consistent read.
    pub fn run(
        &self,
        dynamo: &DynamoDb,
        snapshot: &Snapshot,
        caller: &Caller,
        rate: f64,
    ) -> Result<(Option<Item>, Consumed)> {
        let (target, now) = (&self.target, dynamo.now());
        let (index, partition) =
            (&target.table.primary, Some((partition_hash(&self.key), &self.attributes)));
        let draw = Draw { caller, target, index, direction: Direction::Read, partition };
        dynamo.meters.admit(&draw, now)?;
        let item = get(snapshot, index.id, &self.key)?;
        let units = rate * Direction::Read.units(item.as_ref().map_or(0, Item::size));
        dynamo.meters.spend(&draw, units, now);
        Ok((item, Consumed::of(index, units)))
    }
}

pub fn get(snapshot: &Snapshot, id: u64, key: &[u8]) -> Result<Option<Item>> {
    Ok(snapshot.get_raw(spaces::items(id), key)?.map(Item::stored))
}

pub struct Read<'a> {
    pub target: &'a Target,
    pub index: &'a Index,
    /// In the order in which they are read. They do not overlap.
    pub spans: Vec<Span>,
    pub is_forward: bool,
    pub filter: Option<&'a Condition>,
    /// Of the items read, whether or not they pass the filter.
    pub limit: Option<i64>,
    /// Whether each entry of a local index is replaced by its item.
    pub fetches_items: bool,
    pub rate: f64,
}

#[derive(Default)]
pub struct Page {
    /// The rows of those that passed the filter.
    pub items: Vec<Item>,
    pub scanned: i64,
    /// If a limit ended the page, the stored key and the key attributes of the last item read.
    pub last: Option<(Vec<u8>, Item)>,
    pub consumed: Consumed,
}

impl Read<'_> {
    /// `row` gives what the page keeps of an item. That may be larger than the item.
    pub fn run(
        &self,
        dynamo: &DynamoDb,
        snapshot: &Snapshot,
        caller: &Caller,
        row: impl Fn(Item) -> Result<Item>,
    ) -> Result<Page> {
        let (target, index, now) = (self.target, self.index, dynamo.now());
        let draws = self.spans.iter().map(|span| {
            let partition =
                span.partition.as_ref().map(|key| (partition_hash(&span.range.start), key));
            Draw { caller, target, index, direction: Direction::Read, partition }
        });
        draws.clone().try_for_each(|draw| dynamo.meters.admit(&draw, now))?;
        let (mut page, mut page_bytes, mut row_bytes) = (Page::default(), 0, 0);
        for (span, draw) in self.spans.iter().zip(draws) {
            let (mut bytes, mut fetch_units) = (0, 0.0);
            for entry in snapshot.raw_entries(spaces::items(index.id), &span.range, self.is_forward)
            {
                let entry = entry?;
                let found = Item::stored(entry.value.clone());
                bytes += found.size();
                page_bytes += found.size();
                page.scanned += 1;
                let fetched =
                    self.fetches_items.then(|| self.fetch(snapshot, &found)).transpose()?;
                if let Some(item) = &fetched {
                    fetch_units += self.rate * Direction::Read.units(item.size());
                    page_bytes += item.size();
                }
                if self.filter.is_none_or(|filter| filter.holds(&found)) {
                    let row = row(fetched.unwrap_or_else(|| found.clone()))?;
                    row_bytes += row.size();
                    page.items.push(row);
                }
                if self.limit == Some(page.scanned) || page_bytes.max(row_bytes) >= PAGE_BYTES_MAX {
                    page.last =
                        Some((entry.key().into(), target.table.key_attributes(index, &found)));
                    break;
                }
            }
            let units = self.rate * Direction::Read.units(bytes);
            dynamo.meters.spend(&draw, units + fetch_units, now);
            page.consumed.add(index, units);
            page.consumed.add(&target.table.primary, fetch_units);
            if page.last.is_some() {
                break;
            }
        }
        Ok(page)
    }

    fn fetch(&self, snapshot: &Snapshot, entry: &Item) -> Result<Item> {
        let primary = &self.target.table.primary;
        let item = get(snapshot, primary.id, &primary.keys.key_of_item(entry)?)?;
        Ok(item.ok_or_else(|| spaces::damaged("an index entry"))?)
    }
}

impl Table {
    /// Those of `names` that `index` does not have, in order and joined by commas.
    fn unprojected<'a>(
        &self,
        index: &Index,
        names: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        let missing: BTreeSet<_> =
            names.filter(|name| !self.projects(index, name.as_bytes())).collect();
        (!missing.is_empty()).then(|| Vec::from_iter(missing).join(", "))
    }

    /// Whether the items must be fetched to answer with these attributes, as only a local index can.
    pub fn needs_items<'a>(
        &self,
        index: &Index,
        wanted: impl Iterator<Item = &'a str>,
    ) -> Result<bool> {
        match self.unprojected(index, wanted) {
            Some(missing) if index.scope == Scope::Global => Err(invalid_parameter(format_args!(
                "Global secondary index {} does not project [{missing}]",
                index.name
            ))),
            missing => Ok(missing.is_some()),
        }
    }

    /// A filter sees only the index's entries. A scan lets it find nothing, but a query refuses it.
    pub fn check_query_filter(&self, index: &Index, filter: Option<&Condition>) -> Result<()> {
        let names = filter.into_iter().flat_map(Condition::paths).map(Path::attribute);
        match self.unprojected(index, names) {
            Some(missing) => Err(invalid_parameter(format_args!(
                "Secondary index {} does not project one or more filter attributes: [{missing}]",
                index.name
            ))),
            None => Ok(()),
        }
    }
}

/// As AWS does, although our global indexes never lag.
pub fn check_consistency(index: &Index, is_consistent: Option<bool>) -> Result<()> {
    match (index.scope, is_consistent) {
        (Scope::Global, Some(true)) => {
            Err(invalid("Consistent reads are not supported on global secondary indexes"))
        }
        _ => Ok(()),
    }
}
