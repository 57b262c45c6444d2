//! The faces of refined cells that lie in a physical group, for loads on them.

use itertools::{Itertools, iproduct};

use crate::coarse::Shape;
use crate::entities::bits;
use crate::lattice::Point;
use crate::patches::Group;
use crate::simplex;
use crate::space::Space;

/// A triangle or a quadrilateral. An edge of a plane mesh comes as a quadrilateral of unit height, with
/// each node repeated up its side.
pub struct Facet {
    pub shape: Shape,
    /// In the order of the shape's first-order nodes.
    pub corners: Vec<[f64; 3]>,
    /// Local numbers, in the order of the shape's nodes. `None` for a node that the space lacks.
    pub nodes: Vec<Option<usize>>,
}

impl Space {
    /// For each place, the unrefined cell that it came from.
    pub fn patches(&self) -> impl Iterator<Item = usize> + '_ {
        let strips = self.mesh().strips(&self.cells);
        strips.flat_map(|strip| std::iter::repeat_n(strip.patch, strip.len as usize))
    }

    /// Visits every facet of the group that has a node here, and some more, in an order that the mesh fixes.
    pub fn for_each_facet(&self, group: &Group, mut visit: impl FnMut(Facet)) {
        let (mesh, order) = (self.mesh(), self.order() as u32);
        let Some(file) = mesh.file() else { return };
        let cuts = mesh.lattice()[0] * mesh.cuts() as u32;
        let mut is_near = vec![false; file.points.len()];
        for patch in self.patches().dedup() {
            file.cells[patch]
                .used_corners()
                .iter()
                .for_each(|&vertex| is_near[vertex as usize] = true);
        }
        for &(patch, mask) in &group.elements {
            let (patch, cell) = (patch as usize, &file.cells[patch as usize]);
            let is_face = |face: &&&[usize]| face.iter().copied().sorted().eq(bits(mask));
            let face = cell.shape.faces().iter().find(is_face);
            let Some(face) = face.filter(|face| {
                face.iter()
                    .any(|&corner| is_near[cell.corners[corner] as usize])
            }) else {
                continue;
            };
            let of_patch = cell.shape.kinds()[0].corners().collect_vec();
            let face = face.iter().map(|&corner| of_patch[corner]).collect_vec();
            let position = |point: Point| file.position(patch, point, cuts);
            let node = |point: Point| self.nodes.index_of(self.numbering.node(patch, point));
            if face.len() == 3 {
                let weights = simplex::nodes(Shape::Triangle, self.order());
                for corners in simplex::subcells(Shape::Triangle, cuts as usize) {
                    let corners = corners
                        .into_iter()
                        .map(|corner| simplex::between(&face, corner))
                        .collect_vec();
                    visit(Facet {
                        shape: Shape::Triangle,
                        nodes: weights
                            .iter()
                            .map(|&weights| node(simplex::between(&corners, weights)))
                            .collect(),
                        corners: corners.into_iter().map(position).collect(),
                    });
                }
                continue;
            }
            let is_edge = face.len() == 2;
            let [origin, along, across] = [face[0], face[1], face[if is_edge { 0 } else { 3 }]];
            let point = |i: u32, j: u32, steps: u32| {
                [0, 1, 2].map(|axis| {
                    origin[axis] * steps + along[axis] * i + across[axis] * j
                        - origin[axis] * (i + j)
                })
            };
            for (j, i) in iproduct!(0..if is_edge { 1 } else { cuts }, 0..cuts) {
                let corner = |(up, right): (u32, u32)| {
                    let [x, y, z] = position(point(i + right, j + up, cuts));
                    [x, y, if is_edge { up.into() } else { z }]
                };
                let nodes = iproduct!(0..=order, 0..=order).map(|(up, right)| {
                    node(point(order * i + right, order * j + up, order * cuts))
                });
                visit(Facet {
                    shape: Shape::Quadrilateral,
                    corners: iproduct!(0..2, 0..2).map(corner).collect(),
                    nodes: nodes.collect(),
                });
            }
        }
    }
}
