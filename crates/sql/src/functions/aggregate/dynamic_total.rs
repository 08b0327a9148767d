//! The sum of SUPER values, whose type follows from those of the numbers that it meets.

use arrow::array::{ArrayRef, AsArray};

use super::summary::Summary;
use crate::error::Result;
use crate::functions::strict;
use crate::ops::Typed;
use crate::ops::arithmetic::Arithmetic;
use crate::ops::redshift::dynamic::apply;
use crate::types::Type;
use crate::values::dynamic::Item;

/// A SUPER value that is a number.
pub struct DynamicTotal(Vec<u8>);

/// The same values, with NULL for all but numbers.
pub fn numbers(value: Vec<Typed>) -> Result<Typed> {
    strict("super_number", value, Type::Super, |a| {
        Ok(matches!(Item::of(a.bytes(0)), Item::Exact(..) | Item::Float(_))
            .then(|| a.bytes(0))
            .into())
    })
}

impl Summary for DynamicTotal {
    const NAME: &str = "dynamic_total";

    fn adder(operands: &[ArrayRef]) -> Result<impl Fn(&mut Option<Self>, usize) -> Result<()>> {
        let numbers = operands[0].as_binary_view();
        Ok(move |total: &mut Option<Self>, row: usize| match total {
            Some(total) => total.add(numbers.value(row)),
            None => Self::read(numbers.value(row)).map(|first| *total = Some(first)),
        })
    }

    fn read(bytes: &[u8]) -> Result<Self> {
        Ok(Self(bytes.to_vec()))
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.add(&other.0)
    }

    fn write(self, out: &mut Vec<u8>) {
        out.extend(self.0);
    }

    fn heap_bytes(&self) -> usize {
        self.0.capacity()
    }
}

impl DynamicTotal {
    fn add(&mut self, number: &[u8]) -> Result<()> {
        self.0 = apply(Arithmetic::Add, Item::of(&self.0), Item::of(number))?.bytes().to_vec();
        Ok(())
    }
}
