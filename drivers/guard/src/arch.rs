//! All that differs between x86-64 and AArch64. Each `thread` must be stopped under our trace.

use framehop::UnwindRegsNative;
use libc::{pid_t, user_regs_struct};

pub use this::*;

fn all_registers(thread: pid_t) -> Option<user_regs_struct> {
    nix::sys::ptrace::getregs(nix::unistd::Pid::from_raw(thread)).ok()
}

/// The program counter, and the registers from which unwinding starts.
pub fn registers(thread: pid_t) -> Option<(u64, UnwindRegsNative)> {
    all_registers(thread).map(for_unwinding)
}

pub enum Instruction {
    /// A conditional one, and the processor's flags before it.
    Branch {
        flags: u64,
    },
    SystemCall(i64),
    Other,
}

/// The thread's next instruction, whose first bytes are `code`.
pub fn instruction(thread: pid_t, code: u64) -> Option<Instruction> {
    all_registers(thread).map(|all| decode(all, code))
}

/// System calls that only read a clock. Most such reads go through the vDSO and make no call.
pub const CLOCKS: [i64; 4] = [
    libc::SYS_clock_gettime,
    libc::SYS_gettimeofday,
    libc::SYS_times,
    libc::SYS_getrusage,
];

/// System calls that only sleep. The kernel resumes an interrupted sleep as `restart_syscall`.
pub const SLEEPS: [i64; 5] = [
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_pselect6,
    libc::SYS_sched_yield,
    libc::SYS_restart_syscall,
];

/// Whether an exiting thread takes its whole process with it.
pub fn is_ending_process(thread: pid_t) -> bool {
    all_registers(thread).map(system_call) == Some(libc::SYS_exit_group as u64)
}

#[cfg(target_arch = "x86_64")]
mod this {
    use framehop::UnwindRegsNative;
    use libc::user_regs_struct;

    use crate::arch::Instruction;

    /// The code to which a signal handler returns: it calls `rt_sigreturn`.
    pub const SIGNAL_RETURN: [u8; 8] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f];

    pub(super) fn for_unwinding(all: user_regs_struct) -> (u64, UnwindRegsNative) {
        (all.rip, UnwindRegsNative::new(all.rip, all.rsp, all.rbp))
    }

    pub(super) fn system_call(all: user_regs_struct) -> u64 {
        all.orig_rax
    }

    pub(super) fn decode(all: user_regs_struct, code: u64) -> Instruction {
        match code.to_le_bytes() {
            [0x0f, 0x05, ..] => Instruction::SystemCall(all.rax as i64),
            [0x70..=0x7f | 0xe0..=0xe3, ..] | [0x0f, 0x80..=0x8f, ..] => {
                Instruction::Branch { flags: all.eflags }
            }
            _ => Instruction::Other,
        }
    }

    /// The return address of a call that led nowhere, as through a null pointer.
    pub fn undo_call(
        registers: &mut UnwindRegsNative,
        read_word: impl FnOnce(u64) -> Result<u64, ()>,
    ) -> Option<u64> {
        let top = registers.sp();
        registers.set_sp(top.checked_add(8)?);
        read_word(top).ok()
    }
}

#[cfg(target_arch = "aarch64")]
mod this {
    use framehop::UnwindRegsNative;
    use libc::user_regs_struct;

    use crate::arch::Instruction;

    pub const SIGNAL_RETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];

    pub(super) fn for_unwinding(all: user_regs_struct) -> (u64, UnwindRegsNative) {
        (
            all.pc,
            UnwindRegsNative::new(all.regs[30], all.sp, all.regs[29]),
        )
    }

    pub(super) fn system_call(all: user_regs_struct) -> u64 {
        all.regs[8]
    }

    pub(super) fn decode(all: user_regs_struct, code: u64) -> Instruction {
        // `b.cond`; `cbz` and `tbz` with their opposites.
        let is_branch = |code: u32| code >> 24 == 0x54 || code >> 26 & 0x1f == 0x0d;
        match code as u32 {
            0xd400_0001 => Instruction::SystemCall(all.regs[8] as i64),
            code if is_branch(code) => Instruction::Branch {
                flags: all.pstate >> 28,
            },
            _ => Instruction::Other,
        }
    }

    pub fn undo_call(
        registers: &mut UnwindRegsNative,
        _: impl FnOnce(u64) -> Result<u64, ()>,
    ) -> Option<u64> {
        Some(registers.lr())
    }
}
