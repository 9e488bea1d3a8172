//! XLA's traces, from JAX and TensorFlow. One plane is in memory at a time.

mod ahead;
mod details;
mod device;
mod framework;
mod host;
mod origins;
mod plane;
mod pool;
mod thunks;
mod wire;

use std::io::{self, Read};

use kernscope_trace::Producer;

use self::origins::Origins;
use self::plane::{Event, Plane};
use self::thunks::Thunks;
use self::wire::Field;
use super::content::Content;
use super::error::{Problem, Result};
use super::limits;
use super::model::Trace;

/// Protobuf has no magic number, so this looks for a first plane with a name that XLA would give it.
pub(super) fn recognize(head: &[u8]) -> bool {
    let is_text = |field: &(u64, Field<'_>)| matches!(field, (2..=4, Field::Bytes(_)));
    let Some((1, Field::Bytes(plane) | Field::Cut(plane))) =
        wire::fields(head).find(|field| !is_text(field))
    else {
        return false;
    };
    let name = wire::text(plane, 2);
    ["/host:", "/device:", "Task Environment", "#Chip"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// Whether `kernscope export` wrote the file that begins with `head`.
pub(super) fn is_export(head: &[u8]) -> bool {
    Plane::new(wire::bytes(head, 1))
        .is_ok_and(|plane| plane.own_stats().bytes("exporter") == Some(b"kernscope"))
}

pub(super) fn read(content: &mut Content<'_>) -> Result<Trace> {
    let mut importer = Importer { trace: Trace::new(Producer::Xla), ..Importer::default() };
    let mut bytes = Vec::new();
    let mut is_first = true;
    loop {
        // A key and a length take at most ten bytes each.
        let head = content.peek(20)?;
        if head.is_empty() {
            break;
        }
        let Some((number, header_len, len)) = header(head) else {
            importer.trace.incomplete = true;
            break;
        };
        // A copy in text mode turns each byte of a long length into U+FFFD.
        let is_garbled = head[1..].starts_with("\u{fffd}".as_bytes());
        if len > limits::PLANE_BYTES {
            let held = io::copy(&mut content.take(limits::PLANE_BYTES + 1), &mut io::sink())?;
            if held > limits::PLANE_BYTES {
                return Err(Problem::PlaneTooLarge);
            } else if is_first {
                return Err(Problem::DamagedXSpace);
            }
            importer.trace.incomplete = true;
            break;
        }
        io::copy(&mut content.take(header_len), &mut io::sink())?;
        bytes.clear();
        importer.trace.incomplete |= (content.take(len).read_to_end(&mut bytes)? as u64) < len;
        if is_first && is_garbled && importer.trace.incomplete {
            return Err(Problem::DamagedXSpace);
        }
        is_first = false;
        match number {
            1 => importer.plane(&Plane::new(&bytes)?)?,
            2 | 3 => {
                let who = if importer.is_export { "kernscope" } else { "XLA's profiler" };
                importer.trace.quote(who, &String::from_utf8_lossy(&bytes));
            }
            4 => importer.trace.common.host = String::from_utf8_lossy(&bytes).into(),
            _ => {}
        }
    }
    let Importer { mut trace, origins, thunks, .. } = importer;
    trace.incomplete |= content.is_damaged();
    thunks.finish(&mut trace)?;
    origins.resolve(&mut trace)?;
    Ok(trace)
}

/// A top-level field's number, the length of its key and size, and the length of the rest.
fn header(head: &[u8]) -> Option<(u64, u64, u64)> {
    let mut rest = head;
    let key = wire::varint(&mut rest).filter(|key| key >> 3 != 0)?;
    let (number, len) = match key & 7 {
        wire::DELIMITED => (key >> 3, wire::varint(&mut rest)?),
        wire::VARINT => wire::varint(&mut rest).map(|_| (0, 0))?,
        wire::FIXED_64 => (0, 8),
        wire::FIXED_32 => (0, 4),
        _ => return None,
    };
    Some((number, (head.len() - rest.len()) as u64, len))
}

/// Whether `kernscope export` added the event for viewers only, so that it is no scope or operation.
fn is_display_only(event: &Event<'_>) -> bool {
    event.stats.int("aside") == Some(1)
}

#[derive(Default)]
struct Importer {
    trace: Trace,
    origins: Origins,
    thunks: Thunks,
    next_step: u64,
    /// Whether kernscope wrote the current plane.
    is_export: bool,
}

impl Importer {
    fn plane(&mut self, plane: &Plane<'_>) -> Result<()> {
        let stats = plane.own_stats();
        self.is_export = stats.bytes("producer") == Some(b"kernscope");
        if let Some(pid) = stats.int("process_id") {
            self.trace.processes.entry(0).or_default().pid = pid;
        }
        if let Some(rank) = stats.int("rank").filter(|_| self.is_export) {
            self.trace.common.rank = rank.try_into().ok();
        }
        let gpu = plane
            .name
            .strip_prefix("/device:GPU:")
            .and_then(|rest| rest.split(' ').next()?.parse().ok());
        match (&*plane.name, gpu) {
            (_, Some(ordinal)) => self.gpu(plane, ordinal)?,
            ("/host:metadata", _) => self.origins.add_protos(plane),
            // Where this is given, the lines' times are relative to it.
            ("Task Environment", _) => {
                self.trace.epoch_ns = stats.int("profile_start_time").unwrap_or(0) as i64;
            }
            (name, _) if name.starts_with("/host:") => self.host(plane)?,
            _ if plane.lines.is_empty() => {}
            (name, _) => {
                let events = plane.lines.iter().map(|line| plane.events(line).count() as u64);
                self.trace.skip(&format!("the plane {name}"), events.sum());
            }
        }
        self.trace.damaged += plane.damaged();
        Ok(())
    }
}
