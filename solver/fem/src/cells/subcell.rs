//! The cells of a macro cell.

use std::collections::HashMap;

use mesh::simplex::{self, Barycentric};
use mesh::{Basis, Shape};

pub struct Subcell {
    /// Each corner, as the weights of the macro cell's corners.
    pub corners: Vec<[f64; 4]>,
    /// Which of the macro cell's nodes its own are.
    pub nodes: Vec<usize>,
}

pub fn subcells(shape: Shape, basis: Basis) -> Vec<Subcell> {
    let numbers: HashMap<Barycentric, usize> = simplex::nodes(shape, basis.steps())
        .into_iter()
        .zip(0..)
        .collect();
    let own_nodes = simplex::nodes(shape, basis.order);
    let subcell = |corners: Vec<Barycentric>| Subcell {
        nodes: own_nodes
            .iter()
            .map(|&weights| numbers[&simplex::between(&corners, weights)])
            .collect(),
        corners: corners
            .iter()
            .map(|corner| corner.map(|weight| f64::from(weight) / basis.cuts as f64))
            .collect(),
    };
    simplex::subcells(shape, basis.cuts)
        .into_iter()
        .map(subcell)
        .collect()
}
