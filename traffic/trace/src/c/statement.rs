//! One instruction as C, and what it needs declared.

use std::collections::{BTreeMap, BTreeSet};

use calls::call::Role;
use itertools::Itertools;

use crate::script::{
    Argument, Content, Instruction, Memory, Number, Region, Variable, VariableKind,
};

/// Stands for a number in a statement's text.
pub const HOLE: &str = "§";

/// Statements that differ only in their numbers can be shared by ranks.
#[derive(Clone, Default)]
pub struct Statement {
    pub text: String,
    pub numbers: Vec<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Helper {
    Wrong,
    Byte,
    Fill,
    Check,
    Cycle,
    Put,
    Expect,
}

impl Helper {
    pub fn definitions(used: &BTreeSet<Self>) -> Vec<&'static str> {
        let definition = |helper: &Self| match helper {
            Self::Wrong => {
                r#"#define WRONG(i) (fprintf(stderr, "wrong: rank %d, line %d, item %ld\n", rank, __LINE__, i), MPI_Abort(MPI_COMM_WORLD, 1))"#
            }
            Self::Byte => {
                "#define BYTE(seed, i) (unsigned char)((uint32_t)((i) + 7919u * ((seed) + turn)) * 2654435761u >> 24)"
            }
            Self::Fill => {
                "#define FILL(at, n, seed, from, mask) for (long i = 0; i < (n); i++) (at)[i] = BYTE(seed, (from) + i) & (mask)"
            }
            Self::Check => {
                "#define CHECK(at, n, seed, from, mask) for (long i = 0; i < (n); i++) if ((at)[i] != (BYTE(seed, (from) + i) & (mask))) WRONG(i)"
            }
            Self::Cycle => {
                "#define CYCLE(T, i, ...) (T[]){__VA_ARGS__}[i % (sizeof (T[]){__VA_ARGS__} / sizeof(T))]"
            }
            Self::Put => {
                "#define PUT(T, at, n, ...) for (long i = 0; i < (n); i++) ((T *)(at))[i] = CYCLE(T, i, __VA_ARGS__)"
            }
            Self::Expect => {
                "#define EXPECT(T, at, n, ...) for (long i = 0; i < (n); i++) if (((T *)(at))[i] != CYCLE(T, i, __VA_ARGS__)) WRONG(i)"
            }
        };
        used.iter().map(definition).collect()
    }
}

#[derive(Default)]
pub struct Printer {
    pub helpers: BTreeSet<Helper>,
    /// The most bytes that each buffer needs.
    buffers: BTreeMap<usize, usize>,
    /// In the order of their names' numbers.
    variables: BTreeMap<VariableKind, Vec<usize>>,
    arrays: Vec<(&'static str, Vec<i64>)>,
    hints: Vec<BTreeMap<String, String>>,
    paths: Vec<usize>,
    /// Those of the statement being printed.
    numbers: Vec<i64>,
}

/// The item's place in the list, from 1. It is added if it is new.
fn number_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    let known = list.iter().position(|known| *known == item);
    1 + known.unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// A variable's C type, and the stem of its name.
fn describe(kind: VariableKind) -> (&'static str, &'static str) {
    match kind {
        VariableKind::Comm => ("MPI_Comm", "comm"),
        VariableKind::Window => ("MPI_Win", "window"),
        VariableKind::WindowMemory => ("unsigned char", "memory"),
        VariableKind::File => ("MPI_File", "file"),
        VariableKind::Datatype => ("MPI_Datatype", "type"),
        VariableKind::Request => ("MPI_Request", "request"),
    }
}

impl Printer {
    pub fn statement(&mut self, instruction: Instruction) -> Option<Statement> {
        let text = match instruction {
            Instruction::Allocate { buffer, bytes } => {
                let most = self.buffers.entry(buffer).or_default();
                *most = bytes.max(*most);
                return None;
            }
            // Bytes differ from call to call and from turn to turn.
            Instruction::Next(_) | Instruction::Poison(_) => return None,
            Instruction::Fill(region) => {
                self.region(region, [("FILL", Helper::Fill), ("PUT", Helper::Put)])
            }
            Instruction::Check { region, .. } => {
                self.helpers.insert(Helper::Wrong);
                self.region(
                    region,
                    [("CHECK", Helper::Check), ("EXPECT", Helper::Expect)],
                )
            }
            Instruction::Call {
                call, arguments, ..
            } => {
                let text = format!(
                    "{}({});",
                    call.name,
                    arguments.iter().map(|each| self.argument(each)).join(", ")
                );
                // Calls on files return their errors, where all others end the job.
                match call.has(Role::NewFile) {
                    true => format!(
                        "if ({}) MPI_Abort(MPI_COMM_WORLD, 2);",
                        text.trim_end_matches(';')
                    ),
                    false => text,
                }
            }
        };
        Some(Statement {
            text,
            numbers: std::mem::take(&mut self.numbers),
        })
    }

