//! The cells of a mesh file as patches to refine, with the vertices, edges and faces that join them.

use itertools::Itertools;

use crate::coarse::{Cell, CoarseMesh, Shape, bounds};
use crate::lattice::Point;

const NONE: u32 = u32::MAX;

/// Every rank holds these. They are ordered so that near patches have near numbers.
pub(crate) struct Patches {
    pub cells: Vec<Cell>,
    /// Each patch's place in the file.
    pub file_index: Vec<u32>,
    pub points: Vec<[f64; 3]>,
    /// The patches at vertex `v` are `around[around_start[v]..around_start[v + 1]]`.
    around: Vec<u32>,
    around_start: Vec<usize>,
    /// Vertices, edges, faces and insides, numbered as the patches first meet them.
    pub entities: Vec<Entity>,
    /// For each patch, its entities in the order of `Outline::masks`.
    entities_of: Vec<u32>,
    entities_start: Vec<usize>,
    outlines: [Outline; 6],
}

#[derive(Clone, Copy)]
pub(crate) struct Entity {
    form: Form,
    pub on_boundary: bool,
}

#[derive(Clone, Copy)]
enum Form {
    Vertex,
    Edge,
    Inside(Shape),
}

impl Entity {
    pub fn inner_points(self, steps: u32) -> u64 {
        match self.form {
            Form::Vertex => 1,
            Form::Edge => u64::from(steps) - 1,
            Form::Inside(shape) => shape.inner_points(steps),
        }
    }
}

/// A shape's entities, each as a bit mask of corners, with the inside last.
struct Outline {
    masks: Vec<u8>,
    slot_of_mask: [u8; 256],
    facets: Vec<u8>,
}

impl Outline {
    fn new(shape: Shape) -> Self {
        let mask = |corners: &[usize]| corners.iter().map(|corner| 1 << corner).sum::<u8>();
        let facets: Vec<u8> = shape.faces().iter().map(|face| mask(face)).collect();
        let edges = shape
            .faces()
            .iter()
            .flat_map(|face| face.iter().circular_tuple_windows());
        let masks: Vec<u8> = (0..shape.corners())
            .map(|corner| 1 << corner)
            .chain(edges.map(|(&a, &b)| mask(&[a, b])))
            .chain(facets.iter().copied())
            .chain([u8::MAX >> (8 - shape.corners())])
            .unique()
            .collect();
        let mut slot_of_mask = [0; 256];
        for (slot, &mask) in masks.iter().enumerate() {
            slot_of_mask[usize::from(mask)] = slot as u8;
        }
        Self {
            masks,
            slot_of_mask,
            facets,
        }
    }
}

