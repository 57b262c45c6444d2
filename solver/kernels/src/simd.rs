//! One source for every instruction set and both precisions, chosen at run time.
#![allow(unsafe_code)]

use std::ops::{Add, Deref, Div, Mul, Neg, Sub};
use std::sync::OnceLock;

pub use pulp::{Arch, Scalar};
use pulp::{MemMask, Simd};

static ARCH: OnceLock<Arch> = OnceLock::new();

/// The instruction set in use: the widest, unless [`choose`] came first.
#[inline]
pub fn arch() -> Arch {
    *ARCH.get_or_init(Arch::new)
}

/// The instruction sets that this processor has, widest first.
fn available() -> Vec<(&'static str, Arch)> {
    let sets = [
        #[cfg(target_arch = "x86_64")]
        ("avx512", pulp::x86::V4::try_new().map(Arch::V4)),
        #[cfg(target_arch = "x86_64")]
        ("avx2", pulp::x86::V3::try_new().map(Arch::V3)),
        #[cfg(target_arch = "aarch64")]
        ("neon", pulp::aarch64::Neon::try_new().map(Arch::Neon)),
        ("portable", Some(Arch::Scalar)),
    ];
    sets.into_iter()
        .filter_map(|(name, arch)| Some((name, arch?)))
        .collect()
}

/// Fixes the instruction set for this process and names it, or lists those that there are.
pub fn choose(wanted: Option<&str>) -> Result<&'static str, Vec<&'static str>> {
    let sets = available();
    let chosen = sets
        .iter()
        .find(|(name, _)| wanted.is_none_or(|wanted| wanted == *name));
    let &(name, arch) =
        chosen.ok_or_else(|| sets.iter().map(|(name, _)| *name).collect::<Vec<_>>())?;
    ARCH.get_or_init(|| arch);
    Ok(name)
}

/// Compiles `$body` once for each instruction set and runs the one in use. `$zero` is a vector of
/// zeros of type `$real`. Whatever the body calls must be `#[inline(always)]` to share its target.
#[macro_export]
macro_rules! on_lanes {
    (|$zero:tt: $real:ty| $body:expr) => {
        match $crate::simd::arch() {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Arch::V4(simd) => $crate::on_lanes!(@with simd, $zero, $real, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Arch::V3(simd) => $crate::on_lanes!(@with simd, $zero, $real, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Arch::Neon(simd) => $crate::on_lanes!(@with simd, $zero, $real, $body),
            _ => $crate::on_lanes!(@with $crate::simd::Scalar, $zero, $real, $body),
        }
    };
    (@with $simd:expr, $zero:tt, $real:ty, $body:expr) => {
        $crate::simd::enabled(
            $simd,
            #[inline(always)]
            |simd| {
                let $zero = <$real as $crate::simd::Real>::zeros(simd);
                $body
            },
        )
    };
}

#[doc(hidden)]
#[inline(never)]
pub fn enabled<S: Target, R>(simd: S, body: impl FnOnce(S) -> R) -> R {
    struct Body<S, F>(S, F);
    impl<S, R, F: FnOnce(S) -> R> pulp::WithSimd for Body<S, F> {
        type Output = R;

        #[inline(always)]
        fn with_simd<Same: Simd>(self, _: Same) -> R {
            (self.1)(self.0)
        }
    }
    simd.vectorize(Body(simd, body))
}

/// An instruction set. pulp's registers are aligned only as their entries are, and an array of them
/// that straddles cache lines halves a kernel's speed.
pub trait Target: Simd {
    type Alignment: Copy;
}

impl Target for Scalar {
    type Alignment = f32;
}

#[cfg(target_arch = "x86_64")]
impl Target for pulp::x86::V4 {
    type Alignment = std::arch::x86_64::__m512;
}

#[cfg(target_arch = "x86_64")]
impl Target for pulp::x86::V3 {
    type Alignment = std::arch::x86_64::__m256;
}

#[cfg(target_arch = "aarch64")]
impl Target for pulp::aarch64::Neon {
    type Alignment = u128;
}

pub trait Arithmetic:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// `self * factor + term`, rounded once on every host.
    fn fma(self, factor: Self, term: Self) -> Self;
}

pub trait Real: Arithmetic + bytemuck::Pod + Default + PartialEq + Send + Sync {
    type Vector<S: Target>: Lanes<Real = Self>;

    fn zeros<S: Target>(simd: S) -> Self::Vector<S>;
    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
}

/// A SIMD vector. Methods that make one take another as proof of the instruction set.
pub trait Lanes: Arithmetic {
    type Real: Real;
    type Part: Copy;
    const WIDTH: usize;

    fn splat(self, value: Self::Real) -> Self;
    /// Reads the first `WIDTH` values.
    fn load(self, values: &[Self::Real]) -> Self;
    fn store(self, values: &mut [Self::Real]);
    /// The first `len` lanes, or all.
    fn part(self, len: usize) -> Self::Part;
    /// Reads values into some lanes, and zeros into the others.
    fn load_part(self, part: Self::Part, values: &[Self::Real]) -> Self;
    fn store_part(self, part: Self::Part, values: &mut [Self::Real]);
    fn abs(self) -> Self;
    /// In no fixed order, so only for sums that are exact or whose last bits do not matter.
    fn sum(self) -> Self::Real;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        self.splat(Self::Real::of(value))
    }

    #[inline(always)]
    fn width(self) -> usize {
        Self::WIDTH
    }
}

