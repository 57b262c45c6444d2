//! The global mesh. It is never stored: cells, nodes and positions are computed from patches.

use std::ops::Range;
use std::sync::Arc;

use crate::axis::Axis;
use crate::coarse::{CoarseMesh, Shape, Simplified, bounds};
use crate::kershaw::kershaw;
use crate::lattice::{KINDS, Point};
use crate::patches::Patches;
use crate::ranges::RangeSet;

/// The unit cube as one patch, or the cells of a file as many, each cut by the same lattice.
#[derive(Clone)]
pub struct Mesh {
    pub(crate) axes: [Axis; 3],
    pub(crate) domain: Domain,
    cuts: u32,
}

#[derive(Clone)]
pub(crate) enum Domain {
    Cube { kershaw: f64 },
    File(Arc<Patches>),
}

/// Cells of one kind that follow each other along x in a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strip {
    pub shape: Shape,
    pub len: u32,
    pub(crate) patch: usize,
    pub(crate) kind: usize,
    pub(crate) cube: Point,
}

impl Strip {
    pub(crate) fn part(self, cells: Range<u32>) -> Self {
        let [x, y, z] = self.cube;
        Self {
            cube: [x + cells.start, y, z],
            len: cells.len() as u32,
            ..self
        }
    }
}

impl Mesh {
    pub fn cube(cells: [u32; 3], kershaw: f64) -> Self {
        Self {
            axes: cells.map(Axis::new),
            domain: Domain::Cube { kershaw },
            cuts: 1,
        }
    }

    pub fn from_coarse(coarse: &CoarseMesh) -> Self {
        Self {
            axes: [Axis::new(1); 3],
            domain: Domain::File(Arc::new(Patches::new(coarse))),
            cuts: 1,
        }
    }

    /// Halves every edge `times` times. `None` if identifiers would not fit their types.
    pub fn refined(&self, times: u32) -> Option<Self> {
        let mut fine = self.clone();
        for axis in &mut fine.axes[..self.dimension()] {
            let cells = axis.cells.checked_mul(1u32.checked_shl(times)?)?;
            *axis = Axis::new(Some(cells).filter(|&cells| cells <= 1 << 26)?);
        }
        let cubes = fine
            .axes
            .iter()
            .map(|axis| f64::from(axis.cells))
            .product::<f64>();
        (cubes * self.patches() as f64 <= 1e15).then_some(fine)
    }

    /// The next mesh for multigrid. Only the most finely cut directions coarsen, so cells tend to cubes.
    pub fn coarsened(&self) -> Option<Self> {
        let most = self.axes.iter().map(|axis| axis.cells).max()?;
        let fewest = if self.file().is_some() { 1 } else { 2 };
        let coarsens = |axis: Axis| axis.cells > fewest && 10 * axis.cells > 7 * most;
        let axes = self.axes.map(|axis| {
            if coarsens(axis) {
                axis.coarsened()
            } else {
                axis
            }
        });
        (axes != self.axes).then(|| Self {
            axes,
            ..self.clone()
        })
    }

    /// The same mesh in macro cells with at most `most_cuts` pieces an edge, if it is all of one simplex.
    /// They depend on the mesh alone, and are small enough to leave some hundreds to partition.
    pub fn in_macro_cells(&self, most_cuts: u32) -> Self {
        const FEWEST_CELLS: u64 = 512;
        let mut mesh = self.clone();
        while self.is_simplicial() && 2 * mesh.cuts <= most_cuts {
            match mesh
                .coarsened()
                .filter(|coarse| coarse.cells() >= FEWEST_CELLS)
            {
                Some(coarse) => {
                    mesh = Self {
                        cuts: 2 * mesh.cuts,
                        ..coarse.with_lattice(coarse.lattice())
                    }
                }
                None => break,
            }
        }
        mesh
    }

    /// The pieces of each edge of a macro cell; 1 for an ordinary mesh.
    pub fn cuts(&self) -> usize {
        self.cuts as usize
    }

    /// The cells that each of these stands for.
    pub fn subcells(&self) -> u64 {
        u64::from(self.cuts).pow(self.dimension() as u32)
    }

