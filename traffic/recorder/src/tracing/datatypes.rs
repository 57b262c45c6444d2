//! Describes each datatype in the stream before its first use, by what the library says it was made from.

use calls::stream::{DATATYPE, write_number};
use calls::table::CallId;

use super::output::{Output, write_list};
use crate::abi::{Abi, Handle};
use crate::library;
use crate::map::Map;

/// Deeper types are described by their size alone.
const DEEPEST: u32 = 32;

/// The value of `MPI_ORDER_C` in Open MPI and in MPICH. That of `MPI_ORDER_FORTRAN` follows it.
const ORDER_C: [i32; 2] = [0, 56];

#[derive(Default)]
pub struct Described {
    numbers: Map<Handle, i64>,
    count: i64,
}

/// `combiner` counts from `MPI_COMBINER_NAMED`, after which the libraries agree.
fn constructor(combiner: i32) -> Option<CallId> {
    Some(match combiner {
        1 => CallId::Type_dup,
        2 => CallId::Type_contiguous,
        3 => CallId::Type_vector,
        5 => CallId::Type_create_hvector,
        6 => CallId::Type_indexed,
        8 => CallId::Type_create_hindexed,
        9 => CallId::Type_create_indexed_block,
        11 => CallId::Type_create_struct,
        12 => CallId::Type_create_subarray,
        17 => CallId::Type_create_resized,
        18 => CallId::Type_create_hindexed_block,
        _ => return None,
    })
}

impl Described {
    #[inline]
    pub fn number(&mut self, output: &mut Output, abi: &Abi, handle: Handle) -> Option<i64> {
        if let Some(&known) = self.numbers.get(&handle) {
            return Some(known);
        }
        let number = self.describe(output, abi, handle, 0)?;
        self.numbers.insert(handle, number);
        Some(number)
    }

    pub fn forget(&mut self, handle: Handle) {
        self.numbers.remove(&handle);
    }

    #[cold]
    fn describe(
        &mut self,
        output: &mut Output,
        abi: &Abi,
        handle: Handle,
        depth: u32,
    ) -> Option<i64> {
        let extents =
            (handle != 0 && handle != abi.datatype_null).then(|| library::extents(handle))??;
        let envelope = library::envelope(handle).filter(|_| depth < DEEPEST);
        let combiner = envelope.map(|envelope| envelope.combiner - abi.combiner_named);
        let name = (combiner == Some(0))
            .then(|| library::datatype_name(handle))
            .flatten()
            .unwrap_or_default();
        let derived = envelope.filter(|envelope| envelope.datatypes > 0);
        let contents = derived.and_then(|envelope| library::contents(abi, handle, envelope));
        let (mut integers, addresses, parts) = contents.unwrap_or_default();
        let describe_part = |part: Handle| {
            let number = self.describe(output, abi, part, depth + 1);
            if library::envelope(part).is_none_or(|envelope| envelope.datatypes > 0) {
                library::free_datatype(part);
            }
            number.unwrap_or(-1)
        };
        let parts: Vec<_> = parts.into_iter().map(describe_part).collect();
        let constructor = combiner.and_then(constructor);
        if let (Some(CallId::Type_create_subarray), Some(order)) =
            (constructor, integers.last_mut())
        {
            *order = i32::from(!ORDER_C.contains(order));
        }
        let mut record = Vec::new();
        [DATATYPE, 5]
            .into_iter()
            .for_each(|number| write_number(&mut record, number));
        write_list(
            &mut record,
            [
                constructor.map_or(-1, |id| id as i64),
                extents.size,
                extents.extent,
            ]
            .into_iter(),
        );
        write_list(&mut record, name.bytes().map(i64::from));
        write_list(&mut record, integers.into_iter().map(i64::from));
        write_list(
            &mut record,
            addresses.into_iter().map(|address| address as i64),
        );
        write_list(&mut record, parts.into_iter());
        output.append(&record);
        self.count += 1;
        Some(self.count - 1)
    }
}