/// How many lanes are enabled, and their mask.
#[derive(Clone, Copy)]
pub struct Part<Mask>(usize, Mask);

macro_rules! precision {
    ($real:ident, $vector:ident, $register:ident, $splat:ident, $fma:ident, $abs:ident, $neg:ident, $sum:ident,
     $masks:ident, $mask:ident, $load:ident, $store:ident, $($operator:ident $method:ident $intrinsic:ident),*) => {
        #[derive(Clone, Copy)]
        pub struct $vector<S: Target>(S, S::$register, [S::Alignment; 0]);

        impl<S: Target> $vector<S> {
            #[inline(always)]
            fn with(self, register: S::$register) -> Self {
                Self(self.0, register, [])
            }
        }

        impl Arithmetic for $real {
            #[inline(always)]
            fn fma(self, factor: Self, term: Self) -> Self {
                self.mul_add(factor, term)
            }
        }

        impl Real for $real {
            type Vector<S: Target> = $vector<S>;

            #[inline(always)]
            fn zeros<S: Target>(simd: S) -> $vector<S> {
                $vector(simd, simd.$splat(0.0), [])
            }

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $real
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
        }

        $(impl<S: Target> $operator for $vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(self.0.$intrinsic(self.1, other.1))
            }
        })*

        impl<S: Target> Neg for $vector<S> {
            type Output = Self;

            #[inline(always)]
            fn neg(self) -> Self {
                self.with(self.0.$neg(self.1))
            }
        }

        impl<S: Target> Arithmetic for $vector<S> {
            #[inline(always)]
            fn fma(self, factor: Self, term: Self) -> Self {
                self.with(self.0.$fma(self.1, factor.1, term.1))
            }
        }

        impl<S: Target> Lanes for $vector<S> {
            type Real = $real;
            type Part = Part<S::$masks>;
            const WIDTH: usize = size_of::<S::$register>() / size_of::<$real>();

            #[inline(always)]
            fn splat(self, value: $real) -> Self {
                self.with(self.0.$splat(value))
            }

            #[inline(always)]
            fn load(self, values: &[$real]) -> Self {
                // SAFETY: the slice is as long as a register, and any bits are a valid register.
                self.with(unsafe { values[..Self::WIDTH].as_ptr().cast::<S::$register>().read_unaligned() })
            }

            #[inline(always)]
            fn store(self, values: &mut [$real]) {
                // SAFETY: the slice is as long as a register, and any bits are valid numbers.
                unsafe { values[..Self::WIDTH].as_mut_ptr().cast::<S::$register>().write_unaligned(self.1) }
            }

            #[inline(always)]
            fn part(self, len: usize) -> Self::Part {
                let len = len.min(Self::WIDTH);
                Part(len, self.0.$mask(0, len as _).mask())
            }

            // A bare mask gives the processor's masked moves; pulp's own partial moves are calls.
            #[inline(always)]
            fn load_part(self, Part(len, mask): Self::Part, values: &[$real]) -> Self {
                // SAFETY: the mask enables only lanes inside the slice.
                self.with(unsafe { self.0.$load(MemMask::new(mask), values[..len].as_ptr()) })
            }

            #[inline(always)]
            fn store_part(self, Part(len, mask): Self::Part, values: &mut [$real]) {
                // SAFETY: the mask enables only lanes inside the slice.
                unsafe { self.0.$store(MemMask::new(mask), values[..len].as_mut_ptr(), self.1) }
            }

            #[inline(always)]
            fn abs(self) -> Self {
                self.with(self.0.$abs(self.1))
            }

            #[inline(always)]
            fn sum(self) -> $real {
                self.0.$sum(self.1)
            }
        }
    };
}

