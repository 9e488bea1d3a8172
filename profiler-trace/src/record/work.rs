//! The work that a program declares, and the values that it counts.

use std::fmt;

use super::{DeviceId, ScopeId, StringId};

coded_enum! {
    /// The type of the numbers that an operation multiplies. A device has a peak rate for each.
    DataType {
        /// Nothing says.
        #[default]
        Unknown = 0,
        /// Double precision.
        F64 = 1,
        /// Single precision.
        F32 = 2,
        /// Single precision on tensor cores, with a 10-bit mantissa.
        Tf32 = 3,
        /// Half precision.
        F16 = 4,
        /// The 16-bit format with single precision's range.
        Bf16 = 5,
        /// Any 8-bit float.
        F8 = 6,
        /// 8-bit integers.
        Int8 = 7,
    }
}

impl DataType {
    /// Every type but `Unknown`.
    pub const KNOWN: [Self; 7] =
        [Self::F64, Self::F32, Self::Tf32, Self::F16, Self::Bf16, Self::F8, Self::Int8];

    /// The name that reports use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::F64 => "f64",
            Self::F32 => "f32",
            Self::Tf32 => "tf32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F8 => "f8",
            Self::Int8 => "i8",
        }
    }

    /// The type with this [name](Self::name), or with another usual one such as `fp16` or `float16`.
    #[inline]
    pub const fn named(name: &str) -> Self {
        match name.as_bytes() {
            b"f64" | b"fp64" | b"float64" => Self::F64,
            b"f32" | b"fp32" | b"float32" => Self::F32,
            b"tf32" => Self::Tf32,
            b"f16" | b"fp16" | b"float16" => Self::F16,
            b"bf16" | b"bfloat16" => Self::Bf16,
            b"f8" | b"fp8" | b"f8e4m3" | b"f8e5m2" => Self::F8,
            b"i8" | b"int8" => Self::Int8,
            _ => Self::Unknown,
        }
    }
}

/// What one annotation declares. Each amount may be absent, which is not the same as 0.
///
/// It is plain integers, because it crosses between copies of the SDK and through threads' queues.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Work {
    /// FLOPs, bytes and items, or [`ABSENT`].
    amounts: [u64; 3],
    data_type: u8,
}

const ABSENT: u64 = u64::MAX;

impl Work {
    /// Declares nothing.
    pub const NONE: Self = Self { amounts: [ABSENT; 3], data_type: 0 };

    /// FLOPs, bytes and items, in that order. `u64::MAX` is stored as one less.
    #[inline(always)]
    pub fn new([flops, bytes, items]: [Option<u64>; 3], data_type: DataType) -> Self {
        let stored = |amount: Option<u64>| amount.map_or(ABSENT, |amount| amount.min(ABSENT - 1));
        Self { amounts: [stored(flops), stored(bytes), stored(items)], data_type: data_type as u8 }
    }

    /// FLOPs, bytes and items, in that order.
    #[inline]
    pub fn amounts(self) -> [Option<u64>; 3] {
        self.amounts.map(|amount| (amount != ABSENT).then_some(amount))
    }

    /// The type that the FLOPs are of.
    #[inline]
    pub fn data_type(self) -> DataType {
        DataType::from_code(self.data_type.into())
    }

    /// Whether it has no amount.
    #[inline]
    pub fn is_none(self) -> bool {
        self.amounts == [ABSENT; 3]
    }

    /// The work as words, for [`from_words`](Self::from_words).
    #[inline(always)]
    pub fn to_words(self) -> [u64; 4] {
        let [flops, bytes, items] = self.amounts;
        [flops, bytes, items, self.data_type.into()]
    }

    /// Reads what [`to_words`](Self::to_words) gave.
    #[inline]
    pub fn from_words([flops, bytes, items, data_type]: [u64; 4]) -> Self {
        Self { amounts: [flops, bytes, items], data_type: data_type as u8 }
    }
}

impl Default for Work {
    fn default() -> Self {
        Self::NONE
    }
}

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Work").field(&self.amounts()).field(&self.data_type()).finish()
    }
}

/// A change in the work that a scope has done.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Declaration {
    /// The amounts.
    pub work: Work,
    /// Whose work it is.
    pub scope: ScopeId,
    /// Whether this takes an earlier declaration back. That happens when its range turns out to
    /// build ops that run later, and when a `tracing` field gets a new value.
    pub withdrawn: bool,
}

/// Work that was declared around an op while it was built. See [`Origin::work`](super::Origin::work).
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct BuiltWork {
    /// The amounts.
    pub work: Work,
    /// Tells the declarations of one program apart. All ops of one declaration have the same.
    pub id: u64,
    /// The scope that declared it, relative to where the build began.
    pub scope: ScopeId,
}

/// A value that a back end has sampled, such as a GPU's clock rate.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct CounterSample {
    /// When, on the process's clock.
    pub time_ns: i64,
    /// The counter's name.
    pub name: StringId,
    /// Its unit, such as `MHz` or `bytes`. May be empty.
    pub unit: StringId,
    /// The device that it describes. `None` is the host.
    pub device: Option<DeviceId>,
    /// The value.
    pub value: f64,
}
