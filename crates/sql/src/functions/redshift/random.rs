//! Random numbers, which after `SET seed` are those of the C library that Redshift uses.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::Float64Array;

use super::Kernel::Expand;
use super::{Table, invalid};
use crate::error::Result;
use crate::ops::kernel::Call;
use crate::types::Type;

/// Each number is the sum of those this far back.
const LAGS: [usize; 2] = [31, 3];
const DISCARDED: usize = 310;

pub const TABLE: Table = &[(
    "random() double",
    Expand(|args, facts| {
        let seeded = facts.random.clone();
        Ok(Call::new("random", Type::Double).volatile().batches(args, move |batch| {
            let draw = |_| seeded.as_ref().map_or_else(rand::random, SeededRandom::draw);
            Ok(Arc::new(Float64Array::from_iter_values((0..batch.rows).map(draw))))
        }))
    }),
)];

/// A session's sequence. Clones draw from the same one.
#[derive(Clone, Debug)]
pub struct SeededRandom(Arc<Mutex<[u32; LAGS[0]]>>);

impl SeededRandom {
    pub fn new(seed: f64) -> Result<Self> {
        if !(-1.0..=1.0).contains(&seed) {
            return Err(invalid(format!("{seed} is outside the valid range for seed (-1 .. 1)")));
        }
        let modulus = i64::from(i32::MAX);
        let mut word = Some((seed * modulus as f64) as i64).filter(|it| *it != 0).unwrap_or(1);
        let mut recent = std::array::from_fn(|_| {
            let next = (word * 16_807).rem_euclid(modulus);
            std::mem::replace(&mut word, next) as u32
        });
        recent.rotate_left(LAGS[1]);
        let sequence = Self(Arc::new(Mutex::new(recent)));
        for _ in 0..DISCARDED {
            sequence.draw();
        }
        Ok(sequence)
    }

    fn draw(&self) -> f64 {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let next = recent[0].wrapping_add(recent[LAGS[0] - LAGS[1]]);
        recent[0] = next;
        recent.rotate_left(1);
        f64::from(next >> 1) / f64::from(1_u32 << 31)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers are glibc's, after `srandom(1)`.
    #[test]
    fn clones_continue_the_c_librarys_sequence() {
        let sequence = SeededRandom::new(0.0).unwrap();
        let drawn = [sequence.draw(), sequence.clone().draw(), sequence.draw()];
        assert_eq!(
            drawn.map(|it| (it * 2_f64.powi(31)) as u32),
            [1_804_289_383, 846_930_886, 1_681_692_777]
        );
    }
}