precision!(f32, Singles, f32s, splat_f32s, mul_add_f32s, abs_f32s, neg_f32s, reduce_sum_f32s,
    m32s, mask_between_m32s, mask_load_ptr_f32s, mask_store_ptr_f32s,
    Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);
precision!(f64, Doubles, f64s, splat_f64s, mul_add_f64s, abs_f64s, neg_f64s, reduce_sum_f64s,
    m64s, mask_between_m64s, mask_load_ptr_f64s, mask_store_ptr_f64s,
    Add add add_f64s, Sub sub sub_f64s, Mul mul mul_f64s, Div div div_f64s);

/// One vector from each of several rows. Its bounds are checked once, where a kernel's loops would
/// spend a tenth of their instructions on them.
pub struct Column<V, Values> {
    zero: V,
    values: Values,
    width: usize,
    rows: usize,
}

impl<V: Lanes, Values: Deref<Target = [V::Real]>> Column<V, Values> {
    #[inline(always)]
    pub fn new(zero: V, values: Values, width: usize, rows: usize) -> Self {
        assert!(
            width < 1 << 16 && rows < 1 << 16 && rows * width + V::WIDTH <= values.len() + width
        );
        Self {
            zero,
            values,
            width,
            rows,
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> V {
        assert!(row < self.rows);
        // SAFETY: `new` saw that the last row holds a vector.
        self.zero.load(unsafe {
            self.values
                .get_unchecked(row * self.width..row * self.width + V::WIDTH)
        })
    }
}

impl<V: Lanes> Column<V, &mut [V::Real]> {
    #[inline(always)]
    pub fn set(&mut self, row: usize, vector: V) {
        assert!(row < self.rows);
        // SAFETY: `new` saw that the last row holds a vector.
        vector.store(unsafe {
            self.values
                .get_unchecked_mut(row * self.width..row * self.width + V::WIDTH)
        })
    }
}

/// An array with `$value` at each `$index`. Unlike a closure, it is sure to be inlined.
#[macro_export]
macro_rules! each {
    ($index:ident in 0..3 => $value:expr) => {
        [
            {
                let $index = 0;
                $value
            },
            {
                let $index = 1;
                $value
            },
            {
                let $index = 2;
                $value
            },
        ]
    };
    ($index:ident in 0..$len:expr, from $blank:expr => $value:expr) => {{
        let mut array = [$blank; $len];
        #[allow(clippy::needless_range_loop)]
        for $index in 0..$len {
            array[$index] = $value;
        }
        array
    }};
}

#[inline(always)]
pub fn dot<V: Arithmetic>(a: [V; 3], b: [V; 3]) -> V {
    a[2].fma(b[2], a[1].fma(b[1], a[0] * b[0]))
}

#[inline(always)]
pub fn cross<V: Arithmetic>(a: [V; 3], b: [V; 3]) -> [V; 3] {
    each!(i in 0..3 => a[(i + 1) % 3].fma(b[(i + 2) % 3], -(a[(i + 2) % 3] * b[(i + 1) % 3])))
}

/// Applies `step` to the two ends of every edge of a cube: along x, then y, then z.
#[inline(always)]
pub fn along_edges<V: Copy>(
    [a, b, c, d, e, f, g, h]: [V; 8],
    step: impl Fn(V, V) -> [V; 2],
) -> [V; 8] {
    let [[a, b], [c, d], [e, f], [g, h]] = [step(a, b), step(c, d), step(e, f), step(g, h)];
    let [[a, c], [b, d], [e, g], [f, h]] = [step(a, c), step(b, d), step(e, g), step(f, h)];
    let [[a, e], [b, f], [c, g], [d, h]] = [step(a, e), step(b, f), step(c, g), step(d, h)];
    [a, b, c, d, e, f, g, h]
}
