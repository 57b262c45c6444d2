//! The table of forms: what each one changes in a call.

use protocol::traffic::Form;

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub in_place: bool,
    pub nonblocking: bool,
    pub moving_root: bool,
    pub mixed_types: bool,
    pub null_ignored: bool,
    /// The v collectives get blocks of different lengths, out of order and with gaps.
    pub uneven: bool,
    /// Counts are of four bytes. Open MPI 4.1 adds up the counts of a gather in an `int`.
    pub in_words: bool,
    /// Elements by which the buffers miss a cache line.
    pub skew: usize,
    /// Make no allowance for the legal calls that Open MPI 4.1 fails on healthy machines.
    pub strict: bool,
}

impl Style {
    #[rustfmt::skip]
    pub fn of(form: Form, strict: bool) -> Self {
        let odd = Self { uneven: true, strict, ..Self::default() };
        match form {
            Form::Plain                => Self::default(),
            Form::Huge                 => Self { in_words: !strict, ..Self::default() },
            Form::Uneven | Form::Burst => odd,
            Form::InPlace              => Self { in_place: true, ..odd },
            Form::Nonblocking          => Self { nonblocking: true, ..odd },
            Form::InPlaceNonblocking   => Self { in_place: true, nonblocking: true, ..odd },
            Form::MovingRoot           => Self { moving_root: true, ..odd },
            Form::MixedTypes           => Self { mixed_types: true, ..odd },
            Form::Unaligned            => Self { skew: 3, ..odd },
            Form::NullIgnored          => Self { null_ignored: true, ..odd },
        }
    }
}
