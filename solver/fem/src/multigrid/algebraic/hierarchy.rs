//! Smoothed aggregation: from one algebraic level to the next, down to a direct solve.
//!
//! An aggregate takes the number and the position of its root. It carries a value for each motion that
//! the operator leaves without energy: a constant, or the shifts and turns of a rigid body about that root.

use comm::Messages;
use itertools::Itertools;
use kernels::simd::Real;

use super::aggregation::{roots, spread, strong_connections};
use super::direct::Direct;
use super::import::{Import, Node};
use super::matrix::{Accumulator, Block, Matrix, Rows, add_product, place_of};
use super::product::{AggregateTransfer, Product};
use crate::layout::Network;
use crate::multigrid::cycle::{CoarseSolver, Cycle};
use crate::multigrid::level::Level;
use crate::vector::Vector;

/// A level of at most this many unknowns is solved directly, on rank 0.
const MOST_DIRECT: u64 = 150;
/// A level leaves ranks idle rather than give them fewer nodes than this.
const FEWEST_NODES: u64 = 500;

/// Of the step that smooths the prolongation. It is above the usual 4/3 because the l1 diagonal is large.
const DAMPING: f64 = 1.6;

/// A square matrix, with the position of each of its rows.
pub struct System<const B: usize> {
    pub matrix: Matrix<B, B>,
    pub positions: Vec<[f64; 3]>,
}

#[derive(Clone, Copy)]
struct Aggregate {
    root: Node,
    position: [f64; 3],
}

/// The cycle for nodes with `B` values, of which `components` are not rotations. Aggregates have `K`.
pub fn cycle<'w, T: Real, const B: usize, const K: usize>(
    network: Network<'w>,
    system: System<B>,
    components: usize,
) -> Box<dyn CoarseSolver<T> + 'w> {
    let (world, matrix) = (network.world, &system.matrix);
    let import = Import::new(world, &matrix.numbers, &matrix.columns);
    let diagonal = (0..matrix.numbers.len()).map(|row| {
        let own = matrix
            .rows
            .row(row)
            .find(|&(column, _)| matrix.columns[column].number == matrix.numbers[row]);
        own.map_or([[0.0; B]; B], |(_, block)| *block)
    });
    let diagonal = diagonal.collect_vec();
    let l1_diagonal = l1_diagonal(network, matrix, &import, &diagonal);
    let graph = strong_connections(network, matrix, &import, &diagonal, components);
    let (aggregates, owned, total) = aggregate(network, &system, &graph, &import);
    let (numbers, positions): (Vec<_>, Vec<_>) = owned.into_iter().unzip();

    let prolongation =
        prolongation::<B, K>(network, &system, &graph, &import, &aggregates, &l1_diagonal);
    drop((graph, aggregates));
    let restriction = prolongation.transposed(world, &numbers);
    let down = Import::new(world, &matrix.numbers, &restriction.columns);
    let up = Import::new(world, &numbers, &prolongation.columns);
    let coarse = restriction.times(world, &down, &matrix.times(world, &import, &prolongation));
    let transfer = AggregateTransfer {
        prolongation: Product::new(network, prolongation, &up),
        restriction: Product::new(network, restriction, &down),
    };

    let mut entries = Vector::new(B * l1_diagonal.len());
    entries
        .iter_mut()
        .zip(l1_diagonal.as_flattened())
        .for_each(|(entry, &value)| *entry = T::of(value));

    let level = Level::new(
        Box::new(Product::new(network, system.matrix, &import)),
        entries,
    )
    .damping(2, 1.0, 10.0);
    let coarser = match total * K as u64 {
        ..=MOST_DIRECT => Box::new(Direct::new(&coarse)),
        _ => cycle::<T, K, K>(
            network,
            System {
                matrix: coarse,
                positions,
            },
            components,
        ),
    };
    Cycle::boxed(level, transfer, coarser)
}

/// The sum of the magnitudes in each row, were the matrix scaled to a diagonal of ones. No eigenvalue of
/// the matrix over this diagonal is above 1.
fn l1_diagonal<const B: usize>(
    network: Network,
    matrix: &Matrix<B, B>,
    import: &Import,
    diagonal: &[Block<B, B>],
) -> Vec<[f64; B]> {
    let weight = |entry: f64| if entry > 0.0 { 1.0 / entry.sqrt() } else { 0.0 };
    let own = diagonal
        .iter()
        .map(|block| std::array::from_fn::<_, B, _>(|c| weight(block[c][c])))
        .collect_vec();
    let weights = import.fetch(network, &own);
    let sums = diagonal.iter().enumerate().map(|(row, diagonal)| {
        let mut sums = [0.0; B];
        for (column, block) in matrix.rows.row(row) {
            for (sum, entries) in sums.iter_mut().zip(block) {
                entries
                    .iter()
                    .zip(weights[column])
                    .for_each(|(entry, weight)| *sum += entry.abs() * weight);
            }
        }
        std::array::from_fn(|c| sums[c] * diagonal[c][c].max(0.0).sqrt())
    });
    sums.collect()
}

