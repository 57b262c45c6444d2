//! PETSc vectors on our arrays, optionally with our arithmetic in their table of operations.

use std::cell::RefCell;
use std::ops::DerefMut;
use std::ptr::{null, null_mut};

use mpi::ffi::MPI_Comm;

use crate::error::{Error, check, get, status};
use crate::ffi::{self, PetscErrorCode, PetscInt, Vec as Raw};

pub type Storage = Box<dyn DerefMut<Target = [f64]>>;

/// The vector operations of a Krylov method, for a caller who needs them to round its own way.
pub trait Algebra {
    /// A vector of zeros.
    fn allocate(&self) -> Storage;
    /// The products of `x` with each of `others`, over all ranks.
    fn dots(&self, x: &[f64], others: &[&[f64]]) -> Vec<f64>;
    /// This rank's part of a product, for methods that reduce by themselves.
    fn local_dot(&self, x: &[f64], y: &[f64]) -> f64;
    /// y += a x
    fn axpy(&self, y: &mut [f64], a: f64, x: &[f64]);
    /// y = x + a y
    fn aypx(&self, y: &mut [f64], a: f64, x: &[f64]);
    fn copy(&self, from: &[f64], to: &mut [f64]);
    fn fill(&self, x: &mut [f64], value: f64);
}

/// What the replaced operations need. It must outlive the vectors made from it.
pub(crate) struct VectorType<'a> {
    algebra: &'a dyn Algebra,
    communicator: MPI_Comm,
    original: ffi::_VecOps,
    arrays: RefCell<Vec<(Raw, Storage)>>,
}

const CONTEXT: &std::ffi::CStr = c"shakedown context";

/// Lets the operations of `vector`, and of PETSc's duplicates of it, find `context`.
///
/// # Safety
/// The vector is alive, and no operation on it outlasts `context`.
pub(crate) unsafe fn attach<T>(
    vector: Raw,
    communicator: MPI_Comm,
    context: &T,
) -> Result<(), Error> {
    // SAFETY: the vector holds the only reference to the container from here on.
    unsafe {
        let mut container = get!(PetscContainerCreate(communicator))?;
        check(ffi::PetscContainerSetPointer(
            container,
            std::ptr::from_ref(context).cast_mut().cast(),
        ))?;
        check(ffi::PetscObjectCompose(
            vector.cast(),
            CONTEXT.as_ptr(),
            container.cast(),
        ))?;
        check(ffi::PetscContainerDestroy(&mut container))
    }
}

/// # Safety
/// `attach` gave the vector a `T`.
pub(crate) unsafe fn attached<'a, T>(vector: Raw) -> Result<&'a T, Error> {
    let mut pointer: *mut std::ffi::c_void = null_mut();
    // SAFETY: the caller's promise.
    unsafe {
        let container = get!(PetscObjectQuery(vector.cast(), CONTEXT.as_ptr()))?;
        check(ffi::PetscContainerGetPointer(
            container.cast(),
            (&raw mut pointer).cast(),
        ))?;
        Ok(&*pointer.cast())
    }
}

/// A vector that has no array of its own.
pub(crate) struct Vector(pub Raw);

impl Vector {
    pub fn new(communicator: MPI_Comm, len: usize, block: usize) -> Result<Self, Error> {
        // SAFETY: with a null array PETSc waits for one to be placed. A size of -1 is "work it out".
        unsafe {
            get!(VecCreateMPIWithArray(
                communicator,
                block as PetscInt,
                len as PetscInt,
                -1,
                null()
            ))
        }
        .map(Self)
    }

    /// # Safety
    /// `array` is as long as the vector, and is writable if `work` has PETSc write to it.
    pub unsafe fn on<R>(
        &self,
        array: *const f64,
        work: impl FnOnce() -> Result<R, Error>,
    ) -> Result<R, Error> {
        // SAFETY: the caller's promise.
        check(unsafe { ffi::VecPlaceArray(self.0, array) })?;
        let result = work()?;
        // SAFETY: placed above.
        check(unsafe { ffi::VecResetArray(self.0) }).map(|()| result)
    }
}

