//! Finds the variable that holds a buffer, and so its size, in an ELF file's symbols and DWARF.

use std::borrow::Cow;

use addr2line::gimli::{self, AttributeValue, EndianSlice, NativeEndian, Operation, UnitOffset};
use calls::reader::Variable;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

type Reader<'a> = EndianSlice<'a, NativeEndian>;
type Unit<'a, 'b> = gimli::UnitRef<'b, Reader<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// How deep nested types and scopes are followed.
const DEEPEST: u32 = 64;

pub fn in_static_memory(file: &[u8], address: u64) -> Option<Variable> {
    let elf = object::File::parse(file).ok()?;
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let holders = symbols.filter(|symbol| {
        symbol.kind() == SymbolKind::Data && address.wrapping_sub(symbol.address()) < symbol.size()
    });
    let variables = holders.filter_map(|symbol| {
        let name = addr2line::demangle_auto(symbol.name().ok()?.into(), None);
        // GCC numbers a function's static variables: "out.1".
        let name = name.split('.').next()?.into();
        Some(Variable {
            name,
            room: symbol.address() + symbol.size() - address,
        })
    });
    variables.max_by_key(|variable| variable.room)
}

/// `offset` is from the canonical frame address of the function that holds the code at `address`.
/// Variables may share their place, also with temporaries that have no name. So one of them must
/// be in scope, and the one with the most room counts.
pub fn in_frame(file: &[u8], address: u64, offset: i64) -> Option<Variable> {
    let elf = object::File::parse(file).ok()?;
    let section = |id: gimli::SectionId| {
        let data = elf
            .section_by_name(id.name())
            .map(|section| section.uncompressed_data());
        data.unwrap_or(Ok(Cow::Borrowed(&[])))
    };
    let sections = gimli::DwarfSections::load(section).ok()?;
    let dwarf = sections.borrow(|data| EndianSlice::new(data, NativeEndian));
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let unit = unit.unit_ref(&dwarf);
        if covers(unit.unit_ranges().ok()?, address) {
            let mut search = Search {
                unit,
                address,
                offset,
                found: Vec::new(),
                has_one_in_scope: false,
            };
            search.visit(unit.entries_tree(None).ok()?.root().ok()?, None, true, 0)?;
            let largest = search
                .found
                .into_iter()
                .max_by_key(|variable| variable.room);
            return largest.filter(|_| search.has_one_in_scope);
        }
    }
    None
}

fn covers(mut ranges: gimli::RangeIter<Reader>, address: u64) -> bool {
    std::iter::from_fn(|| ranges.next().ok()?)
        .any(|range| (range.begin..range.end).contains(&address))
}

struct Search<'a, 'b> {
    unit: Unit<'a, 'b>,
    address: u64,
    offset: i64,
    found: Vec<Variable>,
    has_one_in_scope: bool,
}