fn bits(mask: u8) -> impl Iterator<Item = usize> + Clone {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rests
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

/// The corners that have a share in a point, as a mask.
fn support(weights: &[f64; 8]) -> u8 {
    (0..8)
        .map(|corner| u8::from(weights[corner] != 0.0) << corner)
        .sum()
}

impl Patches {
    pub fn new(coarse: &CoarseMesh) -> Self {
        let file_index = spatial_order(coarse);
        let mut cells: Vec<Cell> = file_index
            .iter()
            .map(|&cell| turned_to_refine_well(coarse, coarse.cells[cell as usize]))
            .collect();
        let (mut points, mut renumbered) = (Vec::new(), vec![NONE; coarse.points.len()]);
        let mut around_start = vec![0; coarse.points.len() + 2];
        for cell in &mut cells {
            for corner in &mut cell.corners[..cell.shape.corners()] {
                let number = &mut renumbered[*corner as usize];
                if *number == NONE {
                    *number = points.len() as u32;
                    points.push(coarse.points[*corner as usize]);
                }
                *corner = *number;
                around_start[*corner as usize + 2] += 1;
            }
        }
        for vertex in 1..around_start.len() {
            around_start[vertex] += around_start[vertex - 1];
        }
        let mut around = vec![0; around_start[around_start.len() - 1]];
        for (patch, cell) in cells.iter().enumerate() {
            for &corner in cell.used_corners() {
                let next = &mut around_start[corner as usize + 1];
                around[*next] = patch as u32;
                *next += 1;
            }
        }
        let mut patches = Self {
            cells,
            file_index,
            points,
            around,
            around_start,
            entities: Vec::new(),
            entities_of: Vec::new(),
            entities_start: Vec::new(),
            outlines: Shape::ALL.map(Outline::new),
        };
        patches.find_entities();
        patches
    }

    pub fn around(&self, vertex: u32) -> &[u32] {
        &self.around[self.around_start[vertex as usize]..self.around_start[vertex as usize + 1]]
    }

    fn find_entities(&mut self) {
        struct Known {
            vertices: [u32; 4],
            entity: u32,
            next: u32,
        }
        // Each entity is listed at its least connected vertex, with the others of as many vertices.
        // So the lists to search stay short.
        let (mut known, mut first) = (Vec::<Known>::new(), vec![[NONE; 4]; self.points.len()]);
        let (mut entities, mut entities_of, mut uses) = (Vec::new(), Vec::new(), Vec::<u8>::new());
        for cell in &self.cells {
            self.entities_start.push(entities_of.len());
            let masks = &self.outlines[cell.shape as usize].masks;
            let mut create = |form, uses: &mut Vec<u8>| {
                entities.push(Entity {
                    form,
                    on_boundary: false,
                });
                uses.push(0);
                entities.len() as u32 - 1
            };
            for &mask in &masks[..masks.len() - 1] {
                let (mut vertices, count) = ([NONE; 4], mask.count_ones() as usize);
                vertices
                    .iter_mut()
                    .set_from(bits(mask).map(|corner| cell.corners[corner]));
                vertices.sort_unstable();
                let home = vertices[..count]
                    .iter()
                    .min_by_key(|&&vertex| self.around(vertex).len());
                let first = &mut first[*home.expect("an entity has a vertex") as usize][count - 1];
                let mut at = *first;
                while at != NONE && known[at as usize].vertices != vertices {
                    at = known[at as usize].next;
                }
                if at == NONE {
                    let forms = [
                        Form::Vertex,
                        Form::Edge,
                        Form::Inside(Shape::Triangle),
                        Form::Inside(Shape::Quadrilateral),
                    ];
                    at = known.len() as u32;
                    known.push(Known {
                        vertices,
                        entity: create(forms[count - 1], &mut uses),
                        next: *first,
                    });
                    *first = at;
                }
                let entity = known[at as usize].entity;
                uses[entity as usize] = uses[entity as usize].saturating_add(1);
                entities_of.push(entity);
            }
            entities_of.push(create(Form::Inside(cell.shape), &mut uses));
        }
        for (cell, &start) in self.cells.iter().zip(&self.entities_start) {
            let outline = &self.outlines[cell.shape as usize];
            let entity = |mask: u8| {
                entities_of[start + usize::from(outline.slot_of_mask[usize::from(mask)])] as usize
            };
            for &facet in outline
                .facets
                .iter()
                .filter(|&&facet| uses[entity(facet)] == 1)
            {
                for &mask in outline.masks.iter().filter(|&&mask| mask & facet == mask) {
                    entities[entity(mask)].on_boundary = true;
                }
            }
        }
        (self.entities, self.entities_of) = (entities, entities_of);
    }

    /// The entity that holds a lattice point, and the point's number in it. Both are the same from
    /// every patch, because edges and faces are oriented by their vertex numbers.
    pub fn locate(&self, patch: usize, point: Point, steps: u32, order: u32) -> (usize, u64) {
        let cell = &self.cells[patch];
        let entity_at = |mask: u8| {
            let slot = self.outlines[cell.shape as usize].slot_of_mask[usize::from(mask)];
            self.entities_of[self.entities_start[patch] + usize::from(slot)] as usize
        };
        if cell.shape.holds_inside(point, steps) {
            let inside = entity_at(u8::MAX >> (8 - cell.shape.corners()));
            return (inside, cell.shape.inner_index(point, steps, order));
        }
        let weights = cell.shape.weights(point, steps);
        let mask = support(&weights);
        let entity = entity_at(mask);
        let vertex = |corner: &usize| cell.corners[*corner];
        let along = |weight: f64| (weight * f64::from(steps) + 0.5) as u32;
        let lowest = || bits(mask).min_by_key(vertex).expect("weights sum to one");
        let index = match self.entities[entity].form {
            Form::Vertex => 0,
            Form::Edge => u64::from(along(1.0 - weights[lowest()])) - 1,
            Form::Inside(Shape::Triangle) => {
                let highest = bits(mask).max_by_key(vertex).expect("weights sum to one");
                let point = [along(1.0 - weights[lowest()]), along(weights[highest]), 0];
                Shape::Triangle.inner_index(point, steps, 1)
            }
            Form::Inside(square) => {
                let is_face = |face: &&&[usize]| face.iter().all(|corner| mask >> corner & 1 == 1);
                let face = cell
                    .shape
                    .faces()
                    .iter()
                    .find(is_face)
                    .expect("the mask is a face");
                let origin = face
                    .iter()
                    .position_min_by_key(|corner| vertex(corner))
                    .unwrap_or(0);
                let [mut a, far, mut b] = [1, 2, 3].map(|turn| face[(origin + turn) % 4]);
                if vertex(&a) > vertex(&b) {
                    (a, b) = (b, a);
                }
                let [x, y] = [a, b].map(|side| along(weights[side] + weights[far]));
                square.inner_index([x, y, 0], steps, 1)
            }
        };
        (entity, index)
    }

    /// Summed in order of vertex number, so that every patch gives the same bits.
    pub fn position(&self, patch: usize, point: Point, steps: u32) -> [f64; 3] {
        let cell = &self.cells[patch];
        let weights = cell.shape.weights(point, steps);
        if let Some(corner) = weights.iter().position(|&weight| weight == 1.0) {
            return self.points[cell.corners[corner] as usize];
        }
        let mut shares: [_; 8] =
            std::array::from_fn(|corner| (cell.corners[corner], weights[corner]));
        shares.sort_unstable_by_key(|&(vertex, _)| vertex);
        shares.iter().filter(|(_, weight)| *weight != 0.0).fold(
            [0.0; 3],
            |sum, &(vertex, weight)| {
                [0, 1, 2].map(|axis| sum[axis] + weight * self.points[vertex as usize][axis])
            },
        )
    }

    /// The same point in the lattices of the other patches that touch it.
    pub fn images(
        &self,
        patch: usize,
        point: Point,
        steps: u32,
    ) -> impl Iterator<Item = (usize, Point)> + '_ {
        let cell = &self.cells[patch];
        let weights = cell.shape.weights(point, steps);
        let corners = bits(support(&weights));
        let lists = corners
            .clone()
            .map(|corner| self.around(cell.corners[corner]));
        let candidates = lists
            .min_by_key(|list| list.len())
            .unwrap_or_default()
            .iter();
        candidates
            .map(|&other| other as usize)
            .filter(move |&other| other != patch)
            .filter_map(move |other| {
                let Cell {
                    shape,
                    corners: vertices,
                } = self.cells[other];
                let mut image = [0.0; 3];
                for corner in corners.clone() {
                    let there = vertices
                        .iter()
                        .position(|&vertex| vertex == cell.corners[corner])?;
                    let at = shape.kinds()[0].corners().nth(there)?;
                    image = [0, 1, 2]
                        .map(|axis| image[axis] + weights[corner] * f64::from(at[axis] * steps));
                }
                Some((other, image.map(|x| x.round() as u32)))
            })
    }
}

