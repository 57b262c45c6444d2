//! Our own preconditioners.

use crate::buffer::Buffer;
use crate::discretisation::Discretisation;
use crate::multigrid::Multigrid;
use crate::team::entrywise;

pub trait Preconditioner {
    /// `size` is the norm of the solve's first residual.
    fn apply(&mut self, residual: &[f64], size: f64, correction: &mut [f64]);

    /// Gives back the pages of some work vectors until they are next used.
    fn rest(&mut self) {}
}

/// Plain CG forgives the rounding of a single-precision cycle, and other methods may not.
pub fn named<'w>(
    name: &str,
    discretisation: &Discretisation<'w>,
    is_plain_cg: bool,
) -> Box<dyn Preconditioner + 'w> {
    // Single precision must still tell the corners of the smallest cell apart.
    let is_coarse =
        || discretisation.share.mesh().shortest_edge() > 1e-5 * discretisation.problem.size;
    match name {
        "multigrid" if is_plain_cg && is_coarse() => {
            Box::new(Multigrid::<f32>::new(discretisation))
        }
        "multigrid" => Box::new(Multigrid::<f64>::new(discretisation)),
        "jacobi" => {
            let mut inverse = discretisation.vector();
            discretisation.diagonal(&mut inverse);
            entrywise!(inverse | => *inverse = 1.0 / *inverse);
            Box::new(Jacobi(inverse))
        }
        _ => Box::new(Identity),
    }
}

struct Jacobi(Buffer<f64>);

impl Preconditioner for Jacobi {
    fn apply(&mut self, residual: &[f64], _: f64, correction: &mut [f64]) {
        let inverse = &self.0;
        entrywise!(correction | inverse, residual => *correction = inverse * residual);
    }
}

pub struct Identity;

impl Preconditioner for Identity {
    fn apply(&mut self, residual: &[f64], _: f64, correction: &mut [f64]) {
        entrywise!(correction | residual => *correction = residual);
    }
}
