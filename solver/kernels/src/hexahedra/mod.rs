//! The matrix-free cell kernel on trilinear hexahedra, compiled for each order and precision.
//!
//! Geometry is recomputed from the corners at each point, which is cheaper than loading it.
#![allow(
    clippy::needless_range_loop,
    reason = "the indices are those of the tensors"
)]

mod factorised;
mod first_order;
mod line;
mod rule;
mod trilinear;

use crate::forms::{Bilinear, Form};
use crate::on_lanes;
use crate::simd::{Column, Lanes, Real};
use rule::Rule;
use trilinear::Trilinear;

/// Cells side by side: each row holds one quantity of every cell.
pub struct Rows<'a, T> {
    /// The length of a row: a multiple of 16.
    pub width: usize,
    /// How many of the cells are in use.
    pub cells: usize,
    /// Row `8 * axis + corner`. Corners and nodes count along x first.
    pub corners: &'a [T],
    /// Row `nodes * component + node`. The kernel replaces u by its product with the cell's matrix.
    pub values: &'a mut [T],
}

pub struct Kernel<T> {
    rule: Rule<T>,
    run: fn(&Self, Rows<T>),
}

/// The precisions that kernels are compiled for.
pub trait Precision: Real {
    /// Orders go from 1 to 8 with one more point than that, or in double precision two more.
    fn kernel(bilinear: Bilinear, order: usize, points: usize) -> Kernel<Self>;
}

macro_rules! compile {
    ($real:ty: $(($nodes:literal, $points:literal))*) => {
        impl Precision for $real {
            fn kernel(bilinear: Bilinear, order: usize, points: usize) -> Kernel<Self> {
                let run = match (bilinear.form, order + 1, points) {
                    $(
                        (Form::Diffusion, $nodes, $points) => Kernel::sized::<1, $nodes, $points>,
                        (Form::Elasticity, $nodes, $points) => Kernel::sized::<3, $nodes, $points>,
                    )*
                    _ => panic!("no kernel of order {order} with {points} points"),
                };
                Kernel { rule: Rule::new(bilinear, order, points), run }
            }
        }
    };
}

compile!(f32: (2, 2) (3, 3) (4, 4) (5, 5) (6, 6) (7, 7) (8, 8) (9, 9));
compile!(f64: (2, 2) (3, 3) (4, 4) (5, 5) (6, 6) (7, 7) (8, 8) (9, 9)
              (2, 3) (3, 4) (4, 5) (5, 6) (6, 7) (7, 8) (8, 9) (9, 10));

impl<T: Real> Kernel<T> {
    pub fn apply(&self, rows: Rows<T>) {
        (self.run)(self, rows);
    }

    fn sized<const C: usize, const N: usize, const Q: usize>(&self, rows: Rows<T>) {
        on_lanes!(|zero: T| self.cells::<_, C, N, Q>(zero, rows));
    }

    #[inline(always)]
    fn cells<V: Lanes<Real = T>, const C: usize, const N: usize, const Q: usize>(
        &self,
        zero: V,
        rows: Rows<T>,
    ) {
        let Rows {
            width,
            cells,
            corners,
            values,
        } = rows;
        let (mut cell, mut workspace) = (
            Trilinear::blank(zero),
            factorised::Workspace::<V, C, Q>::blank(zero),
        );
        for lane in (0..cells).step_by(V::WIDTH) {
            let nodal = Column::new(zero, &mut values[lane..], width, C * N * N * N);
            cell.set(
                &Column::new(zero, &corners[lane..], width, 3 * 8),
                &self.rule.line.points,
            );
            if const { N == 2 } {
                self.rule.first_order::<V, C, Q>(&mut cell, nodal);
            } else {
                self.rule
                    .factorised::<V, C, N, Q>(&mut cell, nodal, &mut workspace);
            }
        }
    }
}
