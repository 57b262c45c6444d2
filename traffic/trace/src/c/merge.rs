//! Merges the ranks' statements into one program. Any interleaving is right, since each rank runs only
//! its own; one in which ranks share statements is shorter.

use itertools::Itertools;

use super::statement::{HOLE, Statement};

/// How far to look for a statement that another rank has still to come to.
const LOOKAHEAD: usize = 8;

/// A statement, and the ranks that run it with their numbers.
struct Shared<'a> {
    text: &'a str,
    ranks: Vec<usize>,
    numbers: Vec<&'a [i64]>,
}

/// The lines of C.
pub fn merge(ranks: Vec<Vec<Statement>>) -> Vec<String> {
    let mut rests = ranks.iter().map(Vec::as_slice).collect_vec();
    let mut merged = Vec::new();
    while let Some(text) = choose(&rests) {
        let mut shared = Shared {
            text,
            ranks: Vec::new(),
            numbers: Vec::new(),
        };
        for (rank, rest) in rests.iter_mut().enumerate() {
            if let Some((first, others)) =
                rest.split_first().filter(|(first, _)| first.text == text)
            {
                shared.ranks.push(rank);
                shared.numbers.push(&first.numbers);
                *rest = others;
            }
        }
        merged.push(shared);
    }
    let mut lines = Vec::new();
    for block in merged.chunk_by(|a, b| a.ranks == b.ranks) {
        let statements = block.iter().map(Shared::print);
        let condition = condition(&block[0].ranks);
        if block[0].ranks.len() == ranks.len() {
            lines.extend(statements);
        } else if block.len() == 1 {
            lines.extend(statements.map(|statement| format!("if ({condition}) {statement}")));
        } else {
            lines.push(format!("if ({condition}) {{"));
            lines.extend(statements.map(|statement| format!("  {statement}")));
            lines.push("}".into());
        }
    }
    lines
}

/// The next statement of some rank: one that the fewest others would reach a little later.
fn choose<'a>(rests: &[&'a [Statement]]) -> Option<&'a str> {
    let firsts = rests
        .iter()
        .filter_map(|rest| Some(rest.first()?.text.as_str()));
    firsts.unique().min_by_key(|&text| {
        let places = rests.iter().map(|rest| {
            rest.iter()
                .take(LOOKAHEAD)
                .position(|next| next.text == text)
        });
        places.flatten().filter(|&place| place > 0).count()
    })
}

fn condition(ranks: &[usize]) -> String {
    match *ranks {
        [first, _, .., last] if last - first + 1 == ranks.len() => {
            format!("rank >= {first} && rank <= {last}")
        }
        _ => ranks
            .iter()
            .map(|rank| format!("rank == {rank}"))
            .join(" || "),
    }
}

impl Shared<'_> {
    fn print(&self) -> String {
        let numbers = (0..self.numbers[0].len()).map(|hole| {
            let values = self.numbers.iter().map(|numbers| numbers[hole]);
            by_rank(
                &self
                    .ranks
                    .iter()
                    .map(|&rank| rank as i64)
                    .zip(values)
                    .collect_vec(),
            )
        });
        self.text
            .split(HOLE)
            .map(String::from)
            .interleave(numbers)
            .collect()
    }
}

/// An expression that has these values on these ranks.
fn by_rank(values: &[(i64, i64)]) -> String {
    let ((first_rank, first), (last_rank, last)) = (values[0], values[values.len() - 1]);
    let slope = (last - first) / (last_rank - first_rank).max(1);
    let base = first - slope * first_rank;
    if !values
        .iter()
        .all(|&(rank, value)| value == base + slope * rank)
    {
        let value = |rank| {
            values
                .iter()
                .find(|known| known.0 == rank)
                .map_or(0, |known| known.1)
        };
        return format!(
            "((long[]){{{}}}[rank])",
            (0..=last_rank).map(value).join(", ")
        );
    }
    let suffix = if base.abs().max(last.abs()) >= 1 << 30 {
        "L"
    } else {
        ""
    };
    match (base, slope) {
        (_, 0) => base.to_string(),
        (0, 1) => "rank".into(),
        (0, _) => format!("{slope}{suffix} * rank"),
        (_, 1) => format!("{base} + rank"),
        (_, -1) => format!("{base} - rank"),
        _ => format!(
            "{base} {} {}{suffix} * rank",
            if slope < 0 { '-' } else { '+' },
            slope.abs()
        ),
    }
}
