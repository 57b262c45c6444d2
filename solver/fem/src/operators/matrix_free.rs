//! The matrix-free operator: gather, cell kernel, scatter.

use kernels::forms::Bilinear;
use kernels::hexahedra::{Kernel, Precision, Rows};

use super::operator::Operator;
use crate::cells::{CellLoop, Combine, Corners};

pub struct MatrixFree<'w, T> {
    cell_loop: CellLoop<'w, T>,
    corners: Corners,
    kernel: Kernel<T>,
}

impl<'w, T: Precision> MatrixFree<'w, T> {
    pub fn new(
        cell_loop: CellLoop<'w, T>,
        corners: Corners,
        bilinear: Bilinear,
        points: usize,
    ) -> Self {
        Self {
            kernel: T::kernel(bilinear, cell_loop.layout.space.order(), points),
            cell_loop,
            corners,
        }
    }
}

impl<T: Precision> Operator<T> for MatrixFree<'_, T> {
    fn apply(&mut self, x: &[T], y: &mut [T]) {
        let layout = self.cell_loop.layout.clone();
        let (space, read_corners, kernel) = (&layout.space, self.corners.reader(), &self.kernel);
        self.cell_loop
            .run(y, Combine::Sum, 3 * 8, |chunk, values, corners| {
                chunk.gather(space, x, values);
                read_corners(chunk, corners);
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