impl Drop for Vector {
    fn drop(&mut self) {
        // SAFETY: we hold one reference.
        unsafe { ffi::VecDestroy(&mut self.0) };
    }
}

impl<'a> VectorType<'a> {
    pub fn new(algebra: &'a dyn Algebra, communicator: MPI_Comm, plain: &Vector) -> Box<Self> {
        // SAFETY: the vector is alive.
        let original = unsafe { (*plain.0).ops[0] };
        Box::new(Self {
            algebra,
            communicator,
            original,
            arrays: RefCell::default(),
        })
    }

    /// # Safety
    /// `vector` is an MPI vector, destroyed before this type is.
    pub unsafe fn adopt(&self, vector: Raw) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe {
            attach(vector, self.communicator, self)?;
            let ops = &mut (*vector).ops[0];
            ops.duplicate = Some(duplicate);
            ops.destroy = Some(destroy);
            ops.duplicatevecs = Some(duplicate_many);
            ops.destroyvecs = Some(destroy_many);
            ops.dot = Some(dot::<true>);
            ops.tdot = Some(dot::<true>);
            ops.norm = Some(norm::<true>);
            ops.dot_local = Some(dot::<false>);
            ops.tdot_local = Some(dot::<false>);
            ops.norm_local = Some(norm::<false>);
            ops.mdot = Some(dots::<true>);
            ops.mtdot = Some(dots::<true>);
            ops.mdot_local = Some(dots::<false>);
            ops.mtdot_local = Some(dots::<false>);
            ops.dotnorm2 = Some(dot_and_square);
            ops.axpy = Some(axpy);
            ops.aypx = Some(aypx);
            ops.copy = Some(copy);
            ops.set = Some(fill);
        }
        Ok(())
    }
}

/// Lends the arrays of `inputs` to read.
///
/// # Safety
/// The vectors are alive and of one length.
pub(crate) unsafe fn reading<R>(
    inputs: &[Raw],
    work: impl FnOnce(&[&[f64]]) -> R,
) -> Result<R, Error> {
    // SAFETY: PETSc guarantees each array until it is restored.
    unsafe {
        let len = get!(VecGetLocalSize(inputs[0]))? as usize;
        let starts = inputs
            .iter()
            .map(|&vector| get!(VecGetArrayRead(vector)))
            .collect::<Result<Vec<_>, _>>()?;
        let arrays: Vec<&[f64]> = starts
            .iter()
            .map(|&start| {
                if len == 0 {
                    &[]
                } else {
                    std::slice::from_raw_parts(start, len)
                }
            })
            .collect();
        let result = work(&arrays);
        for (&vector, mut start) in inputs.iter().zip(starts) {
            check(ffi::VecRestoreArrayRead(vector, &mut start))?;
        }
        Ok(result)
    }
}

/// Lends the array of `output` to write.
///
/// # Safety
/// The vector is alive and its array is not lent already.
pub(crate) unsafe fn writing(output: Raw, work: impl FnOnce(&mut [f64])) -> Result<(), Error> {
    // SAFETY: PETSc guarantees the array until it is restored.
    unsafe {
        let (len, mut start) = (
            get!(VecGetLocalSize(output))? as usize,
            get!(VecGetArray(output))?,
        );
        work(if len == 0 {
            &mut []
        } else {
            std::slice::from_raw_parts_mut(start, len)
        });
        check(ffi::VecRestoreArray(output, &mut start))
    }
}

/// # Safety
/// The vectors are alive, distinct and of one length.
pub(crate) unsafe fn mapping(
    input: Raw,
    output: Raw,
    work: impl FnOnce(&[f64], &mut [f64]),
) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    unsafe {
        reading(&[input], |input| {
            writing(output, |output| work(input[0], output))
        })?
    }
}

