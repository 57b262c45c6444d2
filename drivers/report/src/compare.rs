//! Several variants or run folders, side by side.

use itertools::{Itertools, chain};

use crate::Folder;
use crate::scaling::Scaling;
use crate::sweep::{Count, Series, Status};
use protocol::text::{ranges, time};

/// A series, under a name that tells it from the others.
pub struct Compared<'a> {
    pub name: String,
    pub series: Series<'a>,
}

pub fn series(folders: &[Folder]) -> Vec<Compared<'_>> {
    let names_differ = folders.iter().map(Folder::name).all_unique();
    let series = folders.iter().flat_map(|folder| {
        folder
            .sweep()
            .series
            .into_iter()
            .map(move |series| (folder, series))
    });
    let named = series.map(|(folder, series)| {
        let folder = if names_differ {
            folder.name()
        } else {
            folder.path.display().to_string()
        };
        let name = match series.variant {
            Some(variant) if folders.len() == 1 => variant.into(),
            Some(variant) => format!("{folder}: {variant}"),
            None => folder,
        };
        Compared { name, series }
    });
    named.collect()
}

/// Headings, and a row for each count: the time where it counts, over the first series', and else the verdict.
pub fn table(compared: &[Compared]) -> (Vec<String>, Vec<Vec<String>>) {
    let scalings = compared
        .iter()
        .map(|compared| Scaling::of(&compared.series))
        .collect_vec();
    let seconds = |column: usize, ranks| Some(scalings[column].as_ref()?.at(ranks)?.seconds.median);
    let cell = |column: usize, ranks| {
        let status = compared[column].series.at(ranks).map(Count::status);
        match (status, seconds(column, ranks), seconds(0, ranks)) {
            (Some(Status::PASS), Some(own), Some(first)) if column > 0 => {
                format!("{} ({:.2}x)", time(own), own / first)
            }
            (Some(Status::PASS), Some(own), _) => time(own),
            (Some(status), ..) => status.to_string(),
            (None, ..) => "-".into(),
        }
    };
    let row = |ranks: u32| {
        chain!(
            [ranks.to_string()],
            (0..compared.len()).map(|column| cell(column, ranks))
        )
        .collect()
    };
    let counts = compared
        .iter()
        .flat_map(|compared| &compared.series.counts)
        .map(|count| count.ranks);
    let names = compared.iter().map(|compared| compared.name.clone());
    (
        chain!(["ranks".into()], names).collect(),
        counts.sorted().dedup().map(row).collect(),
    )
}

/// Sweeps of one case must agree on its fingerprint, whatever machine they ran on.
pub fn disagreements(compared: &[Compared]) -> Vec<String> {
    fn print<'a>(count: &Count<'a>) -> Option<&'a str> {
        count.solved()?.fingerprint.as_deref()
    }
    let pairs = compared
        .iter()
        .tuple_combinations()
        .filter(|(a, b)| a.series.case() == b.series.case());
    let disagreement = |(a, b): (&Compared, &Compared)| {
        let differs = |count: &&Count| {
            let other = b.series.at(count.ranks).and_then(print);
            print(count)
                .zip(other)
                .is_some_and(|(own, other)| own != other)
        };
        let counts = ranges(
            a.series
                .counts
                .iter()
                .filter(differs)
                .map(|count| count.ranks),
        );
        (!counts.is_empty()).then(|| {
            format!(
                "{} and {} ran the same case, but their fingerprints differ at {counts} ranks.",
                a.name, b.name
            )
        })
    };
    pairs.filter_map(disagreement).collect()
}
