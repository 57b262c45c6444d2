//! The matrix-free operator: gather, cell kernel, scatter.

use std::rc::Rc;

use kernels::forms::Bilinear;
use kernels::hexahedra::{Kernel, Precision, Rows};

use super::Operator;
use crate::cells::{Combine, Geometry, Sweep};

pub struct MatrixFree<'w, T> {
    sweep: Sweep<'w, T>,
    geometry: Rc<Geometry<T>>,
    kernel: Kernel<T>,
}

impl<'w, T: Precision> MatrixFree<'w, T> {
    pub fn new(
        sweep: Sweep<'w, T>,
        geometry: Rc<Geometry<T>>,
        bilinear: Bilinear,
        points: usize,
    ) -> Self {
        Self {
            kernel: T::kernel(bilinear, sweep.layout.space.order(), points),
            sweep,
            geometry,
        }
    }
}

impl<T: Precision> Operator<T> for MatrixFree<'_, T> {
    fn apply(&mut self, x: &[T], y: &mut [T]) {
        let layout = self.sweep.layout.clone();
        let (space, vertices, positions, kernel) = (
            &layout.space,
            &self.geometry.layout.space,
            &self.geometry.positions[..],
            &self.kernel,
        );
        self.sweep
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
        self.sweep.halo_bytes()
    }
}
