//! Every thread of every rank works out a small known answer. A fingerprint says that some rank went
//! wrong, and only where there is another to compare it with. This says which rank, in any case.

use comm::{Error, World};
use kernels::forms::{Bilinear, Form};
use kernels::hexahedra::{Precision, Rows};
use protocol::event::Wrong;
use telemetry::status;

use crate::layout::mix;
use crate::products::exact_products;
use crate::threads;

/// What `answer` gives under IEEE 754, with any instruction set.
const KNOWN: u64 = 0xa3ec_b8b6_0f74_8bec;

pub fn check(world: &World) -> Result<(), Error> {
    let is_wrong = threads::on_each(answer).iter().any(|&found| found != KNOWN);
    let Some((rank, count)) = world.lowest_where(is_wrong) else {
        return Ok(());
    };
    let (culprit, who) = match count {
        1 => (Some(rank), format!("rank {rank}")),
        _ if count == world.size() => (None, format!("all {count} ranks")),
        _ => (Some(rank), format!("rank {rank} and {} more", count - 1)),
    };
    Err(Error::Wrong(Wrong {
        rank,
        culprit,
        what: format!(
            "the arithmetic of {who} got a known answer wrong{}",
            status::position()
        ),
        ..Wrong::default()
    }))
}

/// A hash of what the cell kernels and the exact dot product give, in both precisions.
fn answer() -> u64 {
    let sums = [1, 2]
        .into_iter()
        .flat_map(|order| [energy::<f64>(order), energy::<f32>(order)]);
    sums.fold(0, |hash, sum| mix(hash ^ sum))
}

fn energy<T: Precision>(order: usize) -> u64 {
    const CELLS: usize = 16;
    let noise = |index: usize| (mix(std::hint::black_box(index as u64 + 1)) >> 11) as f64 / 3e16;
    let corner = |at: usize| ((at / CELLS % 8) >> (at / CELLS / 8) & 1) as f64 + noise(at);
    let corners: Vec<T> = (0..24 * CELLS).map(corner).map(T::of).collect();
    let values: Vec<T> = (0..(order + 1).pow(3) * CELLS)
        .map(noise)
        .map(T::of)
        .collect();
    let bilinear = Bilinear {
        form: Form::Diffusion,
        mass: 1.0,
    };
    let mut products = values.clone();
    T::kernel(bilinear, order, order + 1).apply(Rows {
        width: CELLS,
        cells: CELLS,
        corners: &corners,
        values: &mut products,
    });
    let norm = exact_products(&values, &products, 1.0).value().sqrt();
    norm.to_bits() ^ xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(&products))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_known_answer_is_this_builds() {
        assert_eq!(super::answer(), super::KNOWN);
    }
}
