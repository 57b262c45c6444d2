//! Sets of 64-bit identifiers, held as ranges so that the work grows with the ranges and not with their members.

use std::ops::Range;

/// A sorted set. A member's *index* is the number of members below it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeSet {
    ranges: Vec<Range<u64>>,
    /// The index after each range's last member.
    ends: Vec<usize>,
}

impl RangeSet {
    pub fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + Clone + '_ {
        self.ranges.iter().cloned()
    }

    /// The ranges, for a set of local indices.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> + Clone + '_ {
        self.ranges()
            .map(|range| range.start as usize..range.end as usize)
    }

    pub fn index_of(&self, member: u64) -> Option<usize> {
        self.within(member..member + 1)
            .next()
            .map(|(_, index)| index)
    }

    pub fn member(&self, index: usize) -> u64 {
        let at = self.ends.partition_point(|&end| end <= index);
        self.ranges[at].end - (self.ends[at] - index) as u64
    }

    /// The members inside `window`, each range with the index of its start.
    pub fn within(&self, window: Range<u64>) -> impl Iterator<Item = (Range<u64>, usize)> + '_ {
        let first = self
            .ranges
            .partition_point(|range| range.end <= window.start);
        let rest = self.ranges[first..].iter().zip(&self.ends[first..]);
        rest.map_while(move |(range, end)| {
            let part = range.start.max(window.start)..range.end.min(window.end);
            (!part.is_empty()).then(|| (part.clone(), end - (range.end - part.start) as usize))
        })
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.ranges()
            .flat_map(|range| other.within(range))
            .map(|(part, _)| part)
            .collect()
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut kept = Vec::new();
        for range in self.ranges() {
            let mut start = range.start;
            for (hole, _) in other.within(range.clone()) {
                kept.push(start..hole.start);
                start = hole.end;
            }
            kept.push(start..range.end);
        }
        kept.into_iter().collect()
    }

    /// The indices in this set of the members that `other` has too.
    pub fn indices_of(&self, other: &Self) -> Self {
        let parts = other.ranges().flat_map(|range| self.within(range));
        parts
            .map(|(part, index)| index as u64..index as u64 + (part.end - part.start))
            .collect()
    }
}

impl FromIterator<Range<u64>> for RangeSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(input: I) -> Self {
        // Merging in batches keeps the sorting in cache, and memory near the size of the result.
        const BATCH: usize = 1 << 13;
        let mut input = input
            .into_iter()
            .filter(|range| !range.is_empty())
            .peekable();
        let (mut ranges, mut batch) = (Vec::new(), Vec::new());
        while input.peek().is_some() {
            batch.extend(input.by_ref().take(BATCH));
            merge(&mut batch);
            ranges.append(&mut batch);
        }
        merge(&mut ranges);
        ranges.shrink_to_fit();
        let ends = ranges.iter().scan(0, |end, range| {
            *end += (range.end - range.start) as usize;
            Some(*end)
        });
        Self {
            ends: ends.collect(),
            ranges,
        }
    }
}

fn merge(ranges: &mut Vec<Range<u64>>) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

/// Cuts `0..len` into runs along which each of the `ids` grows by a steady step, at most
/// `longest_step`. Only the two ends may stray from a straight line, as on a row of a patch.
pub(crate) fn straight_runs<I: AsRef<[u64]>>(
    len: u32,
    longest_step: u64,
    ids: impl Fn(u32) -> I,
    mut found: impl FnMut(Range<u32>, &[u64]),
) {
    let mut take_if_straight = |run: Range<u32>| {
        let first = ids(run.start);
        let straight = run.len() == 1 || {
            let probes = [run.start + 1, run.end - 2, run.end - 1].map(|t| (t - run.start, ids(t)));
            first.as_ref().iter().enumerate().all(|(k, &start)| {
                let step = probes[0].1.as_ref()[k].wrapping_sub(start);
                (1..=longest_step).contains(&step)
                    && probes
                        .iter()
                        .all(|(t, probe)| probe.as_ref()[k] == start + u64::from(*t) * step)
            })
        };
        if straight {
            found(run, first.as_ref());
        }
        straight
    };
    if len == 0 || take_if_straight(0..len) {
        return;
    }
    take_if_straight(0..1);
    if len > 2 && !take_if_straight(1..len - 1) {
        for t in 1..len - 1 {
            take_if_straight(t..t + 1);
        }
    }
    take_if_straight(len - 1..len);
}
