//! What differs between processors.

#![allow(unsafe_code, reason = "it reads registers")]

use std::arch::asm;

use framehop::UnwindRegsNative;

/// Where a walk begins.
#[derive(Clone, Copy)]
pub struct Start {
    pub pc: u64,
    pub sp: u64,
    pub registers: UnwindRegsNative,
}

#[cfg(target_arch = "x86_64")]
impl Start {
    fn new(pc: u64, sp: u64, bp: u64) -> Self {
        Self { pc, sp, registers: UnwindRegsNative::new(pc, sp, bp) }
    }

    /// The calling function, which must not return before the walk has ended.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, sp, bp);
        // SAFETY: it only copies registers.
        unsafe {
            asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") sp, out("rdx") bp,
                options(nomem, preserves_flags),
            );
        }
        Self::new(pc, sp, bp)
    }

    /// The code that a signal interrupted.
    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        let register = |index: i32| context.uc_mcontext.gregs[index as usize] as u64;
        Self::new(register(libc::REG_RIP), register(libc::REG_RSP), register(libc::REG_RBP))
    }

    /// A thread in a system call, with a guess at its frame pointer.
    pub fn in_system_call(pc: u64, sp: u64, frame_pointer: u64) -> Option<Self> {
        Some(Self::new(pc, sp, frame_pointer))
    }
}

#[cfg(target_arch = "aarch64")]
impl Start {
    fn new(pc: u64, lr: u64, sp: u64, fp: u64) -> Self {
        // Pointer authentication keeps its code above the 48 bits of an address.
        let mask = framehop::aarch64::PtrAuthMask(u64::MAX >> 16);
        Self { pc, sp, registers: UnwindRegsNative::new_with_ptr_auth_mask(mask, lr, sp, fp) }
    }

    /// The calling function, which must not return before the walk has ended.
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, lr, sp, fp);
        // SAFETY: it only copies registers.
        unsafe {
            asm!(
                "adr x0, .", "mov x1, x30", "mov x2, sp", "mov x3, x29",
                out("x0") pc, out("x1") lr, out("x2") sp, out("x3") fp,
                options(nomem, preserves_flags),
            );
        }
        Self::new(pc, lr, sp, fp)
    }

    /// The code that a signal interrupted.
    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        let machine = &context.uc_mcontext;
        Self::new(machine.pc, machine.regs[30], machine.sp, machine.regs[29])
    }

    /// `None`, because the walk would need the link register, which the kernel doesn't give.
    pub fn in_system_call(_pc: u64, _sp: u64, _frame_pointer: u64) -> Option<Self> {
        None
    }
}
