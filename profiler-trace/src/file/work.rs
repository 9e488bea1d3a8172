//! The layout of declared work and of counters' values.
//!
//! ```text
//! work      FLOPs?, bytes?, items?, data type
//! number    the bits of an f64 with their bytes reversed, so that a round value is short
//! ```

use super::wire::{Cursor, Put};
use crate::{BuiltWork, CounterSample, DataType, DeviceId, ScopeId, StringId, Work};

pub(super) fn put(out: &mut Vec<u8>, work: Work) {
    let [flops, bytes, items] = work.amounts();
    out.optional(flops).optional(bytes).optional(items).uint(work.data_type() as u8);
}

pub(super) fn read(i: &mut Cursor<'_>) -> Option<Work> {
    let amounts = [i.optional(Cursor::uint)?, i.optional(Cursor::uint)?, i.optional(Cursor::uint)?];
    Some(Work::new(amounts, DataType::from_code(i.uint()?)))
}

/// Appends the last field of an op's record, which is left out when it is empty.
pub(super) fn put_built(out: &mut Vec<u8>, all: &[BuiltWork]) {
    if !all.is_empty() {
        out.uint(all.len() as u64);
    }
    for built in all {
        put(out.uint(built.scope.0).uint(built.id), built.work);
    }
}

pub(super) fn built(i: &mut Cursor<'_>) -> Option<Vec<BuiltWork>> {
    if i.0.is_empty() {
        return Some(Vec::new());
    }
    i.list(|i| Some(BuiltWork { scope: ScopeId(i.id()?), id: i.uint()?, work: read(i)? }))
}

pub(super) fn put_number(out: &mut Vec<u8>, value: f64) {
    out.uint(value.to_bits().swap_bytes());
}

pub(super) fn number(i: &mut Cursor<'_>) -> Option<f64> {
    Some(f64::from_bits(i.uint()?.swap_bytes()))
}

pub(super) fn put_sample(out: &mut Vec<u8>, sample: &CounterSample) {
    out.int(sample.time_ns).uint(sample.name.0).uint(sample.unit.0);
    put_number(out.optional(sample.device.map(|device| device.0)), sample.value);
}

pub(super) fn sample(i: &mut Cursor<'_>) -> Option<CounterSample> {
    Some(CounterSample {
        time_ns: i.int()?,
        name: StringId(i.id()?),
        unit: StringId(i.id()?),
        device: i.optional(Cursor::id)?.map(DeviceId),
        value: number(i)?,
    })
}
