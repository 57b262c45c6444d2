//! PETSc's own vectors, with the sums of their dot products handed to the caller to make and check.

use mpi::ffi::MPI_Comm;

use crate::error::{Error, check, status};
use crate::ffi::{self, PetscErrorCode, PetscInt, Vec as Raw};
use crate::vector::{attach, attached};

/// Replaces each of this rank's parts by its sum over the ranks.
pub type Reduce<'a> = &'a dyn Fn(&mut [f64]);

pub(crate) struct Reductions<'a> {
    reduce: Reduce<'a>,
    original: ffi::_VecOps,
}

impl<'a> Reductions<'a> {
    /// # Safety
    /// The vectors are MPI vectors, and the result outlasts every use of them and of their duplicates.
    pub unsafe fn take_over(
        vectors: [Raw; 2],
        communicator: MPI_Comm,
        reduce: Reduce<'a>,
    ) -> Result<Box<Self>, Error> {
        // SAFETY: the caller's promise.
        unsafe {
            let original = (*vectors[0]).ops[0];
            let reductions = Box::new(Self { reduce, original });
            for vector in vectors {
                attach(vector, communicator, &*reductions)?;
                let ops = &mut (*vector).ops[0];
                ops.dot = Some(dot);
                ops.tdot = Some(dot);
                ops.mdot = Some(dots);
                ops.mtdot = Some(dots);
                ops.norm = Some(norm);
            }
            Ok(reductions)
        }
    }
}

const LOCAL: &str = "an MPI vector has local operations";

unsafe extern "C" fn dot(x: Raw, y: Raw, product: *mut f64) -> PetscErrorCode {
    // SAFETY: PETSc passes a vector that was taken over, another of its length, and room for the result.
    status(unsafe {
        attached::<Reductions>(x).and_then(|Reductions { reduce, original }| {
            check(original.dot_local.expect(LOCAL)(x, y, product))?;
            reduce(std::slice::from_mut(&mut *product));
            Ok(())
        })
    })
}

unsafe extern "C" fn dots(
    x: Raw,
    count: PetscInt,
    others: *const Raw,
    products: *mut f64,
) -> PetscErrorCode {
    // SAFETY: as in `dot`, with `count` other vectors and results.
    status(unsafe {
        attached::<Reductions>(x).and_then(|Reductions { reduce, original }| {
            check(original.mdot_local.expect(LOCAL)(
                x, count, others, products,
            ))?;
            reduce(std::slice::from_raw_parts_mut(products, count as usize));
            Ok(())
        })
    })
}

unsafe extern "C" fn norm(x: Raw, kind: ffi::NormType, length: *mut f64) -> PetscErrorCode {
    // SAFETY: as in `dot`.
    status(unsafe {
        attached::<Reductions>(x).and_then(|reductions| match kind {
            ffi::NORM_2 => check(dot(x, x, length)).map(|()| *length = (*length).sqrt()),
            _ => check(reductions.original.norm.expect("a vector has a norm")(
                x, kind, length,
            )),
        })
    })
}
