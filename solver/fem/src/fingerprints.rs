//! The fingerprints of the cases that we ship, so that a single run can be judged.

use protocol::solved::Check;

use crate::checks::Checks;

const KNOWN: &str = include_str!("../../../inputs/fingerprints.tsv");

/// Compares a fingerprint with the known one, if the case has one.
pub fn check(case_id: &str, found: &str, checks: &Checks) {
    let row = KNOWN.lines().find_map(|line| line.strip_prefix(case_id));
    if let Some(known) = row.and_then(|row| row.split('\t').nth(1)) {
        checks.require(Check::KnownFingerprint, found == known, || {
            format!("the fingerprint is {found}, but this case is known to give {known}")
        });
    }
}
