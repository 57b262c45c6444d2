//! Names the sites that a report mentions, and only those.

use std::collections::HashMap;

use protocol::record::Site;

use crate::layout::Record;
use crate::table::CALLS;

/// What the program's files say. Addresses are in a file's own terms.
pub trait Symbols {
    fn place(&mut self, path: &str, address: u64) -> Place;
    /// The variable that holds `address`.
    fn static_variable(&mut self, path: &str, address: u64) -> Option<Variable>;
    /// The variable that holds the byte at `offset` from the canonical address of the frame of
    /// the code at `address`.
    fn stack_variable(&mut self, path: &str, address: u64, offset: i64) -> Option<Variable>;
}

#[derive(Clone, Default)]
pub struct Place {
    /// `file:line`.
    pub source: Option<String>,
    pub function: Option<String>,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// The bytes from the address in question to its end.
    pub room: u64,
}

pub struct SiteNames<'a> {
    pub record: &'a Record,
    pub symbols: &'a mut dyn Symbols,
    pub named: Vec<Site>,
    pub places: HashMap<u16, usize>,
}

impl SiteNames<'_> {
    pub fn path(&self, module: u16) -> Option<String> {
        Some(
            self.record
                .modules
                .as_slice()
                .get(usize::from(module))?
                .to_string(),
        )
    }

    /// A site's place in `named`.
    pub fn number(&mut self, site: u16) -> usize {
        if let Some(&known) = self.places.get(&site) {
            return known;
        }
        let raw = self.record.sites[site.into()];
        let place = self
            .path(raw.module)
            .map(|path| self.symbols.place(&path, raw.address));
        let Place { source, function } = place.unwrap_or_default();
        self.named.push(Site {
            call: CALLS
                .get(usize::from(raw.call))
                .map_or("MPI", |call| call.name)
                .into(),
            function: function.filter(|_| source.is_none()),
            source,
            calls: raw.calls,
            seconds: raw.nanoseconds as f64 / 1e9,
        });
        self.places.insert(site, self.named.len() - 1);
        self.named.len() - 1
    }
}
