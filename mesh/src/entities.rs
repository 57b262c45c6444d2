//! The vertices, edges, faces and insides of patches. Within a patch, each is a bit mask of corners.

use itertools::Itertools;

use crate::coarse::Shape;

#[derive(Clone, Copy)]
pub(crate) struct Entity {
    pub form: Form,
    /// Which of the boundary conditions fixes its nodes. The built-in problems have one, on the whole boundary.
    pub fixed_by: Option<u16>,
}

#[derive(Clone, Copy)]
pub(crate) enum Form {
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
pub(crate) struct Outline {
    pub masks: Vec<u8>,
    pub slot_of_mask: [u8; 256],
    pub facets: Vec<u8>,
}

impl Outline {
    pub fn new(shape: Shape) -> Self {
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

pub(crate) fn bits(mask: u8) -> impl Iterator<Item = usize> + Clone {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rests
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

/// The corners that have a share in a point, as a mask.
pub(crate) fn support(weights: &[f64; 8]) -> u8 {
    (0..8)
        .map(|corner| u8::from(weights[corner] != 0.0) << corner)
        .sum()
}