impl<'a> Search<'a, '_> {
    /// `base` is the frame base's offset from the canonical address, within the right function.
    /// `None` if a variable that may hold the buffer is of unknown size.
    fn visit(
        &mut self,
        node: gimli::EntriesTreeNode<Reader<'a>>,
        mut base: Option<i64>,
        mut is_in_scope: bool,
        depth: u32,
    ) -> Option<()> {
        let entry = node.entry();
        match entry.tag() {
            gimli::DW_TAG_subprogram => {
                let is_here = covers(self.unit.die_ranges(entry).ok()?, self.address);
                base = is_here.then(|| self.frame_base(entry)).flatten();
            }
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                if let Some((base, Operation::FrameOffset { offset })) =
                    base.zip(self.expression(entry, gimli::DW_AT_location))
                {
                    let known = self.found.len();
                    self.consider(entry, base + offset)?;
                    self.has_one_in_scope |= is_in_scope && self.found.len() > known;
                }
            }
            gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine if base.is_some() => {
                is_in_scope &= covers(self.unit.die_ranges(entry).ok()?, self.address);
            }
            _ => {}
        }
        let mut children = node.children();
        while let Some(child) = children.next().ok()?.filter(|_| depth < DEEPEST) {
            self.visit(child, base, is_in_scope, depth + 1)?;
        }
        Some(())
    }

    /// GCC's is the canonical address itself, and Clang's the frame pointer of x86-64.
    fn frame_base(&self, function: &Entry<'a>) -> Option<i64> {
        match self.expression(function, gimli::DW_AT_frame_base)? {
            Operation::CallFrameCFA => Some(0),
            Operation::Register {
                register: gimli::X86_64::RBP,
            } if cfg!(target_arch = "x86_64") => Some(-16),
            _ => None,
        }
    }

    /// The attribute's expression, if that is one operation.
    fn expression(&self, entry: &Entry<'a>, name: gimli::DwAt) -> Option<Operation<Reader<'a>>> {
        let mut operations = entry
            .attr_value(name)?
            .exprloc_value()?
            .operations(self.unit.encoding());
        let first = operations.next().ok()?;
        first.filter(|_| matches!(operations.next(), Ok(None)))
    }

    fn consider(&mut self, variable: &Entry<'a>, start: i64) -> Option<()> {
        let Ok(into) = u64::try_from(self.offset - start) else {
            return Some(());
        };
        let origin = self.follow(variable, gimli::DW_AT_abstract_origin);
        let variable = origin.as_ref().unwrap_or(variable);
        let size = self.size(&self.follow(variable, gimli::DW_AT_type)?, 0)?;
        if into < size {
            let name = variable
                .attr_value(gimli::DW_AT_name)
                .and_then(|name| self.unit.attr_string(name).ok());
            self.found.push(Variable {
                name: name?.to_string_lossy().into(),
                room: size - into,
            });
        }
        Some(())
    }

    fn follow(&self, entry: &Entry<'a>, name: gimli::DwAt) -> Option<Entry<'a>> {
        match entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => self.unit.entry(offset).ok(),
            _ => None,
        }
    }

    fn size(&self, datatype: &Entry<'a>, depth: u32) -> Option<u64> {
        if let Some(size) = datatype.attr_value(gimli::DW_AT_byte_size) {
            return size.udata_value();
        }
        let inner = || {
            self.size(
                &self
                    .follow(datatype, gimli::DW_AT_type)
                    .filter(|_| depth < DEEPEST)?,
                depth + 1,
            )
        };
        match datatype.tag() {
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => Some(8),
            gimli::DW_TAG_array_type => inner()?.checked_mul(self.length(datatype.offset())?),
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => inner(),
            _ => None,
        }
    }

    /// The elements of an array whose bounds are constants.
    fn length(&self, array: UnitOffset) -> Option<u64> {
        let language = self
            .unit
            .entries_tree(None)
            .ok()?
            .root()
            .ok()?
            .entry()
            .attr_value(gimli::DW_AT_language)?;
        let AttributeValue::Language(language) = language else {
            return None;
        };
        let mut tree = self.unit.entries_tree(Some(array)).ok()?;
        let mut dimensions = tree.root().ok()?.children();
        let mut length = 1u64;
        while let Some(dimension) = dimensions.next().ok()? {
            let bound = |name| {
                dimension.entry().attr_value(name).map(|bound| match bound {
                    AttributeValue::Sdata(bound) => Some(bound),
                    bound => bound.udata_value().map(|bound| bound as i64),
                })
            };
            let first = bound(gimli::DW_AT_lower_bound)
                .unwrap_or(language.default_lower_bound().map(|first| first as i64));
            let count = bound(gimli::DW_AT_count)
                .unwrap_or_else(|| Some(bound(gimli::DW_AT_upper_bound)?? - first? + 1));
            length = length.checked_mul(count?.try_into().ok()?)?;
        }
        Some(length)
    }
}
