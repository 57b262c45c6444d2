//! From one basis to another on the same cells.

use std::rc::Rc;

use kernels::simd::Real;
use mesh::Shape;

use super::cell_loop::{CellLoop, Combine};
use super::element::interpolation;
use super::small_matrix::SmallMatrix;
use crate::layout::{Layout, Network};
use crate::threads::take;

pub struct Interpolation<'w, T> {
    from: Rc<Layout>,
    pub cell_loop: CellLoop<'w, T>,
    tables: Vec<(Shape, SmallMatrix<T>)>,
    combine: Combine,
}

impl<'w, T: Real> Interpolation<'w, T> {
    /// Going down, it is the transpose of going up, with shared nodes counted in every cell.
    pub fn new(
        network: Network<'w>,
        from: &Rc<Layout>,
        to: &Rc<Layout>,
        components: usize,
    ) -> Self {
        let (a, b) = (from.space.basis, to.space.basis);
        let is_up = a.steps() < b.steps();
        let table = |shape| {
            if is_up {
                SmallMatrix::new(&interpolation(shape, a, b))
            } else {
                SmallMatrix::transposed(&interpolation(shape, b, a))
            }
        };
        let tables = to
            .space
            .shapes
            .iter()
            .map(|&(shape, _)| (shape, table(shape)))
            .collect();
        Self {
            from: from.clone(),
            cell_loop: CellLoop::new(network, to, components),
            tables,
            combine: if is_up { Combine::Last } else { Combine::Sum },
        }
    }

    pub fn apply(&mut self, input: &[T], output: &mut [T]) {
        let (from, tables, components) =
            (&self.from.space, &self.tables, self.cell_loop.components);
        let spare_rows = components * from.width
            + tables
                .iter()
                .map(|(_, table)| table.spare_rows())
                .max()
                .unwrap_or(0);
        self.cell_loop.run(
            output,
            self.combine,
            spare_rows,
            |chunk, rows, mut spare| {
                let (_, table) = tables
                    .iter()
                    .find(|(shape, _)| *shape == chunk.shape)
                    .expect("a table for each shape");
                let nodal = take(&mut spare, components * table.inputs() * chunk.width);
                chunk.gather(from, input, nodal);
                table.apply(chunk.width, nodal, rows, spare);
            },
        );
    }
}
