//! Global node numbers: dense, 64-bit, and the same at every rank count.

use std::ops::Range;

use crate::coarse::Shape;
use crate::entities::support;
use crate::lattice::{Point, add};
use crate::mesh::{Mesh, Strip};
use crate::ranges::{RangeSet, straight_runs};
use crate::simplex;

pub struct Numbering {
    mesh: Mesh,
    order: u32,
    /// For a file, each entity's first node, and the total.
    firsts: Vec<u64>,
    /// Node offsets, by patch shape and kind.
    offsets: [Vec<Vec<Point>>; 6],
    /// For an unrefined file at order 1 or 2, where no entity has two nodes: by shape, the entity of each.
    masks: Option<[Vec<u8>; 6]>,
}

/// Where a cell's nodes lie in a cube that is `steps` wide. Tensor shapes count along x first.
fn node_offsets(shape: Shape, corners: Vec<Point>, steps: usize) -> Vec<Point> {
    let last = steps as u32;
    match shape {
        Shape::Quadrilateral | Shape::Hexahedron => {
            let depth = if shape.dimension() == 3 { last } else { 0 };
            itertools::iproduct!(0..=depth, 0..=last, 0..=last)
                .map(|(z, y, x)| [x, y, z])
                .collect()
        }
        Shape::Triangle | Shape::Tetrahedron => {
            let nodes = simplex::nodes(shape, steps).into_iter();
            nodes
                .map(|weights| simplex::between(&corners, weights))
                .collect()
        }
        Shape::Prism | Shape::Pyramid => corners,
    }
}

impl Numbering {
    /// For a mesh of macro cells, `order` is the steps from node to node along an edge of one.
    pub fn new(mesh: &Mesh, order: usize) -> Self {
        let offsets: [Vec<Vec<Point>>; 6] = Shape::ALL.map(|shape| {
            let kinds = shape.kinds().iter().enumerate();
            kinds
                .map(|(index, kind)| {
                    let mut corners: Vec<Point> = kind.corners().collect();
                    // How a tetrahedron refines depends on the order of its corners. Three kinds have two
                    // swapped to make their volume positive, and need this turn to refine as the lattice does.
                    if mesh.cuts() > 1 && index >= 3 {
                        corners[1..].rotate_right(1);
                    }
                    node_offsets(kind.shape, corners, order)
                })
                .collect()
        });
        let order = order as u32;
        let masks = (mesh.is_from_file() && mesh.lattice()[0] == 1 && order <= 2).then(|| {
            let of_shape = |shape: Shape| {
                offsets[shape as usize][0]
                    .iter()
                    .map(|&point| support(&shape.weights(point, order)))
                    .collect()
            };
            Shape::ALL.map(of_shape)
        });
        let mut firsts = vec![0];
        for (index, entity) in mesh
            .file()
            .iter()
            .flat_map(|file| &file.entities)
            .enumerate()
        {
            firsts.push(firsts[index] + entity.inner_points(order * mesh.axes[0].cells));
        }
        Self {
            mesh: mesh.clone(),
            order,
            firsts,
            offsets,
            masks,
        }
    }

    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// The node at a point of the lattice that has `order` steps a cell.
    #[inline]
    pub(crate) fn node(&self, patch: usize, point: Point) -> u64 {
        let (cells, order) = (self.mesh.lattice(), self.order);
        if let Some(file) = self.mesh.file() {
            let (entity, index) = file.locate(patch, point, order * cells[0], order);
            return self.firsts[entity] + index;
        }
        // A line holds the cells' end nodes, then all their first inner nodes, and so on.
        let (cell, inner) = (point[0] / order, point[0] % order);
        let along = inner * cells[0] + u32::from(inner > 0) + cell;
        let [nx, ny, _] = cells.map(|cells| u64::from(cells * order) + 1);
        (u64::from(point[2]) * ny + u64::from(point[1])) * nx + u64::from(along)
    }

    /// The lattice points of the nodes of a strip's first cell.
    pub(crate) fn points(&self, cell: Strip) -> impl Iterator<Item = Point> + '_ {
        let origin = cell.cube.map(|x| x * self.order);
        self.offsets[self.mesh.patch_shape(cell.patch) as usize][cell.kind]
            .iter()
            .map(move |&offset| add(origin, offset))
    }

    pub(crate) fn nodes(&self, cell: Strip) -> impl Iterator<Item = u64> + '_ {
        self.points(cell)
            .map(move |point| self.node(cell.patch, point))
    }

    /// Cuts cells into *segments*, along which each node's number grows by one from cell to cell.
    /// Gives each with the nodes of its first cell.
    pub(crate) fn segments(&self, cells: &RangeSet, mut found: impl FnMut(Strip, &[u64])) {
        let mut nodes = Vec::new();
        for strip in self.mesh.strips(cells) {
            if strip.shape.is_tensor() && strip.len > 1 {
                let nodes = |x: u32| self.nodes(strip.part(x..x + 1)).collect::<Vec<_>>();
                straight_runs(strip.len, 1, nodes, |run, nodes| {
                    found(strip.part(run), nodes)
                });
                continue;
            }
            for cell in (0..strip.len).map(|x| strip.part(x..x + 1)) {
                nodes.clear();
                match self.masks.as_ref().zip(self.mesh.file()) {
                    Some((masks, file)) => {
                        let masks = masks[cell.shape as usize].iter();
                        nodes.extend(masks.map(|&mask| self.firsts[file.entity(cell.patch, mask)]))
                    }
                    None => nodes.extend(self.nodes(cell)),
                }
                found(cell, &nodes);
            }
        }
    }

    pub(crate) fn nodes_of(&self, cells: &RangeSet) -> RangeSet {
        let mut ranges = Vec::new();
        self.segments(cells, |segment, nodes| {
            ranges.extend(
                nodes
                    .iter()
                    .map(|&node| node..node + u64::from(segment.len)),
            )
        });
        ranges.into_iter().collect()
    }

    /// Which boundary condition fixes a node of a mesh file.
    pub fn fixed_by(&self, node: u64) -> Option<usize> {
        let entity = self.firsts.partition_point(|&first| first <= node) - 1;
        self.mesh.file()?.entities[entity].fixed_by.map(usize::from)
    }

    /// Ranges of boundary nodes that cover all those in `nodes`.
    pub(crate) fn boundary_near(&self, nodes: Range<u64>) -> Vec<Range<u64>> {
        if let Some(file) = self.mesh.file() {
            let first = self.firsts.partition_point(|&first| first <= nodes.start) - 1;
            let entities =
                (first..file.entities.len()).take_while(|&entity| self.firsts[entity] < nodes.end);
            let outer = entities.filter(|&entity| file.entities[entity].fixed_by.is_some());
            return outer
                .map(|entity| self.firsts[entity]..self.firsts[entity + 1])
                .collect();
        }
        let [nx, ny, nz] = self
            .mesh
            .lattice()
            .map(|cells| u64::from(cells * self.order) + 1);
        let far_end = u64::from(self.mesh.axes[0].cells);
        let ends = |line: u64| {
            let (start, y, z) = (line * nx, line % ny, line / ny);
            let is_outer = y == 0 || z == 0 || y == ny - 1 || z == nz - 1;
            [
                start..start + if is_outer { nx } else { 1 },
                start + far_end..start + far_end + 1,
            ]
        };
        (nodes.start / nx..nodes.end.div_ceil(nx))
            .flat_map(ends)
            .collect()
    }
}
