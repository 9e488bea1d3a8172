//! Memory that is never freed, and references to it that threads share without a lock.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{ptr, slice};

/// A type made of atomics, which is valid when all its bytes are zero.
///
/// # Safety
///
/// All-zero bytes must be a valid value, and the alignment must be at most a page.
pub(crate) unsafe trait Zeroable: Sync + 'static {}

/// Zeroed values that are never freed, and whose pages stay untouched until they are used.
pub(crate) fn leak_zeroed<T: Zeroable>(count: usize) -> Option<&'static [T]> {
    let layout = Layout::array::<T>(count).ok().filter(|layout| layout.size() > 0)?;
    let start = allocate_zeroed(layout)?;
    // SAFETY: the allocation holds `count` values, zero is valid for them, and it is never freed.
    Some(unsafe { slice::from_raw_parts(start.cast(), count) })
}

/// Maps pages directly. The global allocator may be what is being annotated, and `malloc` must not
/// be called from a signal handler.
#[cfg(unix)]
fn allocate_zeroed(layout: Layout) -> Option<*mut u8> {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
    let start = unsafe { libc::mmap(ptr::null_mut(), layout.size(), access, kind, -1, 0) };
    (start != libc::MAP_FAILED).then_some(start.cast())
}

/// Uses the system's allocator, since the global one may be what is being annotated.
#[cfg(not(unix))]
fn allocate_zeroed(layout: Layout) -> Option<*mut u8> {
    use std::alloc::{GlobalAlloc, System};
    // SAFETY: the caller has checked that the layout is not empty.
    Some(unsafe { System.alloc_zeroed(layout) }).filter(|start| !start.is_null())
}

/// An atomic `Option<&'static T>`. All-zero bytes are `None`.
#[repr(transparent)]
pub struct StaticRef<T>(AtomicPtr<T>);

impl<T: Sync> StaticRef<T> {
    /// A reference to nothing.
    pub const fn none() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// The reference, if one has been set.
    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null or came from a `&'static T`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Publishes `value`.
    pub fn set(&self, value: &'static T) {
        self.0.store(ptr::from_ref(value).cast_mut(), Release);
    }

    /// Stores `new` if the reference is still `old`, and returns whether it did.
    pub(crate) fn compare_and_set(&self, old: Option<&'static T>, new: &'static T) -> bool {
        let old = old.map_or(ptr::null(), ptr::from_ref).cast_mut();
        self.0.compare_exchange(old, ptr::from_ref(new).cast_mut(), Release, Relaxed).is_ok()
    }
}
