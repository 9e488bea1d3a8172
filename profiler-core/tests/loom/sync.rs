//! Atomics that can be `static`, which loom's can't. Each is only an address, and stands for one of
//! a set of loom's that is made anew, as zeros, for each execution.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::Ordering;

type Real = Rc<loom::sync::atomic::AtomicU64>;

/// More than any execution touches. Loom would take a later creation for a data race.
const ATOMICS_PER_EXECUTION: usize = 80;

thread_local! {
    // Loom runs all its threads on one of the system's.
    static ATOMICS: RefCell<(Vec<Real>, HashMap<usize, Real>)> = RefCell::default();
}

pub fn reset() {
    ATOMICS.set(((0..ATOMICS_PER_EXECUTION).map(|_| Real::default()).collect(), HashMap::new()));
}

fn real<T>(stand_in: &T) -> Real {
    ATOMICS.with_borrow_mut(|(unused, used)| {
        used.entry(std::ptr::from_ref(stand_in).addr())
            .or_insert_with(|| unused.pop().expect("there are enough atomics"))
            .clone()
    })
}

macro_rules! atomic {
    ($name:ident, $type:ty, $from_word:expr) => {
        /// Loom's atomic holds the difference, by XOR, from the initial value in this field.
        pub struct $name(std::sync::atomic::AtomicU64);

        impl $name {
            pub const fn new(value: $type) -> Self {
                Self(std::sync::atomic::AtomicU64::new(value as u64))
            }

            fn encode(&self, value: $type) -> u64 {
                u64::from(value) ^ self.0.load(Ordering::Relaxed)
            }

            fn decode(&self, word: u64) -> $type {
                $from_word(word ^ self.0.load(Ordering::Relaxed))
            }

            pub fn load(&self, order: Ordering) -> $type {
                self.decode(real(self).load(order))
            }

            pub fn store(&self, value: $type, order: Ordering) {
                real(self).store(self.encode(value), order);
            }

            pub fn swap(&self, value: $type, order: Ordering) -> $type {
                self.decode(real(self).swap(self.encode(value), order))
            }

            pub fn compare_exchange(
                &self,
                old: $type,
                new: $type,
                set: Ordering,
                fetch: Ordering,
            ) -> Result<$type, $type> {
                let result =
                    real(self).compare_exchange(self.encode(old), self.encode(new), set, fetch);
                result.map(|word| self.decode(word)).map_err(|word| self.decode(word))
            }

            pub fn try_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut change: impl FnMut($type) -> Option<$type>,
            ) -> Result<$type, $type> {
                let mut old = self.load(fetch);
                while let Some(new) = change(old) {
                    match self.compare_exchange(old, new, set, fetch) {
                        Ok(old) => return Ok(old),
                        Err(other) => old = other,
                    }
                }
                Err(old)
            }

            pub fn update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut change: impl FnMut($type) -> $type,
            ) -> $type {
                self.try_update(set, fetch, |old| Some(change(old))).unwrap()
            }
        }
    };
}

atomic!(AtomicBool, bool, |word| word != 0);
atomic!(AtomicU32, u32, |word| word as u32);
atomic!(AtomicU64, u64, |word| word);

/// These are used only on atomics that start at zero, where the encoding changes nothing.
macro_rules! read_modify_write {
    ($($method:ident),+) => {
        impl AtomicU32 {$(
            pub fn $method(&self, value: u32, order: Ordering) -> u32 {
                real(self).$method(value.into(), order) as u32
            }
        )+}

        impl AtomicU64 {$(
            pub fn $method(&self, value: u64, order: Ordering) -> u64 {
                real(self).$method(value, order)
            }
        )+}
    };
}

read_modify_write!(fetch_add, fetch_sub, fetch_and, fetch_or);
