//! Sparse matrices of small blocks, spread over the ranks by rows.
//!
//! Every sum runs in the order of the nodes' global numbers, so no result depends on who owns them.

use comm::{Messages, World};
use itertools::Itertools;

use super::import::{Import, Node};
use crate::threads;

pub type Block<const R: usize, const C: usize> = [[f64; C]; R];

/// Adds `a b` to `sum`.
#[inline(always)]
pub fn add_product<const R: usize, const K: usize, const C: usize>(
    sum: &mut Block<R, C>,
    a: &Block<R, K>,
    b: &Block<K, C>,
) {
    for (sum, a) in sum.iter_mut().zip(a) {
        for (a, b) in a.iter().zip(b) {
            sum.iter_mut().zip(b).for_each(|(sum, b)| *sum += a * b);
        }
    }
}

/// Compressed rows, each in order of column.
#[derive(Default)]
pub struct Rows<B> {
    ends: Vec<usize>,
    columns: Vec<u32>,
    blocks: Vec<B>,
}

impl<B: Copy + Send> Rows<B> {
    pub fn new() -> Self {
        Self {
            ends: Vec::new(),
            columns: Vec::new(),
            blocks: Vec::new(),
        }
    }

    /// Has each thread make a stretch of the rows.
    pub fn build(len: usize, make: impl Fn(std::ops::Range<usize>, &mut Self) + Sync) -> Self {
        let parts = threads::run(threads::parts(len, 16), |part| {
            let mut rows = Self::new();
            make(part, &mut rows);
            rows
        });
        telemetry::status::progress();
        let joined = parts.into_iter().reduce(|mut all, mut part| {
            all.ends
                .extend(part.ends.iter().map(|end| end + all.columns.len()));
            all.columns.append(&mut part.columns);
            all.blocks.append(&mut part.blocks);
            all
        });
        joined.unwrap_or_else(Self::new)
    }

