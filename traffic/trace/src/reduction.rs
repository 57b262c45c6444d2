//! Terms for a reduction whose result is exact in any order, and so can be checked to the bit.

use std::ops::Range;

use calls::call::Role;
use calls::element::{Class, ELEMENTS};

use crate::event::Event;
use crate::model::Trace;

/// The values repeat after this many. It is odd, so that a block which lands in the wrong place shows.
const PERIOD: usize = 7;

/// How one value is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Signed { bytes: usize },
    Unsigned { bytes: usize },
    Float,
    Double,
}

impl Number {
    pub fn bytes(self) -> usize {
        match self {
            Self::Signed { bytes } | Self::Unsigned { bytes } => bytes,
            Self::Float => 4,
            Self::Double => 8,
        }
    }

    pub fn encode(self, value: i128) -> Vec<u8> {
        const { assert!(cfg!(target_endian = "little")) };
        match self {
            Self::Float => (value as f32).to_le_bytes().into(),
            Self::Double => (value as f64).to_le_bytes().into(),
            _ => value.to_le_bytes()[..self.bytes()].into(),
        }
    }

    /// The value, or for an integer its bits, in decimal.
    pub fn show(self, bytes: &[u8]) -> String {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * bytes.len());
        match self {
            Self::Float => f32::from_bits(bits as u32).to_string(),
            Self::Double => f64::from_bits(bits).to_string(),
            Self::Signed { .. } => (((bits << unused) as i64) >> unused).to_string(),
            Self::Unsigned { .. } => bits.to_string(),
        }
    }

    /// The least and the greatest whole number that it holds exactly.
    fn limits(self) -> (i128, i128) {
        match self {
            Self::Signed { bytes } => (-1 << (8 * bytes - 1), (1 << (8 * bytes - 1)) - 1),
            Self::Unsigned { bytes } => (0, (1 << (8 * bytes)) - 1),
            Self::Float | Self::Double => (-1 << 24, 1 << 24),
        }
    }
}

const INT: Number = Number::Signed { bytes: 4 };

/// The datatypes of a value and an index.
const PAIRS: [(&str, Number, Number); 7] = [
    ("MPI_2INT", INT, INT),
    ("MPI_LONG_INT", Number::Signed { bytes: 8 }, INT),
    ("MPI_FLOAT_INT", Number::Float, INT),
    ("MPI_DOUBLE_INT", Number::Double, INT),
    ("MPI_2INTEGER", INT, INT),
    ("MPI_2REAL", Number::Float, Number::Float),
    ("MPI_2DOUBLE_PRECISION", Number::Double, Number::Double),
];

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Max,
    Min,
    Sum,
    Product,
    And,
    Or,
    Xor,
}

pub struct Reduction {
    value: Number,
    /// For `MPI_MINLOC` and `MPI_MAXLOC`, the index that follows each value.
    index: Option<Number>,
    operator: Operator,
    /// The terms are only 0 and 1.
    is_logical: bool,
}

