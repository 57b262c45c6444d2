//! The matrix-free operator: gather, cell kernel, scatter.

use std::rc::Rc;

use kernels::forms::Bilinear;
use kernels::hexahedra::{Kernel, Precision, Rows};

use super::Operator;
use crate::cells::{CellLoop, Combine, Geometry};

pub struct MatrixFree<'w, T> {
    cell_loop: CellLoop<'w, T>,
    geometry: Rc<Geometry<T>>,
    kernel: Kernel<T>,
}

impl<'w, T: Precision> MatrixFree<'w, T> {
    pub fn new(
        cell_loop: CellLoop<'w, T>,
        geometry: Rc<Geometry<T>>,
        bilinear: Bilinear,
        points: usize,
    ) -> Self {
        Self {
            kernel: T::kernel(bilinear, cell_loop.layout.space.order(), points),
            cell_loop,
            geometry,
        }
    }
}

impl<T: Precision> Operator<T> for MatrixFree<'_, T> {
    fn apply(&mut self, x: &[T], y: &mut [T]) {
        let layout = self.cell_loop.layout.clone();
        let (space, vertices, positions, kernel) = (
            &layout.space,
            &self.geometry.layout.space,
            &self.geometry.positions[..],
            &self.kernel,
        );
        self.cell_loop
            .run(y, Combine::Sum, 3 * 8, |chunk, values, corners| {
                chunk.gather(space, x, values);
                chunk.gather(vertices, positions, corners);
                kernel.apply(Rows {
                    width: chunk.width,
                    cells: chunk.cells,
                    corners,
                    values,
                });
            });
    }

    fn halo_bytes(&self) -> usize {
        self.cell_loop.halo_bytes()
    }
}
