//! The deformation of the cube that the CEED benchmarks use.

/// Kershaw's map: over six layers in x, y and z swing between two mirrored stretchings.
#[inline]
pub fn kershaw(eps: f64, [x, y, z]: [f64; 3]) -> [f64; 3] {
    let right = |t: f64| {
        if t <= 0.5 {
            (2.0 - eps) * t
        } else {
            1.0 + eps * (t - 1.0)
        }
    };
    let left = |t: f64| 1.0 - right(1.0 - t);
    let layer = 6.0 * x;
    let rightness = match layer {
        ..2.0 => (layer - 1.0).max(0.0),
        ..4.0 => (4.0 - layer) / 2.0,
        _ => (layer - 4.0).min(1.0),
    };
    let blend = |t: f64| left(t) + rightness * (right(t) - left(t));
    [x, blend(y), blend(z)]
}
