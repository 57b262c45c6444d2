//! Runs of places.

use std::ops::Range;

/// Consecutive runs of places, with a quick way from a place to its run.
pub struct Runs {
    starts: Vec<u32>,
    /// The run that holds every `HINT_STEP`-th place.
    hints: Vec<u32>,
}

const HINT_STEP: usize = 16;

impl Runs {
    pub fn new(lengths: impl IntoIterator<Item = u32>) -> Self {
        let (mut starts, mut hints) = (vec![0], Vec::new());
        for (run, length) in lengths.into_iter().enumerate() {
            starts.push(starts[run] + length);
            hints.resize((starts[run + 1] as usize).div_ceil(HINT_STEP), run as u32);
        }
        Self { starts, hints }
    }

    /// Cuts `places` by run. Each part has its run, how far into the run it starts, and its places.
    #[inline(always)]
    pub fn cut(&self, places: Range<usize>) -> Parts<'_> {
        let run = self
            .hints
            .get(places.start / HINT_STEP)
            .map_or(0, |&run| run as usize);
        Parts {
            starts: &self.starts,
            run,
            places,
        }
    }
}

/// This and `Segments` are types of their own so that they are sure to be inlined into cell loops.
pub struct Parts<'a> {
    starts: &'a [u32],
    run: usize,
    places: Range<usize>,
}

impl Iterator for Parts<'_> {
    type Item = (usize, usize, Range<usize>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let Self {
            starts,
            run,
            places,
        } = self;
        if places.start >= places.end {
            return None;
        }
        while starts[*run + 1] as usize <= places.start {
            *run += 1;
        }
        let part = places.start..places.end.min(starts[*run + 1] as usize);
        places.start = part.end;
        Some((*run, part.start - starts[*run] as usize, part))
    }
}
