//! An accumulator for any type: it keeps those of a group's rows that matter, in Arrow arrays.
//!
//! Its state is the kept rows, so merging two states is the same as adding rows. Whenever the rows
//! have doubled, those that others make needless are dropped.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, StructArray, UInt32Array, make_array,
    new_empty_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, concat, take, take_arrays};
use arrow::datatypes::{DataType, Decimal128Type, Field, Schema};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result as ExecutionResult;
use datafusion::logical_expr::{AggregateUDF, EmitTo, GroupsAccumulator};
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::grouped::{self, counted, states_of_rows};
use crate::error::Result;
use crate::ops::rows::{integers, list_array, nested};
use crate::types::Type;
use crate::values::check_size;

/// Fewer rows than this are not worth thinning out.
const THINNED_ROWS_MIN: usize = 1 << 15;

/// Which rows matter. Numbers are the positions of operands, whose bits are what is compared.
#[derive(Clone, Debug, Hash)]
pub struct Keep {
    /// Rows in which this is NULL are dropped.
    pub required: Option<usize>,
    /// Rows that tie stay in the order in which they came.
    pub order: Vec<(usize, SortOptions)>,
    /// Of the rows that agree in these, only the first stays.
    pub identity: Vec<usize>,
    /// The row that stays has the sum of this bigint over those that agree with it.
    pub tally: Option<usize>,
    pub limit: Option<usize>,
    pub gives: Gives,
}

/// A group's result, which is NULL if it has no rows.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Gives {
    /// An array of the rows.
    Rows,
    /// An array of their first operands.
    Values,
    /// The first operand of the first row.
    Value,
}

/// Makes the results from what was kept, inside the accumulator. A window then repeats a
/// partition's result for each row, and not all that the partition kept.
#[derive(Clone)]
pub struct Finish {
    /// Says all that `run` depends on.
    pub name: String,
    pub returns: Type,
    pub run: Arc<FinishFn>,
}

type FinishFn = dyn Fn(&dyn Array) -> Result<ArrayRef> + Send + Sync;

impl Keep {
    pub const ALL: Self = Self {
        required: None,
        order: Vec::new(),
        identity: Vec::new(),
        tally: None,
        limit: None,
        gives: Gives::Rows,
    };

    /// The rows whose first operand is not NULL.
    pub fn present(gives: Gives) -> Self {
        Self { required: Some(0), gives, ..Self::ALL }
    }

    /// The first operand of the first such row.
    pub fn first() -> Self {
        Self { limit: Some(1), ..Self::present(Gives::Value) }
    }

    /// Also gives the type of the result.
    pub fn function(self, types: Vec<Type>, finish: Option<Finish>) -> (Arc<AggregateUDF>, Type) {
        let mut hasher = DefaultHasher::new();
        (&self, finish.as_ref().map(|finish| &finish.name)).hash(&mut hasher);
        let rows = Type::array(Type::tuple(types.iter().cloned()));
        let returns = match self.gives {
            _ if let Some(finish) = &finish => finish.returns.clone(),
            Gives::Rows => rows.clone(),
            Gives::Values => Type::array(types[0].clone()),
            Gives::Value => types[0].clone(),
        };
        let (name, row) = (format!("kept_{:x}", hasher.finish()), rows.part(0).arrow());
        let make =
            move || Keeper { finish: finish.clone(), ..Keeper::new(self.clone(), row.clone()) };
        (grouped::function(name, rows.arrow(), returns.arrow(), make), returns)
    }
}

struct Keeper {
    keep: Keep,
    finish: Option<Finish>,
    row: DataType,
    /// Structs of the operands.
    chunks: Vec<ArrayRef>,
    /// The group of each row in `chunks`.
    owners: Vec<u32>,
    group_count: usize,
    /// With a limit: for each group, the rank that a row must be under to have a chance.
    cutoffs: Vec<i128>,
    /// How many rows the last thinning left.
    thinned: usize,
    bytes: usize,
}

/// Some of the rows, group after group.
struct Selection {
    rows: StructArray,
    places: Vec<u32>,
    counts: Vec<usize>,
}

