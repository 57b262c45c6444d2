//! The operators: two ways to multiply by the same weak form, and its copy in a PETSc matrix.

pub mod aij;
mod assembled;
mod assembly;
mod bands;
mod bricks;
mod csr_rows;
mod matrix_free;
mod operator;
mod pattern;
mod simplices;

use crate::cells::{CellLoop, Corners};
use crate::discretisation::Discretisation;
use assembled::Assembled;
pub use assembly::Assembly;
pub use bricks::{Bricks, hadamard};
pub use matrix_free::MatrixFree;
pub use operator::Operator;
pub use simplices::Simplices;

/// The operator in double precision: from the rows if they were assembled, else matrix-free.
pub fn for_krylov<'w>(
    discretisation: &Discretisation<'w>,
    assembly: Option<&Assembly>,
) -> Box<dyn Operator<f64> + 'w> {
    let Discretisation {
        layout,
        geometry,
        bilinear,
        points,
        ..
    } = discretisation;
    let corners = Corners {
        geometry: geometry.clone(),
        scaling: None,
    };
    match assembly {
        Some(assembly) => Box::new(Assembled::new(discretisation, assembly)),
        None if Bricks::<f64>::suits(&layout.space, *bilinear) => {
            Box::new(Bricks::new(discretisation.cell_loop(), *bilinear))
        }
        None if layout.space.mesh().is_simplicial() => Box::new(Simplices::new(
            discretisation.cell_loop(),
            corners,
            *bilinear,
        )),
        None => Box::new(MatrixFree::new(
            CellLoop::wide(
                discretisation.network,
                layout,
                discretisation.problem.components,
            ),
            corners,
            *bilinear,
            *points,
        )),
    }
}
