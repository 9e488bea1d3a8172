//! A span's step and payload. Every entry reads them, so unlike other fields they need no lock.

use std::fmt::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use kernscope_core::Number;
use tracing_core::field::{Field, Visit};

use crate::fields::Role;

const NONE: u8 = 0;
const UINT: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;

#[derive(Default)]
pub struct Numbers {
    step: AtomicU64,
    payload: AtomicU64,
    step_kind: AtomicU8,
    payload_kind: AtomicU8,
}

impl Numbers {
    #[inline]
    pub fn clear(&self) {
        self.step_kind.store(NONE, Relaxed);
        self.payload_kind.store(NONE, Relaxed);
    }

    /// Whether there is neither a step nor a payload.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.step_kind.load(Relaxed) == NONE && self.payload_kind.load(Relaxed) == NONE
    }

    #[inline]
    pub fn step(&self) -> Option<u64> {
        (self.step_kind.load(Relaxed) == UINT).then(|| self.step.load(Relaxed))
    }

    #[inline]
    pub fn payload(&self) -> Option<Number> {
        let bits = self.payload.load(Relaxed);
        match self.payload_kind.load(Relaxed) {
            UINT => Some(Number::Uint(bits)),
            INT => Some(Number::Int(bits as i64)),
            FLOAT => Some(Number::Float(f64::from_bits(bits))),
            _ => None,
        }
    }

    /// Takes the values of a call site whose fields have these roles.
    #[inline]
    pub fn visitor<'a>(&'a self, roles: &'a [Option<Role>]) -> impl Visit + 'a {
        Visitor { numbers: self, roles }
    }
}

struct Visitor<'a> {
    numbers: &'a Numbers,
    roles: &'a [Option<Role>],
}

impl Visitor<'_> {
    /// Keeps a value, which has `kind` and `bits` as a payload.
    #[inline(always)]
    fn keep(&self, field: &Field, (kind, bits): (u8, u64), step: impl FnOnce() -> Option<u64>) {
        match self.roles.get(field.index()) {
            Some(Some(Role::Payload)) => {
                self.numbers.payload.store(bits, Relaxed);
                self.numbers.payload_kind.store(kind, Relaxed);
            }
            Some(Some(Role::Step)) => {
                let step = step();
                self.numbers.step.store(step.unwrap_or(0), Relaxed);
                self.numbers.step_kind.store(step.map_or(NONE, |_| UINT), Relaxed);
            }
            _ => {}
        }
    }
}

impl Visit for Visitor<'_> {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.keep(field, (INT, value as u64), || value.try_into().ok());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.keep(field, (UINT, value), || Some(value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.keep(field, (FLOAT, value.to_bits()), || None);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.keep(field, (INT, value.into()), || None);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    /// A field written `step = %i` arrives as text.
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.keep(field, (NONE, 0), || digits(value));
    }
}

/// The number that `value` prints as, if it prints as one.
pub fn digits(value: &dyn fmt::Debug) -> Option<u64> {
    let mut digits = Digits(None);
    write!(digits, "{value:?}").ok().and(digits.0)
}

/// Reads a number as it is formatted, and fails at anything else.
struct Digits(Option<u64>);

impl Write for Digits {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for digit in text.chars().map(|character| character.to_digit(10)) {
            let append =
                |digit: u32| self.0.unwrap_or(0).checked_mul(10)?.checked_add(digit.into());
            self.0 = Some(digit.and_then(append).ok_or(fmt::Error)?);
        }
        Ok(())
    }
}
