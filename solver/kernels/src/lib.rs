//! SIMD cell kernels and the weak forms that they evaluate.
