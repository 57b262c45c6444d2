//! MPI's predefined datatypes and operators, known by name and so alike in every library.

/// What the bits of an element mean. Two elements match if class and size are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Real,
    /// Two reals.
    Complex,
    Character,
    Logical,
    /// Raw or packed bytes, which programs exchange for any type.
    Untyped,
}

pub struct Element {
    pub name: &'static str,
    pub noun: &'static str,
    pub class: Class,
}

const fn element(name: &'static str, noun: &'static str, class: Class) -> Element {
    Element { name, noun, class }
}

/// The record holds a place in this table. The first stands for any type that is not in it.
pub static ELEMENTS: [Element; 39] = {
    use Class::*;
    [
        element("", "element", Untyped),
        element("MPI_BYTE", "byte", Untyped),
        element("MPI_PACKED", "packed byte", Untyped),
        element("MPI_CHAR", "char", Character),
        element("MPI_SIGNED_CHAR", "signed char", Character),
        element("MPI_UNSIGNED_CHAR", "unsigned char", Character),
        element("MPI_INT8_T", "int8_t", Character),
        element("MPI_UINT8_T", "uint8_t", Character),
        element("MPI_SHORT", "short", Signed),
        element("MPI_INT", "int", Signed),
        element("MPI_LONG", "long", Signed),
        element("MPI_LONG_LONG_INT", "long long", Signed),
        element("MPI_INT16_T", "int16_t", Signed),
        element("MPI_INT32_T", "int32_t", Signed),
        element("MPI_INT64_T", "int64_t", Signed),
        element("MPI_UNSIGNED_SHORT", "unsigned short", Unsigned),
        element("MPI_UNSIGNED", "unsigned int", Unsigned),
        element("MPI_UNSIGNED_LONG", "unsigned long", Unsigned),
        element("MPI_UNSIGNED_LONG_LONG", "unsigned long long", Unsigned),
        element("MPI_UINT16_T", "uint16_t", Unsigned),
        element("MPI_UINT32_T", "uint32_t", Unsigned),
        element("MPI_UINT64_T", "uint64_t", Unsigned),
        element("MPI_FLOAT", "float", Real),
        element("MPI_DOUBLE", "double", Real),
        element("MPI_LONG_DOUBLE", "long double", Real),
        element("MPI_C_FLOAT_COMPLEX", "complex float", Complex),
        element("MPI_C_COMPLEX", "complex float", Complex),
        element("MPI_C_DOUBLE_COMPLEX", "complex double", Complex),
        element("MPI_C_BOOL", "bool", Logical),
        element("MPI_CHARACTER", "character", Character),
        element("MPI_LOGICAL", "logical", Logical),
        element("MPI_INTEGER", "integer", Signed),
        element("MPI_INTEGER4", "4-byte integer", Signed),
        element("MPI_INTEGER8", "8-byte integer", Signed),
        element("MPI_REAL", "real", Real),
        element("MPI_REAL8", "double", Real),
        element("MPI_DOUBLE_PRECISION", "double", Real),
        element("MPI_COMPLEX", "complex number", Complex),
        element("MPI_DOUBLE_COMPLEX", "complex double", Complex),
    ]
};

/// The operators, in the order of MPICH's handles. The record holds a place here plus one, or `USER_OPERATOR`.
pub const OPERATORS: [&str; 14] = [
    "MAX", "MIN", "SUM", "PROD", "LAND", "BAND", "LOR", "BOR", "LXOR", "BXOR", "MINLOC", "MAXLOC",
    "REPLACE", "NO_OP",
];
pub const USER_OPERATOR: u8 = u8::MAX;
