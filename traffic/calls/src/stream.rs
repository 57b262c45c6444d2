//! The stream in which a rank writes all its calls under `--trace`. The recorder and the reader are
//! built together, so it needs no version.
//!
//! A header gives the length of what follows. That is a row of records, each a tag and some lists of
//! numbers, with the count of the lists and the length of each before them.
//!
//! | Tag | Lists |
//! |---|---|
//! | A place in `CALLS` | One for each argument, empty if MPI ignores it here; then the position in the call's file |
//! | `RETURN` | The error code; the new handle; the world ranks in a new communicator; a place, source, tag and "cancelled" for each status |
//! | `DATATYPE` | The constructor's place in `CALLS` or -1, the size and the extent; the name; the integers, addresses and datatypes that it was made from |
//!
//! Datatypes are numbered in the order of their records.

/// Holds the folder in which each rank makes a file named by its number.
pub const FOLDER_VARIABLE: &str = "SHAKEDOWN_CALLS";

pub const HEADER_BYTES: usize = 8;

pub const RETURN: i64 = -1;
pub const DATATYPE: i64 = -2;
/// The disk is full, or the stream has reached its limit.
pub const FULL: i64 = -3;

// These stand for constants whose values differ between libraries.
pub const WORLD: i64 = 0;
pub const SELF: i64 = 1;
pub const IN_PLACE: i64 = -1;
pub const NO_PEER: i64 = -1;
pub const ANY: i64 = -2;
pub const EXCLUSIVE: i64 = 1;

/// Seven bits a byte, with the sign in the lowest bit.
#[inline]
pub fn write_number(bytes: &mut Vec<u8>, number: i64) {
    let mut rest = ((number << 1) ^ (number >> 63)) as u64;
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
}

pub fn read_number(bytes: &mut &[u8]) -> Option<i64> {
    let mut word = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        word |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((word >> 1) as i64 ^ -((word & 1) as i64));
        }
    }
    None
}
