//! What a run needs to know besides its flags.

/// A neighbour in the solve: its rank, the values sent to it, and the values received from it.
pub type Link = (u32, usize, usize);

#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// This rank's neighbours, for the halo pattern.
    pub halo: Vec<Link>,
    /// Only ranks 0 and 1 play ping-pong.
    pub like_imb: bool,
}
