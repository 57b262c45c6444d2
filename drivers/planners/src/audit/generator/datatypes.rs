//! Predefined datatypes, and the layouts that hold a number of them.

use trace::{Datatype, Origin};

use super::choices::Choices;
use super::draft::{Draft, positional};

/// C's types, with their sizes on 64-bit Linux. The integers come first.
const ELEMENTS: [(&str, i64); 24] = [
    ("MPI_INT", 4),
    ("MPI_LONG", 8),
    ("MPI_SHORT", 2),
    ("MPI_SIGNED_CHAR", 1),
    ("MPI_LONG_LONG_INT", 8),
    ("MPI_UNSIGNED", 4),
    ("MPI_UNSIGNED_LONG", 8),
    ("MPI_UNSIGNED_SHORT", 2),
    ("MPI_UNSIGNED_CHAR", 1),
    ("MPI_UNSIGNED_LONG_LONG", 8),
    ("MPI_INT8_T", 1),
    ("MPI_INT16_T", 2),
    ("MPI_INT32_T", 4),
    ("MPI_INT64_T", 8),
    ("MPI_UINT8_T", 1),
    ("MPI_UINT16_T", 2),
    ("MPI_UINT32_T", 4),
    ("MPI_UINT64_T", 8),
    ("MPI_BYTE", 1),
    ("MPI_C_BOOL", 1),
    ("MPI_FLOAT", 4),
    ("MPI_DOUBLE", 8),
    ("MPI_C_FLOAT_COMPLEX", 8),
    ("MPI_C_DOUBLE_COMPLEX", 16),
];
pub const ALL: usize = ELEMENTS.len();
pub const INTEGERS: usize = 18;
/// Enough where only the size matters.
pub const ONE_OF_EACH_SIZE: usize = 4;

#[derive(Clone, Copy)]
pub struct Element {
    pub id: i64,
    pub size: i64,
}

impl Draft {
    pub fn datatype(&mut self, origin: Origin, size: i64, extent: i64) -> i64 {
        let types = &mut self.trace.types;
        let known = types.iter().position(|known| known.origin == origin);
        known.unwrap_or_else(|| {
            types.push(
                Datatype::new(origin, size, extent, types).expect("its pieces do not overlap"),
            );
            types.len() - 1
        }) as i64
    }

    /// One of the first `among` types.
    pub fn element(&mut self, choices: &mut Choices, among: usize) -> Element {
        let names: Vec<_> = ELEMENTS[..among].iter().map(|element| element.0).collect();
        let name = choices.pick("type", &names);
        let size = ELEMENTS
            .iter()
            .find(|element| element.0 == name)
            .map_or(1, |element| element.1);
        let id = self.datatype(Origin::Predefined(name.into()), size, size);
        Element { id, size }
    }

    /// The count and datatype of some layout of `count` elements. Those with a gap have two pieces.
    pub fn layout(
        &mut self,
        choices: &mut Choices,
        name: &'static str,
        element: Element,
        count: i64,
    ) -> (i64, i64) {
        let layouts = [
            "plain",
            "contiguous",
            "vector",
            "subarray",
            "indexed",
            "struct",
        ];
        let (Element { id, size }, half) = (element, count / 2);
        let (rest, is_even) = (count - half, half > 0 && count % 2 == 0);
        let (constructor, extent) = match choices.pick(name, &layouts) {
            "plain" => return (count, id),
            "vector" if is_even => (
                positional("MPI_Type_vector", &[&[2], &[half], &[half + 1], &[id]]),
                count + 1,
            ),
            "subarray" if is_even => {
                let (whole, part) = ([2, half + 1], [2, half]);
                (
                    positional(
                        "MPI_Type_create_subarray",
                        &[&[2], &whole, &part, &[0, 1], &[0], &[id]],
                    ),
                    count + 2,
                )
            }
            "indexed" if half > 0 => (
                positional(
                    "MPI_Type_indexed",
                    &[&[2], &[half, rest], &[rest + 1, 0], &[id]],
                ),
                count + 1,
            ),
            "struct" if half > 0 => {
                let offsets = [0, (half + 1) * size];
                (
                    positional(
                        "MPI_Type_create_struct",
                        &[&[2], &[half, rest], &offsets, &[id, id]],
                    ),
                    count + 1,
                )
            }
            _ => (positional("MPI_Type_contiguous", &[&[count], &[id]]), count),
        };
        (
            1,
            self.datatype(Origin::Derived(constructor), count * size, extent * size),
        )
    }
}
