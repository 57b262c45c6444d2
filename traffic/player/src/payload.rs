//! Message contents that any rank can work out again, so that every byte can be checked.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

/// What a message should hold. It is generated as 32-bit words, and never stored for comparison.
#[derive(Clone, Copy, Debug)]
pub struct Payload {
    source: u32,
    destination: u32,
    round: u64,
    part: u32,
    content: Content,
}

#[derive(Clone, Copy, Debug)]
enum Content {
    Bytes,
    /// One rank's floats for a sum over this many ranks.
    Term(u32),
    Sum(u32),
}

/// Where and how a message differs from its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// The first wrong byte.
    pub offset: usize,
    pub expected: u8,
    pub found: u8,
    /// How many bytes are wrong in all.
    pub wrong: usize,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The bytes are those of an earlier round.
    Stale {
        rounds: u64,
    },
    /// The marks that `poison` left are still there.
    Unwritten,
    Corrupt,
}

/// `poison` marks this many bytes of each page. Fewer could be mistaken for a few flipped bits.
const MARK: usize = 16;
const PAGE: usize = 4096;

impl Payload {
    /// Stands for a destination when all ranks get the same.
    pub const ALL: u32 = u32::MAX;

    pub fn new(source: u32, destination: u32, round: u64) -> Self {
        Self {
            source,
            destination,
            round,
            part: 0,
            content: Content::Bytes,
        }
    }

    /// Another payload for the same ends and round.
    pub fn part(self, part: u32) -> Self {
        Self { part, ..self }
    }

    /// As floats that add up exactly over `ranks` ranks, in any order.
    pub fn term_of(self, ranks: u32) -> Self {
        let content = Content::Term(ranks);
        Self { content, ..self }
    }

    /// What the terms of all `ranks` ranks add up to.
    pub fn sum_of(self, ranks: u32) -> Self {
        let content = Content::Sum(ranks);
        Self { content, ..self }
    }

    pub fn fill(&self, message: &mut [u8]) {
        let words = self.words();
        let (whole, rest) = message.as_chunks_mut();
        vectorised(
            #[inline(always)]
            || {
                for (index, word) in whole.iter_mut().enumerate() {
                    *word = words.at(index).to_ne_bytes();
                }
            },
        );
        rest.copy_from_slice(&words.at(whole.len()).to_ne_bytes()[..rest.len()]);
    }

    /// Makes a receive buffer wrong on every page, so that a lost message cannot pass for the one
    /// before it, while leaving nearly all of the buffer in whichever cache holds it.
    pub fn poison(&self, message: &mut [u8]) {
        let words = self.words();
        for offset in (0..message.len()).step_by(PAGE) {
            for (index, byte) in message[offset..].iter_mut().take(MARK).enumerate() {
                *byte = !words.byte(offset + index);
            }
        }
    }

    pub fn check(&self, message: &[u8]) -> Result<(), Mismatch> {
        let words = self.words();
        let (whole, _) = message.as_chunks();
        // No early exit, so that the loop is vectorised.
        let differences = vectorised(
            #[inline(always)]
            || {
                let mut bits = 0;
                for (index, &word) in whole.iter().enumerate() {
                    bits |= u32::from_ne_bytes(word) ^ words.at(index);
                }
                bits
            },
        );
        let from = if differences == 0 { 4 * whole.len() } else { 0 };
        let mut wrong = (from..message.len()).filter(|&at| message[at] != words.byte(at));
        let Some(offset) = wrong.next() else {
            return Ok(());
        };
        Err(Mismatch {
            offset,
            expected: words.byte(offset),
            found: message[offset],
            wrong: 1 + wrong.count(),
            cause: self.cause(message, offset),
        })
    }

    fn cause(&self, message: &[u8], offset: usize) -> Cause {
        let sample = offset..message.len().min(offset + MARK);
        let holds = |words: Words, flip: u8| {
            (sample.clone()).all(|at| message[at] == words.byte(at) ^ flip)
        };
        // A short sample would match some old round by chance.
        let depth = match (sample.len(), self.content) {
            (..4, _) => 1,
            (_, Content::Sum(_)) => 64,
            _ => 1 << 16,
        };
        let earlier = |rounds| Self {
            round: self.round - rounds,
            ..*self
        };
        if holds(self.words(), 0xff) {
            return Cause::Unwritten;
        }
        (1..=self.round.min(depth))
            .find(|&rounds| holds(earlier(rounds).words(), 0))
            .map_or(Cause::Corrupt, |rounds| Cause::Stale { rounds })
    }

    fn key(&self, source: u32) -> u64 {
        let parts = [
            source.into(),
            self.destination.into(),
            self.round,
            self.part.into(),
        ];
        xxh3_64(bytemuck::bytes_of(&parts))
    }

