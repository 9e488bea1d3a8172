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
const CHOICES: usize = 4096;

/// The addresses of a live thread's stack.
#[derive(Debug, Default, Clone)]
pub struct StackBounds(pub Range<u64>);

impl StackBounds {
    /// Those of the calling thread, or none if they can't be found.
    pub fn of_this_thread() -> Self {
        // For the main thread, asking means reading all of `/proc/self/maps`.
        thread_local!(static KNOWN: Cell<Option<(u64, u64)>> = const { Cell::new(None) });
        let (low, high) = KNOWN
            .get()
            .or_else(Self::ask_c_library)
            .or_else(Self::of_main_thread)
            .unwrap_or_default();
        KNOWN.set(Some((low, high)));
        Self(low..high)
    }

    fn ask_c_library() -> Option<(u64, u64)> {
        let mut attributes = MaybeUninit::uninit();
        let (mut low, mut size) = (std::ptr::null_mut(), 0);
        // SAFETY: the attributes are read and destroyed only if the first call has made them.
        unsafe {
            if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
                return None;
            }
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
        Some((low as u64, low as u64 + size as u64))
    }

    /// The main thread's bounds where there is no `/proc`. The kernel puts the program's path at the
    /// top of that stack, and keeps the stack's limit free below it.
    fn of_main_thread() -> Option<(u64, u64)> {
        /// An unlimited stack has at least this much room.
        const MAX_BYTES: u64 = 128 << 20;
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the first call only writes the limit, and the second only reads the auxiliary vector.
        let high = unsafe {
            libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
            libc::getauxval(libc::AT_EXECFN)
        };
        let low = high.checked_sub(limit.rlim_cur.min(MAX_BYTES))?;
        (low..high).contains(&Start::here().sp).then_some((low, high))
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
///
/// framehop keeps the unwind rules of recent addresses in a direct-mapped cache of 509 entries. Two
/// of a stack's 30 frames often share an entry and evict each other on every walk, which triples its
/// cost. So there are several caches, and an address that evicts another moves to the next in turn.
pub struct Walker {
    caches: Box<[CacheNative<MustNotAllocateDuringUnwind>]>,
    /// The index of the cache for each address, by its low bits.
    cache_of: Box<[u8; CHOICES]>,
    /// The cache that the last evicting address moved to.
    last_chosen: u8,
    addresses: Box<[u64]>,
}

impl Walker {
    /// Each of the `caches` takes about 32 KiB. There must be at least one.
    pub fn new(caches: u8) -> Self {
        Self {
            caches: (0..caches).map(|_| CacheNative::new_in()).collect(),
            cache_of: Box::new([0; CHOICES]),
            last_chosen: 0,
            addresses: vec![0; MAX_FRAMES].into(),
        }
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
            let chosen = &mut self.cache_of[*address as usize % CHOICES];
            let cache = &mut self.caches[usize::from(*chosen)];
            let evictions = cache.stats().miss_wrong_address_count;
            let caller = modules.unwinder.unwind_frame(frame, &mut registers, cache, &mut read);
            if cache.stats().miss_wrong_address_count != evictions {
                self.last_chosen = (self.last_chosen + 1) % self.caches.len() as u8;
                *chosen = self.last_chosen;
            }
            match caller.ok().flatten().and_then(FrameAddress::from_return_address) {
                Some(caller) => frame = caller,
                None => break,
            }
        }
        &self.addresses[..count]
    }
}