    pub fn is_simplicial(&self) -> bool {
        matches!(self.shapes(), [shape] if shape.is_simplex())
    }

    pub fn is_hexahedral(&self) -> bool {
        self.shapes() == [Shape::Hexahedron]
    }

    pub fn simplified(&self) -> Simplified {
        self.file().map(|file| file.simplified).unwrap_or_default()
    }

    pub fn is_from_file(&self) -> bool {
        self.file().is_some()
    }

    pub(crate) fn with_lattice(&self, cells: Point) -> Self {
        Self {
            axes: cells.map(Axis::new),
            ..self.clone()
        }
    }

    pub(crate) fn file(&self) -> Option<&Patches> {
        match &self.domain {
            Domain::Cube { .. } => None,
            Domain::File(patches) => Some(patches),
        }
    }

    /// The cells of the file, or 1 for the cube.
    pub fn patches(&self) -> usize {
        self.file().map_or(1, |file| file.cells.len())
    }

    pub(crate) fn patch_shape(&self, patch: usize) -> Shape {
        self.file()
            .map_or(Shape::Hexahedron, |file| file.cells[patch].shape)
    }

    /// Cubes of a patch along x, y and z.
    pub fn lattice(&self) -> Point {
        self.axes.map(|axis| axis.cells)
    }

    pub fn dimension(&self) -> usize {
        self.patch_shape(0).dimension()
    }

    /// The shapes of the patches. Refined pyramids also hold tetrahedra.
    pub fn shapes(&self) -> &[Shape] {
        self.file()
            .map_or(&[Shape::Hexahedron], |file| &file.shapes)
    }

    pub(crate) fn cells_in_patch(&self, patch: usize) -> u64 {
        match self.patch_shape(patch) {
            Shape::Hexahedron => self.lattice().map(u64::from).iter().product(),
            shape => shape.descendants(self.axes[0].cells.into()),
        }
    }

    pub fn cells(&self) -> u64 {
        (0..self.patches())
            .map(|patch| self.cells_in_patch(patch))
            .sum()
    }

    pub fn nodes(&self, order: usize) -> u64 {
        let steps = self.lattice().map(|cells| cells * order as u32);
        match self.file() {
            None => steps.iter().map(|&steps| u64::from(steps) + 1).product(),
            Some(file) => file
                .entities
                .iter()
                .map(|entity| entity.inner_points(steps[0]))
                .sum(),
        }
    }

    /// Whether any node of this order is not fixed.
    pub fn has_free_node(&self, order: usize) -> bool {
        let steps = self.lattice().map(|cells| cells * order as u32);
        match self.file() {
            None => steps.iter().all(|&steps| steps > 1),
            Some(file) => (file.entities.iter())
                .any(|entity| entity.fixed_by.is_none() && entity.inner_points(steps[0]) > 0),
        }
    }

    /// The lowest and highest corner of a box around the mesh.
    pub fn bounds(&self) -> [[f64; 3]; 2] {
        self.file().map_or([[0.0; 3], [1.0; 3]], |file| {
            bounds(file.points.iter().copied())
        })
    }

    /// About the shortest distance between two corners of a cell, along an axis.
    pub fn shortest_edge(&self) -> f64 {
        let unrefined = match &self.domain {
            Domain::Cube { kershaw } => *kershaw,
            Domain::File(file) => {
                let edges = file.cells.iter().flat_map(|cell| {
                    let pairs = cell.shape.faces().iter().flat_map(|face| face.windows(2));
                    pairs
                        .map(|pair| [0, 1].map(|end| file.points[cell.corners[pair[end]] as usize]))
                });
                let length = |[a, b]: [[f64; 3]; 2]| {
                    (0..3)
                        .map(|axis| (a[axis] - b[axis]).abs())
                        .fold(0.0, f64::max)
                };
                edges.map(length).fold(f64::INFINITY, f64::min)
            }
        };
        unrefined / f64::from(self.lattice().into_iter().fold(1, u32::max))
    }

