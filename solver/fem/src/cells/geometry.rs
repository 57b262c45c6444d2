//! Where a rank's cells lie.

use std::rc::Rc;

use kernels::simd::Real;
use mesh::Space;

use super::chunk::Chunk;
use super::interpolation::Interpolation;
use crate::layout::{Layout, Network};
use crate::problem::Problem;
use crate::vector::Vector;

/// The positions of a rank's vertices: a vector with three components on a first-order layout.
pub struct Geometry {
    pub layout: Rc<Layout>,
    pub positions: Vector<f64>,
    /// At each place. Empty where all is of the standard material.
    pub materials: Vec<[f64; 2]>,
}

impl Geometry {
    pub fn new(layout: &Rc<Layout>, problem: &Problem) -> Self {
        Self {
            layout: layout.clone(),
            positions: Self::positions(&layout.space),
            materials: problem.materials(&layout.space),
        }
    }

    /// Lends the position of each node of a layout on the same cells.
    pub fn at_nodes<R>(
        &self,
        network: Network,
        layout: &Rc<Layout>,
        work: impl FnOnce(&dyn Fn(usize) -> [f64; 3]) -> R,
    ) -> R {
        let (mut raised, len) = (None, layout.nodes());
        if layout.space.basis.steps() > 1 {
            let positions = raised.insert(Vector::new(3 * len));
            Interpolation::new(network, &self.layout, layout, 3).apply(&self.positions, positions);
        }
        let positions = raised.as_deref().unwrap_or(&self.positions);
        work(&|node| [0, 1, 2].map(|axis| positions[axis * len + node]))
    }

    pub fn positions(space: &Space) -> Vector<f64> {
        let (len, mut positions) = (space.nodes.len(), Vector::new(3 * space.nodes.len()));
        let values = &mut positions[..];
        space.for_each_vertex(|node, [x, y, z]| {
            (values[node], values[len + node], values[2 * len + node]) = (x, y, z)
        });
        positions
    }
}

/// Where a cell kernel finds its corners.
#[derive(Clone)]
pub struct Corners {
    pub geometry: Rc<Geometry>,
    /// An origin and a factor, for work on a mesh of unit size. Only double precision can do without.
    pub scaling: Option<([f64; 3], f64)>,
}

impl Corners {
    /// Fills a chunk's rows `corners * axis + corner`.
    pub fn reader<T: Real>(&self) -> impl Fn(&Chunk, &mut [T]) + Sync {
        let (space, positions, scaling) = (
            &self.geometry.layout.space,
            &self.geometry.positions[..],
            self.scaling,
        );
        move |chunk, rows| match scaling {
            Some(scaling) => chunk.gather_scaled(space, positions, scaling, rows),
            None => chunk.gather(space, positions, bytemuck::cast_slice_mut(rows)),
        }
    }
}