/// Defines entries of the table. The first argument of each is an adopted vector.
macro_rules! operations {
    ($(fn $name:ident $(<const $flag:ident: bool>)? ($vector_type:ident, $this:ident $(, $argument:ident: $type:ty)*) $body:block)*) => {$(
        unsafe extern "C" fn $name $(<const $flag: bool>)? ($this: Raw $(, $argument: $type)*) -> PetscErrorCode {
            // SAFETY: PETSc has checked that the vectors are alive, of one length, and distinct where
            // one is written, and that the other pointers are valid. `adopt` attached the type.
            let run = || unsafe {
                let $vector_type = attached::<VectorType>($this)?;
                $body
            };
            status(run())
        }
    )*};
}

operations! {
    fn duplicate(vector_type, model, made: *mut Raw) {
        let mut array = vector_type.algebra.allocate();
        *made = get!(VecCreateMPIWithArray(vector_type.communicator, 1, array.len() as PetscInt, get!(VecGetSize(model))?, array.as_mut_ptr()))?;
        vector_type.arrays.borrow_mut().push((*made, array));
        vector_type.adopt(*made)
    }

    fn destroy(vector_type, x) {
        vector_type.arrays.borrow_mut().retain(|(vector, _)| *vector != x);
        vector_type.original.destroy.map_or(Ok(()), |destroy| check(destroy(x)))
    }

    fn duplicate_many(_vector_type, model, count: PetscInt, made: *mut *mut Raw) {
        let vectors: Box<[Raw]> = (0..count).map(|_| get!(VecDuplicate(model))).collect::<Result<_, _>>()?;
        *made = Box::into_raw(vectors).cast();
        Ok(())
    }

    fn dots<const GLOBAL: bool>(vector_type, x, count: PetscInt, others: *const Raw, products: *mut f64) {
        let vectors = [&[x], std::slice::from_raw_parts(others, count as usize)].concat();
        let found = reading(&vectors, |arrays| match GLOBAL {
            true => vector_type.algebra.dots(arrays[0], &arrays[1..]),
            false => arrays[1..].iter().map(|other| vector_type.algebra.local_dot(arrays[0], other)).collect(),
        })?;
        products.copy_from(found.as_ptr(), count as usize);
        Ok(())
    }

    fn dot<const GLOBAL: bool>(_vector_type, x, y: Raw, product: *mut f64) {
        check(dots::<GLOBAL>(x, 1, &y, product))
    }

    fn dot_and_square(_vector_type, x, y: Raw, product: *mut f64, square: *mut f64) {
        let mut both = [0.0; 2];
        check(dots::<true>(y, 2, [x, y].as_ptr(), both.as_mut_ptr()))?;
        [*product, *square] = both;
        Ok(())
    }

    fn norm<const GLOBAL: bool>(vector_type, x, kind: ffi::NormType, length: *mut f64) {
        if kind != ffi::NORM_2 {
            let original = if GLOBAL { vector_type.original.norm } else { vector_type.original.norm_local };
            return original.map_or(Ok(()), |norm| check(norm(x, kind, length)));
        }
        check(dot::<GLOBAL>(x, x, length))?;
        *length = (*length).sqrt();
        Ok(())
    }

    fn axpy(vector_type, y, a: f64, x: Raw) {
        mapping(x, y, |x, y| vector_type.algebra.axpy(y, a, x))
    }

    fn aypx(vector_type, y, a: f64, x: Raw) {
        mapping(x, y, |x, y| vector_type.algebra.aypx(y, a, x))
    }

    fn copy(vector_type, x, y: Raw) {
        mapping(x, y, |x, y| vector_type.algebra.copy(x, y))
    }

    fn fill(vector_type, x, value: f64) {
        writing(x, |x| vector_type.algebra.fill(x, value))
    }
}

unsafe extern "C" fn destroy_many(count: PetscInt, vectors: *mut Raw) -> PetscErrorCode {
    // SAFETY: `duplicate_many` made this list, with this length.
    unsafe {
        let mut vectors =
            Box::from_raw(std::ptr::slice_from_raw_parts_mut(vectors, count as usize));
        status(
            vectors
                .iter_mut()
                .try_for_each(|vector| check(ffi::VecDestroy(vector))),
        )
    }
}
