//! What a diagnosis gives.

use itertools::Itertools;
use protocol::diagnosis::{Defect, DefectKind};
use protocol::record::Site;

use crate::wording::call_at;

/// Something that went wrong, and the rank and call that it points to.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// `None` where no rule of MPI is broken, or the library has said which.
    pub kind: Option<DefectKind>,
    /// A few sentences, without the last full stop.
    pub text: String,
    pub rank: u32,
    pub peer: Option<u32>,
    /// Those that the text names, the blamed one first.
    pub sites: Vec<Site>,
}

impl Finding {
    pub(super) fn new<'a>(
        kind: DefectKind,
        rank: u32,
        sites: impl IntoIterator<Item = &'a Site>,
        text: String,
    ) -> Self {
        Self {
            kind: Some(kind),
            text,
            rank,
            peer: None,
            sites: sites.into_iter().cloned().collect(),
        }
    }

    pub(super) fn with_peer(self, peer: u32) -> Self {
        Self {
            peer: Some(peer),
            ..self
        }
    }

    pub fn sources(&self) -> Vec<String> {
        self.sites
            .iter()
            .filter_map(|site| site.source.clone())
            .unique()
            .collect()
    }

    /// Tells two findings about the same calls, whichever ranks made them.
    pub fn calls(&self) -> impl Iterator<Item = String> {
        self.sites.iter().map(call_at)
    }

    pub fn to_defect(&self) -> Option<Defect> {
        Some(Defect {
            kind: self.kind?,
            text: self.text.clone(),
            sources: self.sources(),
        })
    }
}

/// Why ranks that all stand still, in no proven deadlock, do so.
#[derive(Clone, Debug, PartialEq)]
pub enum Standstill {
    /// It would be a deadlock, if no poll loop gave up and no other thread woke.
    Program(Finding),
    /// Legal calls that the library could complete.
    Library(Finding),
}
