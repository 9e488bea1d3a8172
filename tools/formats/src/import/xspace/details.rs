//! The `key:value` lists that describe a kernel, a copy or a memset.

use std::str::FromStr;

use kernscope_trace::{CallKind, Direction, HostMemory, OpKind, Shape};

use super::events::Event;
use super::memo::Memo;
use super::stats::Key;
use crate::import::error::Result;

/// What an event on a stream did. Anything but a kernel, a copy or a memset, such as a whole
/// graph's run, is an envelope.
pub fn op_kind(event: &Event<'_>, shapes: &mut Memo<Shape>) -> Result<OpKind> {
    match event.stats.bytes(Key::KernelDetails) {
        Some(details) => shapes.get(details, |list| Ok(shape(list))).map(OpKind::Kernel),
        None => Ok(kind_of_non_kernel(event)),
    }
}

fn kind_of_non_kernel(event: &Event<'_>) -> OpKind {
    let (name, stats) = (&*event.metadata.name, &event.stats);
    let details = stats.text(Key::MemcpyDetails).or_else(|| stats.text(Key::MemsetDetails));
    let bytes =
        details.as_ref().and_then(|list| number(list, "size").or(number(list, "num_bytes")));
    let bytes = bytes.unwrap_or(0);
    if stats.has(Key::MemsetDetails) || name.starts_with("Memset") {
        OpKind::Memset { bytes }
    } else if details.is_some() || name.starts_with("Memcpy") {
        copy(name, &details.unwrap_or_default(), bytes)
    } else {
        OpKind::Envelope
    }
}

/// Whether an event on a stream that has no details stands for the program's work. Others are such
/// things as allocations and the profiler's own overhead, which an envelope would count as work.
pub fn is_work(event: &Event<'_>) -> bool {
    let name = event.metadata.name.to_ascii_lowercase();
    name.contains("graph") || event.stats.has(Key::HloOp) || event.stats.has(Key::TfOp)
}

/// What a host event with a correlation ID did, by the details of what it launched.
pub fn call_kind(event: &Event<'_>) -> CallKind {
    if event.stats.has(Key::KernelDetails) {
        return CallKind::Kernel;
    }
    let copy = event.stats.text(Key::MemcpyDetails).unwrap_or_default();
    match kind_of_non_kernel(event) {
        OpKind::Kernel(_) => CallKind::Kernel,
        OpKind::Copy { .. } if value(&copy, "async") == Some("0") => CallKind::BlockingCopy,
        OpKind::Copy { .. } => CallKind::Copy,
        OpKind::Memset { .. } => CallKind::Memset,
        OpKind::Envelope => CallKind::Other,
    }
}

fn value<'a>(list: &'a str, key: &str) -> Option<&'a str> {
    list.split_ascii_whitespace().find_map(|pair| pair.strip_prefix(key)?.strip_prefix(':'))
}

fn number<T: FromStr>(list: &str, key: &str) -> Option<T> {
    value(list, key)?.parse().ok()
}

fn shape(list: &str) -> Shape {
    let dimensions = |text: &str| {
        let mut sizes = text.split(',');
        [(); 3].map(|()| sizes.next().and_then(|size| size.parse().ok()).unwrap_or(0))
    };
    let mut shape = Shape::default();
    for (key, value) in list.split_ascii_whitespace().filter_map(|pair| pair.split_once(':')) {
        match key {
            "grid" => shape.grid = dimensions(value),
            "block" => shape.block = dimensions(value),
            "regs" => shape.registers = value.parse().unwrap_or(0),
            // Old TensorFlow writes `shm`, and ROCm `group_mem`.
            "static_shared" | "dynamic_shared" | "shm" | "group_mem" => {
                shape.shared_bytes = shape.shared_bytes.saturating_add(value.parse().unwrap_or(0));
            }
            _ => {}
        }
    }
    shape
}

fn copy(name: &str, list: &str, bytes: u64) -> OpKind {
    let direction = match name.strip_prefix("Memcpy") {
        Some("H2D") => Direction::HostToDevice,
        Some("D2H") => Direction::DeviceToHost,
        Some("D2D") => Direction::DeviceToDevice,
        Some("H2H") => Direction::HostToHost,
        Some("P2P") => Direction::Peer,
        _ => Direction::Unknown,
    };
    let sides = [value(list, "kind_src"), value(list, "kind_dst")];
    let host_memory = if sides.contains(&Some("pageable")) {
        HostMemory::Pageable
    } else if sides.contains(&Some("pinned")) {
        HostMemory::Pinned
    } else {
        HostMemory::Unknown
    };
    let peer = number(list, "dest").filter(|_| direction == Direction::Peer);
    OpKind::Copy { bytes, direction, host_memory, peer }
}