    #[inline]
    pub(crate) fn position(&self, patch: usize, vertex: Point) -> [f64; 3] {
        match &self.domain {
            Domain::File(file) => file.position(patch, vertex, self.axes[0].cells),
            Domain::Cube { kershaw: eps } => {
                let unit = |axis: usize| {
                    f64::from(self.axes[axis].on_finest(vertex[axis]))
                        / f64::from(self.axes[axis].finest)
                };
                let point = [unit(0), unit(1), unit(2)];
                if *eps == 1.0 {
                    point
                } else {
                    kershaw(*eps, point)
                }
            }
        }
    }

    pub(crate) fn strip(&self, patch: usize, kind: usize, cube: Point, len: u32) -> Strip {
        Strip {
            shape: self.patch_shape(patch).kinds()[kind].shape,
            len,
            patch,
            kind,
            cube,
        }
    }

    /// Cell identifiers. They have gaps, and their order is the order of every sum over cells.
    pub(crate) fn ids(&self, strip: Strip) -> Range<u64> {
        let [nx, ny, nz] = self.lattice().map(u64::from);
        let [x, y, z] = strip.cube.map(u64::from);
        let patch = (strip.shape as usize * self.patches() + strip.patch) as u64;
        let first = (((patch * nz + z) * ny + y) * KINDS as u64 + strip.kind as u64) * nx + x;
        first..first + u64::from(strip.len)
    }

    /// The cell with this identifier and those after it, `most` in all, as far as its row goes.
    pub(crate) fn strip_at(&self, id: u64, most: u64) -> Strip {
        let [nx, ny, nz] = self.lattice().map(u64::from);
        if [nx, ny, nz] == [1; 3] {
            // An unrefined file has many strips, and this spares them the divisions.
            return self.strip(
                (id / KINDS as u64 % self.patches() as u64) as usize,
                0,
                [0; 3],
                1,
            );
        }
        let mut rest = id;
        let [x, kind, y, z, patch] =
            [nx, KINDS as u64, ny, nz, self.patches() as u64].map(|size| {
                let digit = rest % size;
                rest /= size;
                digit
            });
        self.strip(
            patch as usize,
            kind as usize,
            [x, y, z].map(|x| x as u32),
            most.min(nx - x) as u32,
        )
    }

    pub fn strips<'a>(&'a self, cells: &'a RangeSet) -> impl Iterator<Item = Strip> + 'a {
        cells.ranges().flat_map(move |mut ids| {
            std::iter::from_fn(move || {
                let strip =
                    (!ids.is_empty()).then(|| self.strip_at(ids.start, ids.end - ids.start))?;
                ids.start += u64::from(strip.len);
                Some(strip)
            })
        })
    }

    /// The identifiers of a patch's cells in a box of cubes, which may reach past the lattice.
    pub(crate) fn cells_in(
        &self,
        patch: usize,
        cubes: [Range<u32>; 3],
    ) -> impl Iterator<Item = Range<u64>> + '_ {
        let [xs, ys, zs] =
            [0, 1, 2].map(|axis| cubes[axis].start..cubes[axis].end.min(self.axes[axis].cells));
        let shape = self.patch_shape(patch);
        itertools::iproduct!(zs, ys, 0..shape.kinds().len()).filter_map(move |(z, y, kind)| {
            let x = shape.row_start(&shape.kinds()[kind], y, z)?.max(xs.start);
            (x < xs.end).then(|| self.ids(self.strip(patch, kind, [x, y, z], xs.end - x)))
        })
    }

    /// Equal for meshes with the same cells, positions and numbering.
    pub fn digest(&self) -> u64 {
        let mut hash = xxhash_rust::xxh3::Xxh3::new();
        let mut add = |word: u64| hash.update(&word.to_le_bytes());
        self.lattice()
            .into_iter()
            .for_each(|cells| add(cells.into()));
        match &self.domain {
            Domain::Cube { kershaw } => add(kershaw.to_bits()),
            Domain::File(file) => {
                file.points.iter().flatten().for_each(|x| add(x.to_bits()));
                file.cells
                    .iter()
                    .flat_map(|cell| cell.corners)
                    .for_each(|corner| add(corner.into()));
            }
        }
        hash.digest()
    }
}
