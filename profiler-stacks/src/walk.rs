//! Walks one stack, with no lock and no allocation.

#![allow(unsafe_code, reason = "it reads a thread's stack")]

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;

use framehop::{CacheNative, FrameAddress, MustNotAllocateDuringUnwind, Unwinder};

use crate::arch::Start;
use crate::modules::Modules;

/// A deeper stack loses its outermost frames.
pub const MAX_FRAMES: usize = 512;

/// The addresses of a live thread's stack.
#[derive(Debug, Default, Clone)]
pub struct StackBounds(pub Range<u64>);

impl StackBounds {
    /// Those of the calling thread, or none if the C library can't tell.
    pub fn of_this_thread() -> Self {
        // For the main thread, asking means reading all of `/proc/self/maps`.
        thread_local!(static KNOWN: Cell<Option<(u64, u64)>> = const { Cell::new(None) });
        let (low, high) = KNOWN.get().unwrap_or_else(Self::ask_c_library);
        KNOWN.set(Some((low, high)));
        Self(low..high)
    }

    fn ask_c_library() -> (u64, u64) {
        let mut attributes = MaybeUninit::uninit();
        let (mut low, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: the attributes are read and destroyed only if the first call has made them.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
                libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
            }
        }
        (low as u64, low as u64 + size as u64)
    }

    /// The part that is in use above `sp`. It is empty if the thread runs on another stack, as a
    /// coroutine does, since nothing says where that one ends.
    pub fn above(&self, sp: u64) -> Self {
        if self.0.contains(&sp) { Self(sp..self.0.end) } else { Self::default() }
    }

    /// # Safety
    ///
    /// These bounds must come from [`Self::above`] with the stack pointer of a thread that is alive.
    #[inline(always)]
    pub unsafe fn read(&self, address: u64) -> Option<u64> {
        let is_inside = self.0.start <= address && address < self.0.end.saturating_sub(7);
        // SAFETY: a live thread's stack is mapped from its stack pointer up, and the word is aligned.
        (is_inside && address.is_multiple_of(8))
            .then(|| unsafe { (address as *const u64).read_volatile() })
    }
}

/// What one thread needs in order to walk stacks.
pub struct Walker {
    /// The unwind rules of recent addresses.
    cache: CacheNative<MustNotAllocateDuringUnwind>,
    addresses: Box<[u64]>,
}

impl Walker {
    pub fn new() -> Self {
        Self { cache: CacheNative::new_in(), addresses: vec![0; MAX_FRAMES].into() }
    }

    /// The stack at `start`, innermost first, as far as it can be followed. A caller's address is
    /// one less than the return address, so that it lies within the call.
    ///
    /// # Safety
    ///
    /// `bounds` must be those of a thread that stays alive, and `start.sp` its stack pointer.
    pub unsafe fn walk(&mut self, modules: &Modules, start: Start, bounds: &StackBounds) -> &[u64] {
        let Start { pc, sp, mut registers } = start;
        let in_use = bounds.above(sp);
        // SAFETY: the caller vouches for the thread.
        let mut read = |address| unsafe { in_use.read(address) }.ok_or(());
        let mut frame = FrameAddress::from_instruction_pointer(pc);
        let mut count = 0;
        for address in &mut self.addresses {
            *address = frame.address_for_lookup();
            count += 1;
            let caller =
                modules.unwinder.unwind_frame(frame, &mut registers, &mut self.cache, &mut read);
            match caller.ok().flatten().and_then(FrameAddress::from_return_address) {
                Some(caller) => frame = caller,
                None => break,
            }
        }
        &self.addresses[..count]
    }
}
