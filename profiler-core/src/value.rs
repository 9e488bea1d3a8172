//! The types that annotations take as run-time arguments.

use std::borrow::Cow;

use kernscope_trace::{SiteId, Value};

use crate::runtime::Text;
use crate::table::name::{self, Name};
use crate::table::site::{self, Variation};

/// A numeric payload.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "the variants are their types")]
#[repr(C, u8)]
pub enum Number {
    Uint(u64),
    Int(i64),
    Float(f64),
}

impl Number {
    /// The nearest float.
    #[inline]
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Uint(value) => value as f64,
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// An argument of a range or a mark, as it crosses between copies of the SDK.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct CArgument<'a> {
    key: Name,
    value: CValue<'a>,
}

#[derive(Clone, Copy)]
#[repr(C, u8)]
enum CValue<'a> {
    Uint(u64),
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(Text<'a>),
}

impl<'a> CArgument<'a> {
    pub fn new(key: Name, value: Value<'a>) -> Self {
        let value = match value {
            Value::Uint(value) => CValue::Uint(value),
            Value::Int(value) => CValue::Int(value),
            Value::Float(value) => CValue::Float(value),
            Value::Bool(value) => CValue::Bool(value),
            Value::Text(text) => CValue::Text(Text::new(text)),
        };
        Self { key, value }
    }

    pub fn get(&self) -> (Name, Value<'a>) {
        let value = match self.value {
            CValue::Uint(value) => Value::Uint(value),
            CValue::Int(value) => Value::Int(value),
            CValue::Float(value) => Value::Float(value),
            CValue::Bool(value) => Value::Bool(value),
            CValue::Text(text) => Value::Text(text.get()),
        };
        (self.key, value)
    }
}

/// What `payload =` takes.
#[diagnostic::on_unimplemented(message = "a payload is an integer or a float, not `{Self}`")]
pub trait Payload {
    /// The payload as it is stored.
    fn number(&self) -> Number;
}

/// What `flops =`, `bytes =` and `items =` take.
#[diagnostic::on_unimplemented(message = "an amount of work is an integer, not `{Self}`")]
pub trait Amount {
    /// The nearest amount that can be stored, which is 0 for a negative one.
    fn amount(&self) -> u64;
}

macro_rules! amounts {
    ($($type:ty),+) => {$(
        impl Amount for $type {
            #[inline(always)]
            fn amount(&self) -> u64 {
                u64::try_from(Ord::max(*self, 0)).unwrap_or(u64::MAX)
            }
        }
    )+};
}

amounts!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

/// What `index =` takes.
#[diagnostic::on_unimplemented(
    message = "an index is an integer, a string or a `Name`, not `{Self}`"
)]
pub trait Index {
    /// The variant of `site` that has this index.
    fn index_of(&self, site: SiteId) -> SiteId;
}

/// What `step!` takes as its number.
#[diagnostic::on_unimplemented(message = "a step's number is an integer, not `{Self}`")]
pub trait StepNumber {
    /// The number, or 0 for a negative one.
    fn step(&self) -> u64;
}

/// What a macro takes as a name that is no literal.
#[diagnostic::on_unimplemented(message = "a name is a string or a `Name`, not `{Self}`")]
pub trait RunTimeName {
    /// The variant of `site` that has this name.
    fn name_of(&self, site: SiteId) -> SiteId;
}

macro_rules! integers {
    ($variant:ident($wide:ty): $($type:ty),+) => {$(
        impl Payload for $type {
            #[inline]
            fn number(&self) -> Number {
                Number::$variant(*self as $wide)
            }
        }

        impl Index for $type {
            #[inline(always)]
            fn index_of(&self, site: SiteId) -> SiteId {
                match u64::try_from(*self) {
                    Ok(index) => site::variant(site, Variation::Index, index),
                    Err(_) => site::variant(site, Variation::NegativeIndex, *self as u64),
                }
            }
        }

        impl StepNumber for $type {
            #[inline]
            fn step(&self) -> u64 {
                u64::try_from(*self).unwrap_or(0)
            }
        }
    )+};
}

integers!(Uint(u64): u8, u16, u32, u64, usize);
integers!(Int(i64): i8, i16, i32, i64, isize);

impl Payload for f32 {
    fn number(&self) -> Number {
        Number::Float((*self).into())
    }
}

impl Payload for f64 {
    fn number(&self) -> Number {
        Number::Float(*self)
    }
}

impl Payload for Number {
    fn number(&self) -> Number {
        *self
    }
}

macro_rules! texts {
    ($($type:ty),+) => {$(
        impl Index for $type {
            fn index_of(&self, site: SiteId) -> SiteId {
                site::text_variant(site, Variation::Label, self)
            }
        }

        impl RunTimeName for $type {
            fn name_of(&self, site: SiteId) -> SiteId {
                site::text_variant(site, Variation::Name, self)
            }
        }
    )+};
}

texts!(str, String, Box<str>, Cow<'_, str>, std::rc::Rc<str>, std::sync::Arc<str>);

impl Index for Name {
    #[inline(always)]
    fn index_of(&self, site: SiteId) -> SiteId {
        site::variant(site, Variation::Label, name::id(*self).0.into())
    }
}

impl RunTimeName for Name {
    #[inline(always)]
    fn name_of(&self, site: SiteId) -> SiteId {
        site::variant(site, Variation::Name, name::id(*self).0.into())
    }
}

macro_rules! references {
    ($($trait:ident::$method:ident($($arg:ident)?) -> $result:ty;)+) => {$(
        impl<T: $trait + ?Sized> $trait for &T {
            #[inline(always)]
            fn $method(&self $(, $arg: SiteId)?) -> $result {
                T::$method(self $(, $arg)?)
            }
        }
    )+};
}

references! {
    Payload::number() -> Number;
    Amount::amount() -> u64;
    Index::index_of(site) -> SiteId;
    StepNumber::step() -> u64;
    RunTimeName::name_of(site) -> SiteId;
}
