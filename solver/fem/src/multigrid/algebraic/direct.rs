//! The last algebraic level, solved by its inverse. All its rows are on one rank, and the others have none.

use kernels::simd::Real;

use super::matrix::Matrix;
use crate::multigrid::cycle::CoarseSolver;

/// A pivot this far below its diagonal entry belongs to a motion that others already make, as the turn
/// of an aggregate of two nodes about their line does. It is left out.
const DEPENDENT: f64 = 1e-8;

pub struct Direct<T> {
    inverse: Vec<Vec<f64>>,
    right: Vec<T>,
    solution: Vec<T>,
}

impl<T: Real> Direct<T> {
    pub fn new<const B: usize>(matrix: &Matrix<B, B>) -> Self {
        let len = B * matrix.numbers.len();
        let mut dense = vec![vec![0.0; len]; len];
        for (row, dense) in dense.chunks_exact_mut(B).enumerate() {
            for (column, block) in matrix.rows.row(row) {
                let column = matrix
                    .numbers
                    .binary_search(&matrix.columns[column].number)
                    .expect("all rows are here");
                for (dense, entries) in dense.iter_mut().zip(block) {
                    dense[B * column..][..B].copy_from_slice(entries);
                }
            }
        }
        invert(&mut dense);
        Self {
            inverse: dense,
            right: vec![T::default(); len],
            solution: vec![T::default(); len],
        }
    }
}

/// Gauss and Jordan's elimination in place, for a matrix that is positive semidefinite.
fn invert(matrix: &mut [Vec<f64>]) {
    let diagonal: Vec<f64> = matrix.iter().enumerate().map(|(k, row)| row[k]).collect();
    for (k, first_value) in diagonal.into_iter().enumerate() {
        let mut pivot_row = matrix[k].clone();
        let pivot = std::mem::replace(&mut pivot_row[k], 1.0);
        let scale = if pivot > DEPENDENT * first_value.abs() {
            1.0 / pivot
        } else {
            0.0
        };
        pivot_row.iter_mut().for_each(|entry| *entry *= scale);
        for row in matrix.iter_mut() {
            let factor = std::mem::take(&mut row[k]);
            row.iter_mut()
                .zip(&pivot_row)
                .for_each(|(entry, other)| *entry -= factor * other);
        }
        matrix[k] = pivot_row;
    }
}

impl<T: Real> CoarseSolver<T> for Direct<T> {
    fn right(&mut self) -> &mut [T] {
        &mut self.right
    }

    fn solve(&mut self) -> &[T] {
        for (value, row) in self.solution.iter_mut().zip(&self.inverse) {
            *value = T::of(
                row.iter()
                    .zip(&self.right)
                    .map(|(entry, right)| entry * right.wide())
                    .sum(),
            );
        }
        &self.solution
    }
}
