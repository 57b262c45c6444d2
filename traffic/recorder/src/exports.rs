//! The exported functions: for each row of the table, its `MPI_` and `PMPI_` names. Open MPI's
//! Fortran bindings call only the latter.
//!
//! Every argument of an MPI call is an integer or a pointer, so one trampoline serves them all.
#![allow(unsafe_code)]

use std::arch::naked_asm;

use calls::table::CallId;

use crate::arguments::{Symbol, Width};
use crate::intercept::intercept;

/// Calls `intercept` with the symbol in r11, the arguments as an array, and the caller's return
/// address and stack pointer. Words past a call's last argument are the caller's, and go unused.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn trampoline() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 104",
        ".cfi_def_cfa_offset 112",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        ".irp offset, 0, 8, 16, 24, 32, 40, 48",
        "mov rax, [rsp + 112 + \\offset]",
        "mov [rsp + 48 + \\offset], rax",
        ".endr",
        "mov rdi, r11",
        "mov rsi, rsp",
        "mov rdx, [rsp + 104]",
        "lea rcx, [rsp + 112]",
        "call {intercept}",
        "add rsp, 104",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
        intercept = sym intercept,
    )
}

/// The same, with the symbol in x9.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn trampoline() {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -128]!",
        ".cfi_def_cfa_offset 128",
        ".cfi_offset x29, -128",
        ".cfi_offset x30, -120",
        "mov x29, sp",
        "stp x0, x1, [sp, 16]",
        "stp x2, x3, [sp, 32]",
        "stp x4, x5, [sp, 48]",
        "stp x6, x7, [sp, 64]",
        ".irp offset, 0, 8, 16, 24, 32",
        "ldr x0, [sp, 128 + \\offset]",
        "str x0, [sp, 80 + \\offset]",
        ".endr",
        "mov x0, x9",
        "add x1, sp, 16",
        "mov x2, x30",
        "add x3, sp, 128",
        "bl {intercept}",
        "ldp x29, x30, [sp], 128",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        intercept = sym intercept,
    )
}

macro_rules! export {
    ($prefix:literal, $name:ident, $suffix:literal, $width:ident) => {
        const _: () = {
            static SYMBOL: Symbol = Symbol::new(
                concat!($prefix, stringify!($name), $suffix, "\0"),
                CallId::$name,
                Width::$width,
            );

            #[unsafe(naked)]
            #[unsafe(export_name = concat!($prefix, stringify!($name), $suffix))]
            unsafe extern "C" fn entry() {
                #[cfg(target_arch = "x86_64")]
                naked_asm!("lea r11, [rip + {}]", "jmp {}", sym SYMBOL, sym trampoline);
                #[cfg(target_arch = "aarch64")]
                naked_asm!("adrp x9, {0}", "add x9, x9, :lo12:{0}", "b {1}", sym SYMBOL, sym trampoline);
            }
        };
    };
}

macro_rules! export_row {
    ($name:ident) => {
        export!("MPI_", $name, "", Int);
        export!("PMPI_", $name, "", Int);
    };
    ($name:ident c) => {
        export_row!($name);
        export!("MPI_", $name, "_c", Large);
        export!("PMPI_", $name, "_c", Large);
    };
}

macro_rules! export_rows {
    ($($name:ident $roles:tt $(+ $large:ident)? => $kind:ident $(($detail:ident))?;)*) => {
        $(export_row!($name $($large)?);)*
    };
}

calls::with_calls!(export_rows);