impl Keeper {
    fn new(keep: Keep, row: DataType) -> Self {
        let (chunks, owners, cutoffs) = Default::default();
        Self {
            keep,
            finish: None,
            row,
            chunks,
            owners,
            group_count: 0,
            cutoffs,
            thinned: 0,
            bytes: 0,
        }
    }

    /// Numbers that never fall from one row to a later one in the order, and whether rows of the
    /// same number tie.
    fn ranks(&self, columns: &[ArrayRef]) -> (Vec<i64>, bool) {
        let rows = columns[0].len();
        let Some(&(at, options)) = self.keep.order.first() else { return (vec![0; rows], true) };
        let key = &columns[at];
        let (mut ranks, is_exact) = if let Some(texts) = key.as_string_view_opt() {
            let start = |text: &[u8]| {
                let mut bytes = [0; 8];
                bytes.iter_mut().zip(text).for_each(|(to, from)| *to = *from);
                i64::from_be_bytes(bytes) ^ i64::MIN
            };
            (texts.bytes_iter().map(start).collect(), false)
        } else if let Some(wide) = key.as_primitive_opt::<Decimal128Type>() {
            let clamped = |value: &i128| (*value).clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            (wide.values().iter().map(clamped).collect(), false)
        } else {
            integers(key).map_or((vec![0; rows], false), |values| (values.into_owned(), true))
        };
        if options.descending {
            ranks.iter_mut().for_each(|rank| *rank = !*rank);
        }
        if let Some(nulls) = key.nulls().filter(|_| self.keep.required != Some(at)) {
            let rank = if options.nulls_first { i64::MIN } else { i64::MAX };
            (0..rows).filter(|row| nulls.is_null(*row)).for_each(|row| ranks[row] = rank);
        }
        (ranks, is_exact && self.keep.required == Some(at) && self.keep.order.len() == 1)
    }

    /// Drops the rows that cannot be within the limit.
    fn screen(&mut self, columns: &[ArrayRef], groups: &[usize], rows: &mut Vec<u32>) {
        let (ranks, is_exact) = self.ranks(columns);
        let rank_and_group = |row: &u32| (i128::from(ranks[*row as usize]), groups[*row as usize]);
        self.cutoffs.resize(self.group_count, i128::MAX);
        let is_single = self.keep.limit == Some(1);
        if is_single {
            for (rank, group) in rows.iter().map(rank_and_group) {
                self.cutoffs[group] = self.cutoffs[group].min(rank + 1);
            }
        }
        rows.retain(|row| {
            let (rank, group) = rank_and_group(row);
            let has_chance = rank < self.cutoffs[group];
            if has_chance && is_single && is_exact {
                self.cutoffs[group] = rank;
            }
            has_chance
        });
    }

    fn add(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        counted: Option<NullBuffer>,
    ) -> Result<()> {
        let mut rows = match counted {
            Some(counted) => counted.valid_indices().map(|row| row as u32).collect(),
            None => Vec::from_iter(0..groups.len() as u32),
        };
        if self.keep.limit.is_some() && self.keep.identity.is_empty() {
            self.screen(columns, groups, &mut rows);
        }
        if rows.is_empty() {
            return Ok(());
        }
        self.owners.extend(rows.iter().map(|row| groups[*row as usize] as u32));
        check_size(self.owners.len(), i32::MAX as usize)?;
        self.push(take_arrays(columns, &UInt32Array::from(rows), None)?)?;
        let thins = self.keep.limit.is_some() || !self.keep.identity.is_empty();
        if thins
            && self.owners.len() >= THINNED_ROWS_MIN.max(2 * self.thinned).max(self.group_count)
        {
            let all = self.select()?;
            self.store(&all, 0)?;
        }
        Ok(())
    }

    fn push(&mut self, columns: Vec<ArrayRef>) -> Result<()> {
        let fields = new_empty_array(&self.row).as_struct().fields().clone();
        let chunk = compacted(Arc::new(StructArray::try_new(fields, columns, None)?))?;
        self.bytes += chunk.get_array_memory_size();
        self.chunks.push(chunk);
        Ok(())
    }