impl Reduction {
    /// `None` where the result cannot be worked out, as with a user's operator.
    pub fn of(trace: &Trace, event: &Event) -> Option<Self> {
        use Operator::*;
        let datatype = trace.datatype(event, Role::Type);
        let (name, bytes) = (datatype.name()?, datatype.size as usize);
        if let Some(&(_, value, index)) = PAIRS.iter().find(|pair| pair.0 == name) {
            let operator = [("MINLOC", Min), ("MAXLOC", Max)]
                .iter()
                .find(|row| Some(row.0) == event.operator())?
                .1;
            let reduction = Self {
                value,
                index: Some(index),
                operator,
                is_logical: false,
            };
            return (value.bytes() + index.bytes() == bytes).then_some(reduction);
        }
        let class = ELEMENTS.iter().find(|element| element.name == name)?.class;
        let real = |bytes| {
            [Number::Float, Number::Double]
                .into_iter()
                .find(|real| real.bytes() == bytes)
        };
        let number = match class {
            Class::Real => real(bytes)?,
            Class::Complex => real(bytes / 2)?,
            _ if ![1, 2, 4, 8].contains(&bytes) => return None,
            Class::Signed => Number::Signed { bytes },
            Class::Character if matches!(name, "MPI_SIGNED_CHAR" | "MPI_INT8_T") => {
                Number::Signed { bytes }
            }
            // Whether these have a sign is up to the compiler.
            Class::Character if matches!(name, "MPI_CHAR" | "MPI_CHARACTER") => return None,
            Class::Unsigned | Class::Character | Class::Logical | Class::Untyped => {
                Number::Unsigned { bytes }
            }
        };
        let name = event.operator()?;
        let operator = match name {
            "MAX" => Max,
            "MIN" => Min,
            "SUM" => Sum,
            "PROD" => Product,
            "LAND" | "BAND" => And,
            "LOR" | "BOR" => Or,
            "LXOR" | "BXOR" => Xor,
            _ => return None,
        };
        let (is_logical, is_bitwise) = (name.starts_with('L'), name.starts_with('B'));
        let suits = match class {
            Class::Real => !is_logical && !is_bitwise,
            Class::Complex => operator == Sum,
            Class::Logical => is_logical,
            Class::Untyped => is_bitwise,
            Class::Signed | Class::Unsigned | Class::Character => true,
        };
        suits.then_some(Self {
            value: number,
            index: None,
            operator,
            is_logical,
        })
    }

    /// One period of the result over these members, of `size` in all. One member gives its own terms.
    pub fn values(&self, members: Range<usize>, size: usize, seed: u32) -> Vec<i128> {
        let at = |place| {
            let term = |member| self.term(member, size, place, seed as usize);
            let result = members
                .clone()
                .map(term)
                .reduce(|a, b| self.combine(a, b))
                .unwrap_or(0);
            let Some(index) = self.index else {
                return vec![result];
            };
            // Of members that have the same value, the lowest wins.
            let winner = members
                .clone()
                .find(|&member| term(member) == result)
                .unwrap_or(0) as i128;
            if index == self.value {
                return vec![result, winner];
            }
            let bytes = [self.value.encode(result), index.encode(winner)].concat();
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|&word| u32::from_le_bytes(word).into())
                .collect()
        };
        (0..PERIOD).flat_map(at).collect()
    }

    /// How `values` are stored. A pair of two different kinds is given as the words that it is made of.
    pub fn number(&self) -> Number {
        match self.index {
            Some(index) if index != self.value => Number::Unsigned { bytes: 4 },
            _ => self.value,
        }
    }

    fn term(&self, member: usize, size: usize, place: usize, seed: usize) -> i128 {
        let (least, most) = self.value.limits();
        let is_chosen = member == (place + seed) % size;
        match self.operator {
            // One member decides, or in every other place none does.
            _ if self.is_logical => i128::from(
                (is_chosen && place.is_multiple_of(2)) != (self.operator == Operator::And),
            ),
            Operator::Sum => {
                let choices = (most / size as i128 + 1).min(101);
                (member * 13 + place * 29 + seed + 1) as i128 % choices
            }
            Operator::Product => 1 + i128::from(is_chosen) * (1 + place as i128),
            // Neighbours differ in their highest bit, which shows a comparison with the wrong sign.
            _ => {
                let half = (least + most + 1) / 2;
                [half + 7, least + 7, most, half - 1, half, least][(member + place) % 6]
            }
        }
    }

    fn combine(&self, a: i128, b: i128) -> i128 {
        match self.operator {
            Operator::Max => a.max(b),
            Operator::Min => a.min(b),
            Operator::Sum => a + b,
            Operator::Product => a * b,
            Operator::And => a & b,
            Operator::Or => a | b,
            Operator::Xor => a ^ b,
        }
    }
}
