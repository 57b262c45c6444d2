//! A plain AIJ matrix, assembled by PETSc itself.

use std::marker::PhantomData;
use std::ptr::null_mut;

use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;

use crate::error::{Error, check, get, start_of};
use crate::ffi::{self, PetscInt};
use crate::session::Session;
use crate::vector::writing;

pub struct Matrix<'a> {
    pub(crate) raw: ffi::Mat,
    pub(crate) rows: usize,
    pub(crate) block: usize,
    communicator: mpi::ffi::MPI_Comm,
    session: PhantomData<&'a Session>,
}

/// A row by global numbers. It may belong to another rank.
pub struct MatrixRow {
    pub number: u64,
    pub entries: Vec<(u64, f64)>,
}

impl<'a> Matrix<'a> {
    /// A symmetric positive definite matrix. For each of this rank's rows, `lengths` counts the entries
    /// in this rank's columns and in the others'.
    pub fn assemble(
        _: &'a Session,
        communicator: &'a SimpleCommunicator,
        block: usize,
        lengths: &[[usize; 2]],
        rows: impl Iterator<Item = MatrixRow>,
    ) -> Result<Self, Error> {
        let communicator = communicator.as_raw();
        let [near, far] = [0, 1].map(|side| {
            lengths
                .iter()
                .map(|lengths| lengths[side] as PetscInt)
                .collect::<Vec<_>>()
        });
        // SAFETY: each array is as long as the count passed with it, and PETSc copies them.
        unsafe {
            let matrix = Self {
                raw: get!(MatCreate(communicator))?,
                rows: lengths.len(),
                block,
                communicator,
                session: PhantomData,
            };
            let (raw, len) = (matrix.raw, lengths.len() as PetscInt);
            check(ffi::MatSetSizes(raw, len, len, -1, -1))?;
            check(ffi::MatSetBlockSize(raw, block as PetscInt))?;
            check(ffi::MatSetType(raw, c"aij".as_ptr()))?;
            check(ffi::MatSeqAIJSetPreallocation(raw, 0, start_of(&near)))?;
            check(ffi::MatMPIAIJSetPreallocation(
                raw,
                0,
                start_of(&near),
                0,
                start_of(&far),
            ))?;
            for row in rows {
                let (columns, values): (Vec<_>, Vec<_>) = row
                    .entries
                    .iter()
                    .map(|&(column, value)| (column as PetscInt, value))
                    .unzip();
                check(ffi::MatSetValues(
                    raw,
                    1,
                    &(row.number as PetscInt),
                    columns.len() as PetscInt,
                    columns.as_ptr(),
                    values.as_ptr(),
                    ffi::ADD_VALUES,
                ))?;
            }
            check(ffi::MatAssemblyBegin(raw, ffi::MAT_FINAL_ASSEMBLY))?;
            check(ffi::MatAssemblyEnd(raw, ffi::MAT_FINAL_ASSEMBLY))?;
            check(ffi::MatSetOption(raw, ffi::MAT_SPD, true.into()))?;
            Ok(matrix)
        }
    }

    /// Tells algebraic multigrid the rigid-body modes of nodes at these positions, one after another.
    pub fn set_rigid_body_modes(&mut self, positions: &[f64]) -> Result<(), Error> {
        // SAFETY: the matrix keeps its own reference to the modes, which are copies.
        unsafe {
            let mut vector = null_mut();
            check(ffi::MatCreateVecs(self.raw, &mut vector, null_mut()))?;
            writing(vector, |array| array.copy_from_slice(positions))?;
            let mut modes = get!(MatNullSpaceCreateRigidBody(vector))?;
            check(ffi::MatSetNearNullSpace(self.raw, modes))?;
            check(ffi::MatNullSpaceDestroy(&mut modes))?;
            check(ffi::VecDestroy(&mut vector))
        }
    }

    pub(crate) fn communicator(&self) -> mpi::ffi::MPI_Comm {
        self.communicator
    }
}

impl Drop for Matrix<'_> {
    fn drop(&mut self) {
        // SAFETY: we hold one reference.
        unsafe { ffi::MatDestroy(&mut self.raw) };
    }
}
