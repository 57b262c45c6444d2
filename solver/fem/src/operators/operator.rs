//! What every operator can do.

pub trait Operator<T> {
    /// y = A x, at least at the nodes that are not on the boundary. Collective.
    fn apply(&mut self, x: &[T], y: &mut [T]);
    /// What this rank sends in one application.
    fn halo_bytes(&self) -> usize;
}
