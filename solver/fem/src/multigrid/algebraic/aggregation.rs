//! Aggregates that depend on the matrix alone, never on its partition.
//!
//! Their roots are a maximal set of nodes at least three strong connections apart. Each node has a
//! priority from its number, and becomes a root if none within two connections has a higher one.

use itertools::Itertools;

use super::import::Import;
use super::matrix::{Block, Matrix, Rows};
use crate::layout::{Network, mix};

/// A connection is strong if its size is this share of the geometric mean of its nodes' diagonals.
const STRONG: f64 = 0.05;

const ROOT: u64 = u64::MAX;
const NO_ROOT: u64 = 0;

/// For each row, its strong connections to other nodes, with the square of their strength.
/// Only the first `components` values of a node count: the others are rotations.
pub fn strong_connections<const B: usize>(
    network: Network,
    matrix: &Matrix<B, B>,
    import: &Import,
    diagonal: &[Block<B, B>],
    components: usize,
) -> Rows<f32> {
    let square = |block: &Block<B, B>| {
        block[..components]
            .iter()
            .flat_map(|row| &row[..components])
            .map(|x| x * x)
            .sum::<f64>()
    };
    let own = diagonal
        .iter()
        .map(|block| [1.0 / square(block).sqrt()])
        .collect_vec();
    let inverses = import.fetch(network, &own);
    Rows::build(own.len(), |part, rows| {
        for row in part {
            let others = matrix
                .rows
                .row(row)
                .filter(|&(column, _)| matrix.columns[column].number != matrix.numbers[row]);
            let strengths = others.map(|(column, block)| {
                (
                    column,
                    (square(block) * own[row][0] * inverses[column][0]) as f32,
                )
            });
            rows.push(strengths.filter(|&(_, strength)| strength > (STRONG * STRONG) as f32));
        }
    })
}

/// Which of the rows are roots. A node with no strong connection is left to the smoother. Collective.
pub fn roots(network: Network, numbers: &[u64], graph: &Rows<f32>, import: &Import) -> Vec<bool> {
    let priority = |row: usize| match graph.row(row).len() {
        0 => NO_ROOT,
        _ => mix(numbers[row] + 1).clamp(NO_ROOT + 1, ROOT - 1),
    };
    let mut states = (0..numbers.len()).map(priority).collect_vec();
    let mut undecided = (0..numbers.len())
        .filter(|&row| states[row] != NO_ROOT)
        .collect_vec();
    // The highest state within one connection, and the rows where that may still change.
    let (mut nearby, mut unsettled) = (states.clone(), undecided.clone());
    let mut fetcher = import.fetcher(network, 1);
    let highest = |row: usize, own: u64, others: &[u64]| {
        graph
            .row(row)
            .fold(own, |most, (column, _)| most.max(others[column]))
    };
    while network.world.count(undecided.len() as u64) > 0 {
        let others = fetcher.fetch(&states);
        unsettled.retain(|&row| {
            nearby[row] = highest(row, states[row], others);
            ![ROOT, NO_ROOT].contains(&nearby[row])
        });
        let others = fetcher.fetch(&nearby);
        undecided.retain(|&row| {
            states[row] = match highest(row, nearby[row], others) {
                ROOT => NO_ROOT,
                most if most == states[row] => ROOT,
                _ => return true,
            };
            false
        });
    }
    states.into_iter().map(|state| state == ROOT).collect()
}

/// Gives each node the label of its most strongly connected neighbour that has one, twice over, which
/// reaches all from the roots. A label's first word is zero until it is given. Collective.
pub fn spread<const N: usize>(
    network: Network,
    graph: &Rows<f32>,
    import: &Import,
    labels: &mut [[u64; N]],
) {
    for _ in 0..2 {
        let others = import.fetch(network, labels);
        for (row, label) in labels
            .iter_mut()
            .enumerate()
            .filter(|(_, label)| label[0] == 0)
        {
            let labelled = graph.row(row).filter(|&(column, _)| others[column][0] != 0);
            if let Some((column, _)) = labelled.max_by(|a, b| a.1.total_cmp(b.1)) {
                *label = others[column];
            }
        }
    }
}
