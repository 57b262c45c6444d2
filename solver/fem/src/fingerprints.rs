//! The fingerprints of the cases that we ship, so that a single run can be judged.

const KNOWN: &str = include_str!("../../../inputs/fingerprints.tsv");

/// Why `fingerprint` is wrong, if the case is a known one.
pub fn contradiction(case_id: &str, fingerprint: &str) -> Option<String> {
    let mut columns = KNOWN
        .lines()
        .map(|line| line.split('\t'))
        .find_map(|mut columns| (columns.next() == Some(case_id)).then_some(columns))?;
    let known = columns.next().filter(|&known| known != fingerprint)?;
    Some(format!(
        "the fingerprint is {fingerprint}, but this case is known to give {known}"
    ))
}
