//! The mesh of a case, at the size that it asks for.

use std::sync::Arc;

use mesh::{Mesh, gmsh};
use protocol::case::Case;

use crate::user_problem::UserProblem;

const DEFAULT_CELLS: u32 = 32;

/// What a case says that is the same at every rank count.
pub struct Model {
    pub unrefined: Mesh,
    pub user: Option<Arc<UserProblem>>,
}

impl Model {
    pub fn new(case: &Case) -> Result<Self, String> {
        let read = if case.is_users_problem() {
            gmsh::read_with_groups
        } else {
            gmsh::read
        };
        let mut unrefined = match &case.mesh {
            Some(path) => Mesh::from_coarse(&read(path).map_err(|error| error.to_string())?),
            None => Mesh::cube(
                case.cells.map_or([DEFAULT_CELLS; 3], |cells| cells.0),
                case.kershaw.unwrap_or(1.0),
            ),
        };
        let user = case
            .is_users_problem()
            .then(|| UserProblem::new(case, &mut unrefined))
            .transpose()?;
        Ok(Self {
            unrefined,
            user: user.map(Arc::new),
        })
    }
}

/// The mesh at the size that the case asks for, and how often it was refined.
pub fn sized(case: &Case, unrefined: &Mesh, components: u64, ranks: u32) -> Option<(Mesh, u32)> {
    let per_rank = case
        .unknowns_per_rank
        .map(|count| count.0 as f64 * f64::from(ranks));
    let Some(nodes) = per_rank
        .or(case.unknowns.map(|count| count.0 as f64))
        .map(|unknowns| unknowns / components as f64)
    else {
        let times = case.refine.unwrap_or(0);
        return Some((unrefined.refined(times)?, times));
    };
    if case.mesh.is_some() {
        let miss = |mesh: &Mesh| libm::log(mesh.nodes(case.order()) as f64 / nodes).abs();
        let sizes = (0..=16).map_while(|times| Some((unrefined.refined(times)?, times)));
        return sizes.min_by(|a, b| miss(&a.0).total_cmp(&miss(&b.0)));
    }
    // The sides differ by one cell at most, which makes the steps in size three times finer.
    let side = (((libm::cbrt(nodes) - 1.0) / case.order() as f64) as u32).max(1);
    let sizes = (0..=3).map(|longer| [0, 1, 2].map(|axis| side + u32::from(axis < longer)));
    let miss = |cells: &[u32; 3]| {
        (cells
            .iter()
            .map(|&cells| f64::from(cells) * case.order() as f64 + 1.0)
            .product::<f64>()
            - nodes)
            .abs()
    };
    Some((
        Mesh::cube(
            sizes.min_by(|a, b| miss(a).total_cmp(&miss(b)))?,
            case.kershaw.unwrap_or(1.0),
        )
        .refined(0)?,
        0,
    ))
}