    /// Takes out all rows, and chooses those that matter.
    fn select(&mut self) -> Result<Selection> {
        let (chunks, owners) = (std::mem::take(&mut self.chunks), std::mem::take(&mut self.owners));
        self.bytes = 0;
        let rows = match chunks.is_empty() {
            true => new_empty_array(&self.row),
            false => concat(&Vec::from_iter(chunks.iter().map(AsRef::as_ref)))?,
        };
        drop(chunks);
        let (fields, mut columns, _) = rows.as_struct().clone().into_parts();
        let (mut places, mut counts) = by_group(&owners, self.group_count);
        if !self.keep.order.is_empty() {
            let field = |&(at, options): &(usize, SortOptions)| {
                SortField::new_with_options(columns[at].data_type().clone(), options)
            };
            let keys = Vec::from_iter(self.keep.order.iter().map(|(at, _)| columns[*at].clone()));
            let keys = RowConverter::new(self.keep.order.iter().map(field).collect())?
                .convert_columns(&keys)?;
            let mut rest = places.as_mut_slice();
            for own in counts.iter().filter_map(|count| rest.split_off_mut(..*count)) {
                own.sort_by_key(|place| keys.row(*place as usize));
            }
        }
        if !self.keep.identity.is_empty() {
            let (kinds, kind_count) = self.kinds(&columns, &owners)?;
            if let Some(at) = self.keep.tally {
                let mut sums = vec![0; kind_count];
                kinds.iter().zip(&*integers(&columns[at])?).for_each(|(kind, n)| sums[*kind] += n);
                columns[at] =
                    Arc::new(Int64Array::from_iter_values(kinds.iter().map(|k| sums[*k])));
            }
            let mut is_new = vec![true; kind_count];
            places.retain(|place| std::mem::take(&mut is_new[kinds[*place as usize]]));
        }
        if !self.keep.identity.is_empty() || self.keep.limit.is_some() {
            let limit = self.keep.limit.unwrap_or(usize::MAX);
            counts.fill(0);
            places.retain(|place| {
                let count = &mut counts[owners[*place as usize] as usize];
                (*count < limit).then(|| *count += 1).is_some()
            });
        }
        Ok(Selection { rows: StructArray::try_new(fields, columns, None)?, places, counts })
    }