    /// A term is a number that the offset decides plus one that the source decides, so a sum costs
    /// no more to check than a term. Sums stay below 2^24, where floats count exactly.
    fn words(&self) -> Words {
        let (ranks, sources) = match self.content {
            Content::Bytes => {
                return Words {
                    key: self.key(self.source),
                    floats: None,
                };
            }
            Content::Term(ranks) => (ranks, self.source..self.source + 1),
            Content::Sum(ranks) => (ranks, 0..ranks),
        };
        let mask = ((1 << 23) / ranks.next_power_of_two()).max(1) - 1;
        let floats = Floats {
            mask,
            times: sources.len() as f32,
            plus: sources
                .map(|source| self.key(source) as u32 & mask)
                .sum::<u32>() as f32,
        };
        Words {
            key: self.key(Self::ALL),
            floats: Some(floats),
        }
    }
}

/// A slow check lets the caches cool before the next call. AVX-512 would lower some cores' clocks.
#[inline(always)]
fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = pulp::x86::V3::try_new() {
        return avx2.vectorize(work);
    }
    work()
}

#[derive(Clone, Copy)]
struct Words {
    key: u64,
    floats: Option<Floats>,
}

#[derive(Clone, Copy)]
struct Floats {
    mask: u32,
    times: f32,
    plus: f32,
}

impl Words {
    /// Each step is one-to-one, so no word of bytes repeats within 16 GiB.
    #[inline(always)]
    fn at(self, index: usize) -> u32 {
        let step = (index as u32).wrapping_mul(0x9e37_79b1);
        let word = step.wrapping_add(self.key as u32) ^ (self.key >> 32) as u32;
        let word = word ^ (word >> 15);
        match self.floats {
            None => word,
            Some(Floats { mask, times, plus }) => {
                ((word & mask) as i32 as f32 * times + plus).to_bits()
            }
        }
    }

    fn byte(self, offset: usize) -> u8 {
        self.at(offset / 4).to_ne_bytes()[offset % 4]
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            offset,
            expected,
            found,
            wrong,
            cause,
        } = *self;
        write!(
            f,
            "byte {offset} is {found:#04x} and should be {expected:#04x}; "
        )?;
        match wrong {
            1 => write!(f, "no other byte is wrong; ")?,
            _ => write!(f, "{wrong} bytes are wrong; ")?,
        }
        match cause {
            Cause::Stale { rounds: 1 } => write!(f, "the data is stale, from the round before"),
            Cause::Stale { rounds } => write!(f, "the data is stale, from {rounds} rounds before"),
            Cause::Unwritten => write!(f, "nothing arrived there"),
            Cause::Corrupt => write!(f, "the data is corrupt, not stale"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(payload: Payload, bytes: usize) -> Vec<u8> {
        let mut message = vec![0; bytes];
        payload.fill(&mut message);
        message
    }

    #[test]
    fn any_flipped_bit_is_found_where_it_is() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..300 {
            let payload = Payload::new(random.u32(..9), random.u32(..9), random.u64(..99));
            let mut message = filled(payload, random.usize(1..300));
            assert_eq!(payload.check(&message), Ok(()));
            let offset = random.usize(..message.len());
            message[offset] ^= 1 << random.u32(..8);
            let mismatch = payload.check(&message).unwrap_err();
            assert_eq!((mismatch.offset, mismatch.wrong), (offset, 1));
        }
    }

    #[test]
    fn another_source_destination_or_offset_does_not_pass() {
        let payload = Payload::new(1, 2, 3);
        for other in [
            Payload::new(0, 2, 3),
            Payload::new(1, 0, 3),
            Payload::new(2, 1, 3),
        ] {
            assert_eq!(
                payload.check(&filled(other, 64)).unwrap_err().cause,
                Cause::Corrupt
            );
        }
        assert!(payload.check(&filled(payload, 2 * PAGE)[PAGE..]).is_err());
    }

    #[test]
    fn stale_and_missing_pages_are_told_apart() {
        let payload = Payload::new(1, 2, 500);
        let mut message = filled(payload, 3 * PAGE);
        message[PAGE..].copy_from_slice(&filled(Payload::new(1, 2, 100), 3 * PAGE)[PAGE..]);
        let mismatch = payload.check(&message).unwrap_err();
        assert_eq!(
            (mismatch.offset, mismatch.cause),
            (PAGE, Cause::Stale { rounds: 400 })
        );
        payload.poison(&mut message);
        payload.fill(&mut message[..2 * PAGE]);
        let mismatch = payload.check(&message).unwrap_err();
        assert_eq!(
            (mismatch.offset, mismatch.cause),
            (2 * PAGE, Cause::Unwritten)
        );
    }

    #[test]
    fn terms_add_up_to_their_sum_exactly() {
        for ranks in [1, 2, 3, 64, 1000, 4097] {
            let mut sum = [0f32; 16];
            for source in 0..ranks {
                let term = filled(Payload::new(source, 5, 7).term_of(ranks), 64);
                for (sum, &word) in sum.iter_mut().zip(term.as_chunks().0) {
                    *sum += f32::from_ne_bytes(word);
                }
            }
            let payload = Payload::new(0, 5, 7).sum_of(ranks);
            assert_eq!(payload.check(bytemuck::bytes_of(&sum)), Ok(()));
        }
    }
}
