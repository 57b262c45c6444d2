//! The processor's own counter, which costs a third of `clock_gettime`.
#![allow(unsafe_code)]

/// Rises at a constant rate that is the same on all of a host's cores.
#[inline]
pub fn ticks() -> u64 {
    // SAFETY: the instruction only reads a counter that Linux lets every process read.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let ticks = std::arch::x86_64::_rdtsc();
        #[cfg(target_arch = "aarch64")]
        let ticks = {
            let ticks;
            std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
            ticks
        };
        ticks
    }
}
