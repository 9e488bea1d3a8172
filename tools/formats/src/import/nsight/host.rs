//! CUDA calls and allocations.

use std::collections::hash_map::Entry;

use kernscope_trace::{Memory, MemoryAction, Outcome, ThreadId};
use rustc_hash::FxHashMap;

use super::{Importer, RUNTIME, process_of, thread};
use crate::import::api;
use crate::import::error::Result;
use crate::import::model::{EventKind, GPU, OPEN};

const MEMORY: &str = "CUDA_GPU_MEMORY_USAGE_EVENTS";

impl Importer<'_> {
    /// The calls of the runtime and of the driver are in one table.
    pub(super) fn calls(&mut self) -> Result<()> {
        let Self { database, strings, trace } = self;
        let columns = ["start", "end", "globalTid", "correlationId", "nameId", "returnValue"];
        let mut functions = FxHashMap::default();
        database.rows(RUNTIME, columns, |[start, end, tid, correlation, name, status]| {
            let Some(start_ns) = start.int() else {
                trace.damaged += 1;
                return Ok(());
            };
            let (name, kind) = match functions.entry(name.bits()) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    let name = api::unversioned(strings.name(name));
                    *new.insert((trace.names.intern(name)?, api::kind(name)))
                }
            };
            let kind = EventKind::Call {
                backend: GPU,
                correlation: correlation.bits().unwrap_or_else(|| trace.synthetic_correlation()),
                kind,
                outcome: if status.bits().unwrap_or(0) == 0 {
                    Outcome::Done
                } else {
                    Outcome::Failed
                },
            };
            let thread = thread(trace, tid.bits().unwrap_or(0))?;
            trace.push(thread, (start_ns, end.int().unwrap_or(OPEN)), name, kind);
            Ok(())
        })
    }

    /// An allocation names no thread, only the call that made it. So this follows `calls`.
    pub(super) fn memory(&mut self) -> Result<()> {
        let Self { database, trace, .. } = self;
        if !database.has(MEMORY) {
            return Ok(());
        }
        let mut callers = FxHashMap::default();
        for (id, thread) in (0..).map(ThreadId).zip(&trace.threads) {
            for event in &thread.events {
                if let EventKind::Call { correlation, .. } = event.kind {
                    callers.insert((thread.process, correlation), id);
                }
            }
        }
        let columns = [
            "start",
            "globalPid",
            "deviceId",
            "address",
            "bytes",
            "memKind",
            "memoryOperationType",
            "correlationId",
        ];
        database.rows(MEMORY, columns, |row| {
            let [start, pid, ordinal, address, bytes, kind, operation, correlation] = row;
            let Some(time_ns) = start.int() else {
                trace.damaged += 1;
                return Ok(());
            };
            let process = process_of(pid.bits().unwrap_or(0));
            let on_host = super::device::host_memory(kind).is_some();
            let device = (!on_host).then(|| trace.device(process, GPU, ordinal.int().unwrap_or(0)));
            let memory = Memory {
                time_ns,
                device: device.transpose()?,
                action: if operation.int() == Some(0) {
                    MemoryAction::Allocate
                } else {
                    MemoryAction::Free
                },
                address: address.bits().unwrap_or(0),
                bytes: bytes.int().unwrap_or(0),
                ..Memory::default()
            };
            let caller = correlation.bits().and_then(|id| callers.get(&(process, id)).copied());
            let thread = caller.map_or_else(|| trace.thread(process, 0), Ok)?;
            trace.push_memory(thread, memory);
            Ok(())
        })
    }
}