    pub fn declarations(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let allocation = |(number, bytes): (&usize, &usize)| {
            format!(
                "*buffer{} = aligned_alloc(64, {})",
                number + 1,
                bytes.next_multiple_of(64)
            )
        };
        if !self.buffers.is_empty() {
            lines.push(format!(
                "unsigned char {};",
                self.buffers.iter().map(allocation).join(", ")
            ));
        }
        for (&kind, numbers) in &self.variables {
            let ((c_type, stem), star) = (
                describe(kind),
                if kind == VariableKind::WindowMemory {
                    "*"
                } else {
                    ""
                },
            );
            lines.push(format!(
                "{c_type} {};",
                (1..=numbers.len())
                    .map(|number| format!("{star}{stem}{number}"))
                    .join(", ")
            ));
        }
        for ((c_type, values), number) in self.arrays.iter().zip(1..) {
            lines.push(format!(
                "{c_type} list{number}[] = {{{}}};",
                values.iter().join(", ")
            ));
        }
        for (hints, number) in self.hints.iter().zip(1..) {
            lines.extend([
                format!("MPI_Info hints{number};"),
                format!("MPI_Info_create(&hints{number});"),
            ]);
            lines.extend(hints.iter().map(|(key, value)| {
                format!("MPI_Info_set(hints{number}, \"{key}\", \"{value}\");")
            }));
        }
        lines
    }

    fn number(&mut self, number: i64) -> String {
        self.numbers.push(number);
        HOLE.into()
    }

    fn variable(&mut self, Variable { kind, number }: Variable) -> String {
        format!(
            "{}{}",
            describe(kind).1,
            number_in(self.variables.entry(kind).or_default(), number)
        )
    }

    fn pointer(&mut self, memory: Memory, offset: usize) -> String {
        let start = match memory {
            Memory::Buffer(number) => format!("buffer{}", number + 1),
            Memory::Window(variable) => self.variable(variable),
        };
        match offset {
            0 => start,
            _ => format!("{start} + {}", self.number(offset as i64)),
        }
    }

    /// `macros` are for bytes and for numbers.
    fn region(&mut self, region: Region, macros: [(&str, Helper); 2]) -> String {
        let at = self.pointer(region.memory, region.offset);
        match region.content {
            Content::Bytes { seed, start, mask } => {
                self.helpers.extend([Helper::Byte, macros[0].1]);
                let numbers = [region.bytes as i64, seed.into(), start as i64]
                    .map(|number| self.number(number));
                format!("{}({at}, {}, {mask:#x});", macros[0].0, numbers.join(", "))
            }
            Content::Numbers { number, values } => {
                self.helpers.extend([Helper::Cycle, macros[1].1]);
                let count = region.bytes / number.bytes();
                let c_type = match number {
                    Number::Signed { bytes } => format!("int{}_t", 8 * bytes),
                    Number::Unsigned { bytes } => format!("uint{}_t", 8 * bytes),
                    Number::Float => "float".into(),
                    Number::Double => "double".into(),
                };
                let literal = |&value: &i128| match i64::try_from(value) {
                    Ok(i64::MIN) => "INT64_MIN".into(),
                    Ok(_) => value.to_string(),
                    Err(_) => format!("{value}u"),
                };
                format!(
                    "{}({c_type}, {at}, {count}, {});",
                    macros[1].0,
                    values.iter().take(count).map(literal).join(", ")
                )
            }
        }
    }

    fn argument(&mut self, argument: &Argument) -> String {
        match argument {
            Argument::Int(number) => self.number(*number),
            Argument::Ints(values) => format!(
                "list{}",
                number_in(&mut self.arrays, ("int", values.clone()))
            ),
            Argument::Aints(values) => format!(
                "list{}",
                number_in(&mut self.arrays, ("MPI_Aint", values.clone()))
            ),
            Argument::Constant(name) => (*name).into(),
            Argument::Operator(name) => format!("MPI_{name}"),
            Argument::Value(variable) => self.variable(*variable),
            Argument::AddressOf(variable) => format!("&{}", self.variable(*variable)),
            Argument::Handles(kind, items) => {
                format!(
                    "({}[]){{{}}}",
                    describe(*kind).0,
                    items.iter().map(|item| self.argument(item)).join(", ")
                )
            }
            Argument::Pointer(memory, offset) => self.pointer(*memory, *offset),
            Argument::Hints(hints) => {
                format!("hints{}", number_in(&mut self.hints, (*hints).clone()))
            }
            Argument::Text(text) => format!("\"{text}\""),
            Argument::Path(file) => format!("\"repro-{}.dat\"", number_in(&mut self.paths, *file)),
        }
    }
}