    /// Numbers the rows so that those of one group and identity have the same number.
    fn kinds(&self, columns: &[ArrayRef], owners: &[u32]) -> Result<(Vec<usize>, usize)> {
        let mut keys = Vec::from_iter(self.keep.identity.iter().map(|at| columns[*at].clone()));
        if self.group_count > 1 {
            keys.push(Arc::new(UInt32Array::from(owners.to_vec())));
        }
        let fields = keys.iter().map(|key| Field::new("", key.data_type().clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let (mut known, mut kinds) = (new_group_values(schema, &GroupOrdering::None)?, Vec::new());
        let mut some = Vec::new();
        for start in (0..owners.len()).step_by(THINNED_ROWS_MIN) {
            let length = THINNED_ROWS_MIN.min(owners.len() - start);
            known
                .intern(&Vec::from_iter(keys.iter().map(|k| k.slice(start, length))), &mut some)?;
            kinds.extend_from_slice(&some);
        }
        Ok((kinds, known.len()))
    }

    /// Puts back the rows of all groups after the first `gone`.
    fn store(&mut self, all: &Selection, gone: usize) -> Result<()> {
        let (start, counts) = (all.counts[..gone].iter().sum(), &all.counts[gone..]);
        let places = UInt32Array::from(all.places[start..].to_vec());
        let columns = take_arrays(all.rows.columns(), &places, None)?;
        self.cutoffs.drain(..gone.min(self.cutoffs.len()));
        let ranks = self.keep.limit.filter(|limit| *limit > 1).map(|_| self.ranks(&columns).0);
        for (group, count) in counts.iter().enumerate() {
            self.owners.resize(self.owners.len() + count, group as u32);
            if let (Some(ranks), Some(cutoff)) = (&ranks, self.cutoffs.get_mut(group))
                && Some(*count) == self.keep.limit
            {
                *cutoff = i128::from(ranks[self.owners.len() - 1]) + 1;
            }
        }
        (self.group_count, self.thinned) = (counts.len(), self.owners.len());
        self.push(columns)
    }

    fn emit(&mut self, emit: EmitTo, gives: Gives) -> Result<ArrayRef> {
        let gone = if let EmitTo::First(count) = emit { count } else { self.group_count };
        let mut all = self.select()?;
        self.store(&all, gone)?;
        let counts = &all.counts[..gone];
        let offsets = OffsetBuffer::<i32>::from_lengths(counts.iter().copied());
        let nulls = NullBuffer::from_iter(counts.iter().map(|count| *count > 0));
        let values: &dyn Array = match gives {
            Gives::Rows => &all.rows,
            Gives::Values => all.rows.column(0),
            Gives::Value => {
                let starts = counts.iter().zip(offsets.iter());
                let firsts =
                    starts.map(|(count, at)| (*count > 0).then(|| all.places[*at as usize]));
                return Ok(take(all.rows.column(0), &UInt32Array::from_iter(firsts), None)?);
            }
        };
        all.places.truncate(offsets[gone] as usize);
        list_array(offsets, take(values, &UInt32Array::from(all.places), None)?, Some(nulls))
    }
}

/// The rows' places in a stable order by group, and how many rows each group has.
fn by_group(owners: &[u32], group_count: usize) -> (Vec<u32>, Vec<usize>) {
    let mut counts = vec![0; group_count];
    owners.iter().for_each(|group| counts[*group as usize] += 1);
    let mut next = OffsetBuffer::<i32>::from_lengths(counts.iter().copied()).to_vec();
    let mut places = vec![0; owners.len()];
    for (place, group) in owners.iter().enumerate() {
        let next = &mut next[*group as usize];
        places[*next as usize] = place as u32;
        *next += 1;
    }
    (places, counts)
}

/// The same values, without the bytes of other strings that shared their buffers.
fn compacted(array: ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        nested if nested.is_nested() => {
            let data = array.to_data();
            let part = |part: &_| Ok(compacted(make_array(Clone::clone(part)))?.to_data());
            let parts = data.child_data().iter().map(part).collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(parts).build()?)
        }
        _ => array,
    })
}

/// The fields of the rows in some arrays, and for each row the place of its array.
pub fn unnested(arrays: &dyn Array) -> Result<(Vec<ArrayRef>, Vec<usize>)> {
    let (offsets, rows) = nested(arrays)?;
    let (start, mut owners) = (offsets[0] as usize, Vec::new());
    for (at, end) in offsets[1..].iter().enumerate() {
        owners.resize(*end as usize - start, at);
    }
    Ok((rows.as_struct().slice(start, owners.len()).into_parts().1, owners))
}

impl GroupsAccumulator for Keeper {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> ExecutionResult<()> {
        self.group_count = group_count;
        let required = self.keep.required.map_or(&[][..], |at| &values[at..=at]);
        Ok(self.add(values, groups, counted(required, filter))?)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> ExecutionResult<()> {
        self.group_count = group_count;
        let (columns, mut owners) = unnested(&states[0])?;
        owners.iter_mut().for_each(|owner| *owner = groups[*owner]);
        Ok(self.add(&columns, &owners, None)?)
    }

    fn state(&mut self, emit: EmitTo) -> ExecutionResult<Vec<ArrayRef>> {
        Ok(vec![self.emit(emit, Gives::Rows)?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> ExecutionResult<ArrayRef> {
        let kept = self.emit(emit, self.keep.gives)?;
        Ok(match &self.finish {
            Some(finish) => (finish.run)(&kept)?,
            None => kept,
        })
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> ExecutionResult<Vec<ArrayRef>> {
        states_of_rows(Self::new(self.keep.clone(), self.row.clone()), values, filter)
    }

    fn size(&self) -> usize {
        self.bytes + self.owners.capacity() * size_of::<u32>() + size_of_val(&self.cutoffs[..])
    }
}
