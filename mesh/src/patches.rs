//! The cells of a mesh file as patches to refine, with the vertices, edges and faces that join them.

use itertools::Itertools;

use crate::coarse::{Cell, CoarseMesh, Shape, Simplified};
use crate::entities::{Entity, Form, Outline, bits, support};
use crate::lattice::Point;
use crate::ordering::{spatial_order, turned_to_refine_well};

const NONE: u32 = u32::MAX;

/// Every rank holds these. They are ordered so that near patches have near numbers.
pub(crate) struct Patches {
    pub cells: Vec<Cell>,
    /// Those that occur, in the order of `Shape::ALL`.
    pub shapes: Vec<Shape>,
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
    pub outlines: [Outline; 6],
    pub groups: Vec<Group>,
    pub simplified: Simplified,
}

/// A physical group of the mesh file.
pub struct Group {
    pub name: Option<String>,
    pub tag: i64,
    pub dimension: usize,
    /// Each element as a patch and a mask of its corners, in order.
    pub(crate) elements: Vec<(u32, u8)>,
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
        let occurs = |shape: &Shape| cells.iter().any(|cell| cell.shape == *shape);
        let mut patches = Self {
            shapes: Shape::ALL.into_iter().filter(occurs).collect(),
            cells,
            file_index,
            points,
            around,
            around_start,
            entities: Vec::new(),
            entities_of: Vec::new(),
            entities_start: Vec::new(),
            outlines: Shape::ALL.map(Outline::new),
            groups: Vec::new(),
            simplified: coarse.simplified,
        };
        patches.find_entities();
        let groups = coarse.groups.iter().map(|group| {
            let elements = group.elements.iter().filter_map(|corners| {
                let vertices = corners.iter().take_while(|&&corner| corner != NONE);
                patches.with_vertices(
                    &vertices
                        .map(|&corner| renumbered[corner as usize])
                        .collect_vec(),
                )
            });
            Group {
                name: group.name.clone(),
                tag: group.tag,
                dimension: group.dimension,
                elements: elements.sorted_unstable().dedup().collect(),
            }
        });
        patches.groups = groups.collect();
        patches
    }

    /// The first patch that has an entity with these vertices, and their mask in it.
    fn with_vertices(&self, vertices: &[u32]) -> Option<(u32, u8)> {
        self.around(vertices[0]).iter().find_map(|&patch| {
            let cell = &self.cells[patch as usize];
            let corner = |vertex| {
                cell.used_corners()
                    .iter()
                    .position(|corner| corner == vertex)
            };
            let mask = vertices
                .iter()
                .try_fold(0, |mask, vertex| Some(mask | 1 << corner(vertex)?))?;
            self.outlines[cell.shape as usize]
                .masks
                .contains(&mask)
                .then_some((patch, mask))
        })
    }

    #[inline]
    pub fn entity(&self, patch: usize, mask: u8) -> usize {
        let slot = self.outlines[self.cells[patch].shape as usize].slot_of_mask[usize::from(mask)];
        self.entities_of[self.entities_start[patch] + usize::from(slot)] as usize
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
                    fixed_by: None,
                });
                uses.push(0);
                entities.len() as u32 - 1
            };
            // With the corners in order of vertex, each entity's vertices come in order too.
            let mut corners: [_; 8] =
                std::array::from_fn(|corner| (cell.corners[corner], corner, 0));
            let corners = &mut corners[..cell.shape.corners()];
            corners.sort_unstable_by_key(|corner| corner.0);
            corners
                .iter_mut()
                .for_each(|corner| corner.2 = self.around(corner.0).len());
            for &mask in &masks[..masks.len() - 1] {
                let (mut slots, mut count, mut home) = ([NONE; 5], 0, (usize::MAX, NONE));
                for &(vertex, corner, degree) in &*corners {
                    let is_member = mask >> corner & 1 == 1;
                    slots[count] = if is_member { vertex } else { NONE };
                    home = home.min((if is_member { degree } else { usize::MAX }, vertex));
                    count += usize::from(is_member);
                }
                let [vertices @ .., _] = slots;
                let first = &mut first[home.1 as usize][count - 1];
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
                    entities[entity(mask)].fixed_by = Some(0);
                }
            }
        }
        (self.entities, self.entities_of) = (entities, entities_of);
    }

    /// The entity that holds a lattice point, and the point's number in it. Both are the same from
    /// every patch, because edges and faces are oriented by their vertex numbers.
    pub fn locate(&self, patch: usize, point: Point, steps: u32, order: u32) -> (usize, u64) {
        let cell = &self.cells[patch];
        let entity_at = |mask: u8| self.entity(patch, mask);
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
