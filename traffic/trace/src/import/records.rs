//! Reads the records of a rank's stream. `calls::stream` describes them.

use calls::stream::{HEADER_BYTES, read_number};

pub struct Record {
    pub tag: i64,
    pub lists: Vec<Vec<i64>>,
}

impl Record {
    pub fn list(&self, at: usize) -> &[i64] {
        self.lists.get(at).map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, at: usize) -> String {
        self.list(at)
            .iter()
            .map(|&byte| char::from(byte as u8))
            .collect()
    }
}

pub struct Records<'a>(&'a [u8]);

impl<'a> Records<'a> {
    pub fn new(stream: &'a [u8]) -> Self {
        let whole = || {
            let (header, rest) = stream.split_first_chunk::<HEADER_BYTES>()?;
            Some(&rest[..rest.len().min(u64::from_le_bytes(*header) as usize)])
        };
        Self(whole().unwrap_or_default())
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..read_number(&mut self.0)?).map(|_| item(self)).collect()
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let tag = read_number(&mut self.0)?;
        let lists = self.list(|records| records.list(|records| read_number(&mut records.0)))?;
        Some(Record { tag, lists })
    }
}