type Owned = Vec<(u64, [f64; 3])>;

/// The aggregate of each column of the matrix; the numbers and positions of those that this rank is to
/// own; and how many there are in all.
fn aggregate<const B: usize>(
    network: Network,
    system: &System<B>,
    graph: &Rows<f32>,
    import: &Import,
) -> (Vec<Option<Aggregate>>, Owned, u64) {
    let (world, numbers) = (network.world, &system.matrix.numbers);
    let is_root = roots(network, numbers, graph, import);
    let total = world.count(is_root.iter().filter(|&&is_root| is_root).count() as u64);
    let (rank, ranks) = (u64::from(world.rank()), u64::from(world.size()));
    let parts = (total / FEWEST_NODES).clamp(1, ranks);
    let owner = (rank * parts / ranks * ranks).div_ceil(parts);
    let label = |row: usize| {
        let [x, y, z] = system.positions[row].map(f64::to_bits);
        if is_root[row] {
            [numbers[row] + 1, owner, x, y, z]
        } else {
            [0; 5]
        }
    };
    let parse = |&[number, owner, x, y, z]: &[u64; 5]| {
        let root = Node {
            number: number.checked_sub(1)?,
            owner: owner as u32,
        };
        Some(Aggregate {
            root,
            position: [x, y, z].map(f64::from_bits),
        })
    };
    let mut labels = (0..numbers.len()).map(label).collect_vec();
    let of_roots = labels
        .iter()
        .filter(|label| label[0] != 0)
        .flatten()
        .copied()
        .collect();
    let received = comm::exchange(world, Messages::from([(owner as u32, of_roots)]));
    let owned = received
        .values()
        .flat_map(|words| words.as_chunks().0)
        .filter_map(parse);
    let owned = owned
        .map(|aggregate| (aggregate.root.number, aggregate.position))
        .sorted_by_key(|owned| owned.0);
    spread(network, graph, import, &mut labels);
    (
        import.fetch(network, &labels).iter().map(parse).collect(),
        owned.collect(),
        total,
    )
}

/// Each aggregate's motions on its own nodes, after a step of Jacobi's iteration. Across a weak connection
/// a node takes its own aggregate to go on, so that the motions stay exact and spread only along strong ones.
fn prolongation<const B: usize, const K: usize>(
    network: Network,
    system: &System<B>,
    graph: &Rows<f32>,
    import: &Import,
    aggregates: &[Option<Aggregate>],
    l1_diagonal: &[[f64; B]],
) -> Matrix<B, K> {
    let (matrix, positions) = (&system.matrix, import.fetch(network, &system.positions));
    let columns = aggregates
        .iter()
        .flatten()
        .map(|aggregate| aggregate.root)
        .sorted_unstable()
        .dedup()
        .collect_vec();
    let places = aggregates
        .iter()
        .map(|aggregate| aggregate.map(|it| (place_of(&columns, it.root), it.position)))
        .collect_vec();
    let motions_at = |column: usize, root: [f64; 3]| {
        motions::<B, K>([0, 1, 2].map(|axis| positions[column][axis] - root[axis]))
    };
    let rows = Rows::build(matrix.numbers.len(), |part, rows| {
        let mut sums = Accumulator::new(columns.len());
        for row in part {
            let itself = matrix
                .rows
                .row(row)
                .find(|&(column, _)| matrix.columns[column].number == matrix.numbers[row]);
            if let Some((itself, own)) =
                itself.and_then(|(column, _)| Some((column, places[column]?)))
            {
                *sums.at(own.0) = motions_at(itself, own.1);
                let scales =
                    l1_diagonal[row].map(|entry| if entry > 0.0 { -DAMPING / entry } else { 0.0 });
                let mut strong = graph.row(row).map(|(column, _)| column).peekable();
                for (column, block) in matrix.rows.row(row) {
                    let (place, root) = strong
                        .next_if_eq(&column)
                        .and(places[column])
                        .unwrap_or(own);
                    let scaled: Block<B, B> =
                        std::array::from_fn(|c| block[c].map(|entry| scales[c] * entry));
                    add_product(sums.at(place), &scaled, &motions_at(column, root));
                }
            }
            sums.finish_row(rows);
        }
    });
    Matrix {
        numbers: matrix.numbers.clone(),
        columns,
        rows,
    }
}

/// What each of an aggregate's values moves a node by, at this offset from its root.
#[inline(always)]
fn motions<const B: usize, const K: usize>([x, y, z]: [f64; 3]) -> Block<B, K> {
    let in_plane = [[-y], [x]];
    let in_space = [[0.0, z, -y], [-z, 0.0, x], [y, -x, 0.0]];
    std::array::from_fn(|r| {
        std::array::from_fn(|c| match (K, r, c) {
            (3, ..2, 2) => in_plane[r][0],
            (6, ..3, 3..) => in_space[r][c - 3],
            _ => f64::from(r == c),
        })
    })
}
