//! The matrix-free operator on triangles and tetrahedra. SIMD lanes hold different cells or macro cells.

use kernels::forms::{Bilinear, Form, Jacobian};
use kernels::simd::{Lanes, Real};
use kernels::{each, on_lanes};

use super::operator::Operator;
use crate::cells::{CellLoop, Chunk, Combine, Corners, Stencil};

pub struct Simplices<'w, T> {
    cell_loop: CellLoop<'w, T>,
    corners: Corners,
    bilinear: Bilinear,
    stencil: Stencil<T>,
}

impl<'w, T: Real> Simplices<'w, T> {
    pub fn new(cell_loop: CellLoop<'w, T>, corners: Corners, bilinear: Bilinear) -> Self {
        let space = &cell_loop.layout.space;
        let stencil = Stencil::new(space.mesh().shapes()[0], space.basis, bilinear.form);
        Self {
            cell_loop,
            corners,
            bilinear,
            stencil,
        }
    }

    /// The sum of the magnitudes in each row of the cells' matrices. No eigenvalue of the operator
    /// over this diagonal is above 1.
    pub fn l1_diagonal(&mut self, diagonal: &mut [T]) {
        self.run(None, diagonal);
    }

    fn run(&mut self, x: Option<&[T]>, y: &mut [T]) {
        let (layout, components) = (self.cell_loop.layout.clone(), self.cell_loop.components);
        let (space, materials) = (&layout.space, &self.corners.geometry.materials);
        let (read_corners, stencil, bilinear) =
            (self.corners.reader(), &self.stencil, self.bilinear);
        self.cell_loop
            .run(y, Combine::Sum, 2 + 3 * 4, |chunk, values, spare| {
                let (constants, corners) = spare.split_at_mut(2 * chunk.width);
                chunk.gather_materials(materials, constants);
                if let Some(x) = x {
                    chunk.gather(space, x, values);
                }
                read_corners(chunk, corners);
                let cells = Cells {
                    chunk,
                    corners,
                    constants,
                    stencil,
                    bilinear,
                };
                match components {
                    1 => on_lanes!(|zero: T| cells.apply::<_, 1>(zero, values, x.is_some())),
                    2 => on_lanes!(|zero: T| cells.apply::<_, 2>(zero, values, x.is_some())),
                    _ => on_lanes!(|zero: T| cells.apply::<_, 3>(zero, values, x.is_some())),
                }
            });
    }
}

impl<T: Real> Operator<T> for Simplices<'_, T> {
    fn apply(&mut self, x: &[T], y: &mut [T]) {
        self.run(Some(x), y);
    }

    fn halo_bytes(&self) -> usize {
        self.cell_loop.halo_bytes()
    }
}

struct Cells<'a, T> {
    chunk: &'a Chunk,
    corners: &'a [T],
    /// Of the materials.
    constants: &'a [T],
    stencil: &'a Stencil<T>,
    bilinear: Bilinear,
}

impl<T: Real> Cells<'_, T> {
    /// Replaces the rows `nodes * component + node` by their product with each cell's matrix, or if
    /// there is no input by the sums of that matrix's magnitudes.
    #[inline(always)]
    fn apply<V: Lanes<Real = T>, const C: usize>(
        &self,
        zero: V,
        values: &mut [T],
        has_input: bool,
    ) {
        let (width, nodes) = (self.chunk.width, self.stencil.rows.len());
        let mut blocks = vec![[[zero; C]; C]; self.stencil.distinct.len()];
        let mut u = vec![[zero.constant(1.0); C]; nodes];
        for lane in (0..self.chunk.cells).step_by(V::WIDTH) {
            self.evaluate(zero, lane, &mut blocks);
            if has_input {
                for (node, u) in u.iter_mut().enumerate() {
                    *u = each!(c in 0..C, from zero => zero.load(&values[(c * nodes + node) * width + lane..]));
                }
            } else {
                for entry in blocks.as_flattened_mut().as_flattened_mut() {
                    *entry = entry.abs();
                }
            }
            for (node, row) in self.stencil.rows.iter().enumerate() {
                let mut sums = [zero; C];
                for &[column, place] in row {
                    let (block, u) = (&blocks[usize::from(place)], &u[usize::from(column)]);
                    for d in 0..C {
                        sums = each!(c in 0..C, from zero => block[c][d].fma(u[d], sums[c]));
                    }
                }
                for (c, sum) in sums.into_iter().enumerate() {
                    sum.store(&mut values[(c * nodes + node) * width + lane..]);
                }
            }
        }
    }

    /// The distinct entries of the cells' matrices, each a block of test by trial components.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "the indices are those of the tensors"
    )]
    fn evaluate<V: Lanes<Real = T>, const C: usize>(
        &self,
        zero: V,
        lane: usize,
        blocks: &mut [[[V; C]; C]],
    ) {
        let (width, count, one) = (
            self.chunk.width,
            self.chunk.shape.corners(),
            zero.constant(1.0),
        );
        let jacobian = Jacobian::new(each!(d in 0..3 => each!(axis in 0..3 => {
            let corners = &self.corners[axis * count * width + lane..];
            match d + 1 < count {
                true => zero.load(&corners[(d + 1) * width..]) - zero.load(corners),
                false => zero.constant(f64::from(axis == 2)),
            }
        })));
        let material =
            each!(k in 0..2, from zero => zero.load(&self.constants[k * width + lane..]));
        let mass = jacobian.volume * zero.constant(self.bilinear.mass);
        for trial in 0..C {
            // What the weak form makes of each reference derivative of this component.
            let tested = each!(b in 0..3 => {
                let unit = each!(d in 0..3 => zero.constant(f64::from(d == b)));
                match C {
                    1 => [jacobian.weak_form_in(Form::Diffusion, material, one, [unit])[0]; 3],
                    _ => jacobian.weak_form_in(Form::Elasticity, material, one, each!(c in 0..3 => if c == trial { unit } else { [zero; 3] })),
                }
            });
            for test in 0..C {
                let coefficients = each!(k in 0..9, from zero => tested[k % 3][test][k / 3]);
                let mass = if test == trial { mass } else { zero };
                for (block, integrals) in blocks.iter_mut().zip(&self.stencil.distinct) {
                    let mut sum = mass * zero.splat(integrals[9]);
                    for k in 0..9 {
                        sum = coefficients[k].fma(zero.splat(integrals[k]), sum);
                    }
                    block[test][trial] = sum;
                }
            }
        }
    }
}