/// Refining a tetrahedron joins the middles of its edges 0-2 and 1-3. The shortest of the three
/// ways to do that gives the best-shaped cells.
fn turned_to_refine_well(coarse: &CoarseMesh, cell: Cell) -> Cell {
    if cell.shape != Shape::Tetrahedron {
        return cell;
    }
    let turns = [0, 1, 2].map(|turn| {
        let mut turned = cell;
        turned.corners[1..4].rotate_left(turn);
        turned
    });
    let diagonal = |cell: &Cell| {
        let [a, b, c, d] = [0, 1, 2, 3].map(|corner| coarse.points[cell.corners[corner] as usize]);
        (0..3)
            .map(|axis| a[axis] + c[axis] - b[axis] - d[axis])
            .map(|side| side * side)
            .sum::<f64>()
    };
    turns
        .into_iter()
        .min_by(|a, b| diagonal(a).total_cmp(&diagonal(b)))
        .unwrap_or(cell)
}

/// The cells in the order of a recursive bisection of their centres.
fn spatial_order(coarse: &CoarseMesh) -> Vec<u32> {
    fn bisect(cells: &mut [([f64; 3], u32)]) {
        if cells.len() < 2 {
            return;
        }
        let [low, high] = bounds(cells.iter().map(|cell| cell.0));
        let axis = (0..3)
            .max_by(|&a, &b| (high[a] - low[a]).total_cmp(&(high[b] - low[b])))
            .unwrap_or(0);
        let middle = cells.len() / 2;
        cells.select_nth_unstable_by(middle, |a, b| {
            a.0[axis].total_cmp(&b.0[axis]).then(a.1.cmp(&b.1))
        });
        let (below, above) = cells.split_at_mut(middle);
        bisect(below);
        bisect(above);
    }
    let centre = |cell: &Cell| {
        let points = || {
            cell.used_corners()
                .iter()
                .map(|&corner| coarse.points[corner as usize])
        };
        [0, 1, 2].map(|axis| {
            points().map(|point| point[axis]).sum::<f64>() / cell.shape.corners() as f64
        })
    };
    let mut cells: Vec<_> = coarse.cells.iter().map(centre).zip(0..).collect();
    bisect(&mut cells);
    cells.into_iter().map(|(_, cell)| cell).collect()
}
