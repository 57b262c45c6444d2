//! Fluxes and tractions: ∫ t·v over the facets of physical groups.
//!
//! Every rank adds all the facets at its nodes, in the mesh's order, so no message is needed.

use kernels::simd::{cross, dot};
use mesh::{Facet, Shape, Space};

use crate::cells::Element;

/// Adds each group's load, times `amplitude`, to a vector on `space`.
pub fn add(
    space: &Space,
    loads: &[(usize, [f64; 3])],
    amplitude: f64,
    points: usize,
    vector: &mut [f64],
) {
    let tables = [Shape::Triangle, Shape::Quadrilateral].map(|shape| {
        let element = Element::new(shape, space.order(), points);
        (
            element.dense().swap_remove(0),
            Element::new(shape, 1, points).dense(),
            element.weights,
        )
    });
    for (group, load) in loads {
        space.for_each_facet(
            &space.mesh().groups()[*group],
            |Facet {
                 shape,
                 corners,
                 nodes,
             }| {
                let (basis, geometry, weights) =
                    &tables[usize::from(shape == Shape::Quadrilateral)];
                for (point, weight) in weights.iter().enumerate() {
                    let [along, across] = [1, 2].map(|d| {
                        let derivatives = geometry[d].row(point);
                        [0, 1, 2].map(|axis| {
                            corners
                                .iter()
                                .zip(derivatives)
                                .map(|(corner, derivative)| corner[axis] * derivative)
                                .sum::<f64>()
                        })
                    });
                    let normal = cross(along, across);
                    let area = amplitude * weight * dot(normal, normal).sqrt();
                    for (node, value) in nodes.iter().zip(basis.row(point)) {
                        let Some(node) = node else { continue };
                        for (component, load) in
                            vector.chunks_exact_mut(space.nodes.len()).zip(load)
                        {
                            component[*node] += area * value * load;
                        }
                    }
                }
            },
        );
    }
}
