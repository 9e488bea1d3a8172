//! The stats that the importer reads. All others are skipped while decoding.

use std::borrow::Cow;
use std::ops::Range;

use crate::import::names::lossy_text;

/// A stat's name, as a small number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Address,
    AllocationBytes,
    AllocatorName,
    Annotation,
    Aside,
    BytesAllocated,
    ComputeCapMajor,
    ComputeCapMinor,
    ConsumerId,
    CoreCount,
    CorrelationId,
    DeviceOrdinal,
    DeviceVendor,
    Exporter,
    GpuDeviceName,
    HloModule,
    HloOp,
    HloProto,
    IsEager,
    KernelDetails,
    MemcpyDetails,
    MemorySize,
    MemsetDetails,
    Name,
    ProcessId,
    Producer,
    ProducerId,
    ProfileStartTime,
    ProgramId,
    Rank,
    RootLevel,
    RunId,
    Source,
    SourceLocation,
    StepNum,
    TfOp,
    Untimed,
}

impl Key {
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "addr" => Self::Address,
            "allocation_bytes" => Self::AllocationBytes,
            "allocator_name" => Self::AllocatorName,
            "annotation" => Self::Annotation,
            "aside" => Self::Aside,
            "bytes_allocated" => Self::BytesAllocated,
            "compute_cap_major" => Self::ComputeCapMajor,
            "compute_cap_minor" => Self::ComputeCapMinor,
            "_c" => Self::ConsumerId,
            "core_count" => Self::CoreCount,
            "correlation_id" => Self::CorrelationId,
            "device_ordinal" => Self::DeviceOrdinal,
            "device_vendor" => Self::DeviceVendor,
            "exporter" => Self::Exporter,
            "gpu_device_name" => Self::GpuDeviceName,
            "hlo_module" => Self::HloModule,
            "hlo_op" => Self::HloOp,
            "Hlo Proto" => Self::HloProto,
            "is_eager" => Self::IsEager,
            "kernel_details" => Self::KernelDetails,
            "memcpy_details" => Self::MemcpyDetails,
            "memory_size" => Self::MemorySize,
            "memset_details" => Self::MemsetDetails,
            "name" => Self::Name,
            "process_id" => Self::ProcessId,
            "producer" => Self::Producer,
            "_p" => Self::ProducerId,
            "profile_start_time" => Self::ProfileStartTime,
            "program_id" => Self::ProgramId,
            "rank" => Self::Rank,
            "_r" => Self::RootLevel,
            "run_id" => Self::RunId,
            "source" => Self::Source,
            "_src" => Self::SourceLocation,
            "step_num" => Self::StepNum,
            "tf_op" => Self::TfOp,
            "untimed" => Self::Untimed,
            _ => return None,
        })
    }
}

/// A set of keys, with one bit for each.
#[derive(Default, Clone, Copy)]
pub struct KeySet(u64);

impl KeySet {
    /// Returns whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: Key) -> bool {
        let is_new = !self.contains(key);
        self.0 |= 1 << key as u8;
        is_new
    }

    #[inline]
    fn contains(self, key: Key) -> bool {
        self.0 & (1 << key as u8) != 0
    }
}

#[derive(Clone)]
pub enum Value<'a> {
    Int(u64),
    Bytes(&'a [u8]),
    /// Bytes that were copied to this range of [`Stats::copied`].
    Copied(Range<usize>),
    Other,
}

pub type Stat<'a> = (Key, Value<'a>);

/// The stats of an event or a plane. Of several with one key, the first counts.
#[derive(Clone, Copy)]
pub struct Stats<'a> {
    pub list: &'a [Stat<'a>],
    /// The keys in `list`. Most lookups are for a stat that is absent, and end here.
    pub keys: KeySet,
    pub copied: &'a [u8],
}

impl<'a> Stats<'a> {
    /// `list` has no copied values.
    pub fn new(list: &'a [Stat<'a>]) -> Self {
        let mut keys = KeySet::default();
        for &(key, _) in list {
            keys.insert(key);
        }
        Self { list, keys, copied: &[] }
    }

    #[inline]
    pub fn has(&self, key: Key) -> bool {
        self.keys.contains(key)
    }

    #[inline]
    fn get(&self, key: Key) -> Option<&'a Value<'a>> {
        if !self.has(key) {
            return None;
        }
        self.list.iter().find_map(|(found, value)| (*found == key).then_some(value))
    }

    #[inline]
    pub fn int(&self, key: Key) -> Option<u64> {
        match self.get(key)? {
            Value::Int(int) => Some(*int),
            _ => str::from_utf8(self.bytes(key)?).ok()?.parse().ok(),
        }
    }

    #[inline]
    pub fn bytes(&self, key: Key) -> Option<&'a [u8]> {
        match self.get(key)? {
            Value::Bytes(bytes) => Some(bytes),
            Value::Copied(range) => Some(&self.copied[range.clone()]),
            Value::Int(_) | Value::Other => None,
        }
    }

    #[inline]
    pub fn text(&self, key: Key) -> Option<Cow<'a, str>> {
        self.bytes(key).map(lossy_text)
    }
}
