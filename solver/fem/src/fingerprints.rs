//! The fingerprints of the cases that we ship, so that a single run can be judged.

const KNOWN: &str = include_str!("../../../inputs/fingerprints.tsv");

pub fn known(case_id: &str) -> Option<&'static str> {
    let row = KNOWN.lines().find_map(|line| line.strip_prefix(case_id))?;
    row.split('\t').nth(1)
}