    pub fn push(&mut self, entries: impl Iterator<Item = (usize, B)>) {
        for (column, block) in entries {
            self.columns.push(column as u32);
            self.blocks.push(block);
        }
        self.ends.push(self.columns.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl ExactSizeIterator<Item = (usize, &B)> + Clone {
        let entries = if row == 0 { 0 } else { self.ends[row - 1] }..self.ends[row];
        self.columns[entries.clone()]
            .iter()
            .map(|&column| column as usize)
            .zip(&self.blocks[entries])
    }

    pub fn map<D>(self, convert: impl Fn(&B) -> D) -> Rows<D> {
        Rows {
            blocks: self.blocks.iter().map(convert).collect(),
            ends: self.ends,
            columns: self.columns,
        }
    }
}

/// The sums of one row at a time, by column.
pub struct Accumulator<const R: usize, const C: usize> {
    /// For each column, its place in `sums` plus one, or zero.
    places: Vec<u32>,
    touched: Vec<u32>,
    sums: Vec<Block<R, C>>,
}

impl<const R: usize, const C: usize> Accumulator<R, C> {
    pub fn new(columns: usize) -> Self {
        Self {
            places: vec![0; columns],
            touched: Vec::new(),
            sums: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn at(&mut self, column: usize) -> &mut Block<R, C> {
        if self.places[column] == 0 {
            self.touched.push(column as u32);
            self.sums.push([[0.0; C]; R]);
            self.places[column] = self.sums.len() as u32;
        }
        &mut self.sums[self.places[column] as usize - 1]
    }

    pub fn finish_row(&mut self, rows: &mut Rows<Block<R, C>>) {
        self.touched.sort_unstable();
        rows.push(self.touched.drain(..).map(|column| {
            let place = std::mem::take(&mut self.places[column as usize]);
            (column as usize, self.sums[place as usize - 1])
        }));
        self.sums.clear();
    }
}

pub struct Matrix<const R: usize, const C: usize> {
    /// The numbers of this rank's rows, in order.
    pub numbers: Vec<u64>,
    /// In order of number. Some may have no entry.
    pub columns: Vec<Node>,
    pub rows: Rows<Block<R, C>>,
}

impl<const R: usize, const C: usize> Matrix<R, C> {
    /// `import` brings this matrix's columns from the rows of `other`. Collective.
    pub fn times<const K: usize>(
        &self,
        world: &World,
        import: &Import,
        other: &Matrix<C, K>,
    ) -> Matrix<R, K> {
        let requested = import.remote.iter().map(|(&rank, [rows, _])| {
            (
                rank,
                rows.iter().flat_map(|&row| other.encode(row)).collect(),
            )
        });
        let received = comm::exchange(world, requested.collect());
        let foreign = received
            .values()
            .flat_map(|words| decode::<C, K>(words))
            .collect_vec();
        let (columns, renumbered) = union(
            &other.columns,
            foreign.iter().flatten().map(|entry| entry.0),
        );
        let mut ghosts = Rows::new();
        for row in foreign {
            ghosts.push(
                row.into_iter()
                    .map(|(node, block)| (place_of(&columns, node), block)),
            );
        }
        // Where each column's row of `other` is: among its own, or after those among the ghosts.
        let mut sources = vec![0; import.len];
        for (run, place) in &import.local {
            sources[*place..]
                .iter_mut()
                .zip(run.clone())
                .for_each(|(source, row)| *source = row);
        }
        for (&place, ghost) in import
            .remote
            .values()
            .flat_map(|[_, places]| places)
            .zip(other.rows.len()..)
        {
            sources[place] = ghost;
        }
        let rows = Rows::build(self.rows.len(), |part, rows| {
            let mut sums = Accumulator::new(columns.len());
            for row in part {
                for (middle, a) in self.rows.row(row) {
                    match sources[middle].checked_sub(other.rows.len()) {
                        None => (other.rows.row(sources[middle]))
                            .for_each(|(column, b)| add_product(sums.at(renumbered[column]), a, b)),
                        Some(ghost) => ghosts
                            .row(ghost)
                            .for_each(|(column, b)| add_product(sums.at(column), a, b)),
                    }
                }
                sums.finish_row(rows);
            }
        });
        Matrix {
            numbers: self.numbers.clone(),
            columns,
            rows,
        }
    }

    /// `numbers` are those of the columns that this rank owns. Collective.
    pub fn transposed(&self, world: &World, numbers: &[u64]) -> Matrix<C, R> {
        let owner = world.rank();
        let own_rows = self
            .columns
            .iter()
            .map(|node| numbers.binary_search(&node.number).ok())
            .collect_vec();
        let (mut lists, mut outgoing) = (vec![Vec::new(); numbers.len()], Messages::new());
        for (row, &number) in self.numbers.iter().enumerate() {
            for (column, block) in self.rows.row(row) {
                let turned: Block<C, R> =
                    std::array::from_fn(|c| std::array::from_fn(|r| block[r][c]));
                match own_rows[column] {
                    Some(list) => lists[list].push((row, turned)),
                    None => {
                        let words = outgoing.entry(self.columns[column].owner).or_default();
                        words.extend([self.columns[column].number, number]);
                        words.extend(turned.as_flattened().iter().map(|value| value.to_bits()));
                    }
                }
            }
        }
        let received = comm::exchange(world, outgoing);
        let foreign = received.iter().flat_map(|(&owner, words)| {
            let entries = words.chunks_exact(2 + R * C);
            entries.map(move |words| {
                (
                    words[0],
                    Node {
                        number: words[1],
                        owner,
                    },
                    block_of(&words[2..]),
                )
            })
        });
        let own = self
            .numbers
            .iter()
            .map(|&number| Node { number, owner })
            .collect_vec();
        let (columns, renumbered) = union(&own, foreign.clone().map(|entry| entry.1));
        lists
            .iter_mut()
            .flatten()
            .for_each(|entry| entry.0 = renumbered[entry.0]);
        for (number, node, block) in foreign {
            lists[numbers.binary_search(&number).expect("sent to its owner")]
                .push((place_of(&columns, node), block));
        }
        let mut rows = Rows::new();
        for mut list in lists {
            list.sort_unstable_by_key(|entry| entry.0);
            rows.push(list.into_iter());
        }
        Matrix {
            numbers: numbers.to_vec(),
            columns,
            rows,
        }
    }

    /// A row as words: its length, then each entry's number, owner and block.
    fn encode(&self, row: usize) -> impl Iterator<Item = u64> {
        let entries = self.rows.row(row);
        std::iter::once(entries.len() as u64).chain(entries.flat_map(|(column, block)| {
            let Node { number, owner } = self.columns[column];
            [number, owner.into()]
                .into_iter()
                .chain(block.as_flattened().iter().map(|value| value.to_bits()))
        }))
    }
}

fn decode<const R: usize, const C: usize>(
    mut words: &[u64],
) -> impl Iterator<Item = Vec<(Node, Block<R, C>)>> {
    std::iter::from_fn(move || {
        let len = *words.split_off_first()? as usize;
        let entries = words
            .split_off(..len * (2 + R * C))?
            .chunks_exact(2 + R * C);
        Some(
            entries
                .map(|words| {
                    (
                        Node {
                            number: words[0],
                            owner: words[1] as u32,
                        },
                        block_of(&words[2..]),
                    )
                })
                .collect(),
        )
    })
}

fn block_of<const R: usize, const C: usize>(words: &[u64]) -> Block<R, C> {
    std::array::from_fn(|r| std::array::from_fn(|c| f64::from_bits(words[r * C + c])))
}

pub fn place_of(nodes: &[Node], node: Node) -> usize {
    nodes.binary_search(&node).expect("a node of the list")
}

/// All the nodes in order, and where each of the `sorted` ones now stands.
fn union(sorted: &[Node], more: impl Iterator<Item = Node>) -> (Vec<Node>, Vec<usize>) {
    let all = sorted
        .iter()
        .copied()
        .merge(more.sorted_unstable())
        .dedup()
        .collect_vec();
    let mut places = all.iter().enumerate();
    let renumbered = sorted
        .iter()
        .filter_map(|node| Some(places.find(|(_, other)| *other == node)?.0))
        .collect();
    (all, renumbered)
}
