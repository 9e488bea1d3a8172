//! XLA's traces, from JAX and TensorFlow.

mod details;
mod device;
mod events;
mod framework;
mod host;
mod memo;
mod message;
mod origins;
mod plane;
mod pool;
mod space;
mod stat_names;
mod stats;
mod table;
mod thunks;
mod wire;

use std::path::Path;

use kernscope_trace::Producer;

use self::events::Event;
use self::message::Message;
use self::origins::Origins;
use self::plane::Plane;
use self::space::Space;
use self::stat_names::StatNames;
use self::stats::Key;
use self::thunks::Thunks;
use self::wire::{Field, Header};
use super::content::Content;
use super::error::{Problem, Result};
use super::limits;
use super::model::Trace;
use super::progress::ProgressMeter;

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
    let Ok(outline) = Message::InMemory(wire::bytes(head, 1)).outline(plane::LINES) else {
        return false;
    };
    Plane::new(&outline, &StatNames::new(&outline))
        .is_ok_and(|plane| plane.own_stats().bytes(Key::Exporter) == Some(b"kernscope"))
}

pub(super) fn read(path: &Path, content: &mut Content<'_>, meter: &ProgressMeter) -> Result<Trace> {
    let mut importer = Importer { trace: Trace::new(Producer::Xla), ..Importer::default() };
    let mut space = Space::open(path, content, meter)?;
    let mut is_first = true;
    loop {
        let head = space.head()?;
        if head.is_empty() {
            break;
        }
        let Some(header) = Header::of(head) else {
            importer.trace.incomplete = true;
            break;
        };
        // A copy in text mode turns each byte of a long length into U+FFFD.
        let is_garbled = head[1..].starts_with("\u{fffd}".as_bytes());
        if header.content_len > limits::PLANE_BYTES {
            let held = space.skip(limits::PLANE_BYTES + 1)?;
            if held > limits::PLANE_BYTES {
                return Err(Problem::PlaneTooLarge);
            } else if is_first {
                return Err(Problem::DamagedXSpace);
            }
            importer.trace.incomplete = true;
            break;
        }
        space.skip(header.len as u64)?;
        let field = space.take(header.content_len)?;
        importer.trace.incomplete |= (field.len() as u64) < header.content_len;
        if is_first && is_garbled && importer.trace.incomplete {
            return Err(Problem::DamagedXSpace);
        }
        is_first = false;
        match header.number {
            1 => {
                let outline = field.outline(plane::LINES)?;
                importer.plane(&Plane::new(&outline, &StatNames::new(&outline))?)?;
            }
            2 | 3 => {
                let who = if importer.is_export { "kernscope" } else { "XLA's profiler" };
                importer.trace.quote(who, &text(field)?);
            }
            4 => importer.trace.common.host = text(field)?,
            _ => {}
        }
    }
    let Importer { mut trace, origins, thunks, .. } = importer;
    trace.incomplete |= content.is_damaged();
    thunks.finish(&mut trace)?;
    origins.resolve(&mut trace)?;
    Ok(trace)
}

fn text(field: Message<'_>) -> Result<String> {
    Ok(String::from_utf8_lossy(field.peek(field.len(), &mut Vec::new())?).into())
}

/// Whether `kernscope export` added the event for viewers only, so that it is no scope or operation.
fn is_display_only(event: &Event<'_>) -> bool {
    event.stats.int(Key::Aside) == Some(1)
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
        self.is_export = stats.bytes(Key::Producer) == Some(b"kernscope");
        if let Some(pid) = stats.int(Key::ProcessId) {
            self.trace.processes.entry(0).or_default().pid = pid;
        }
        if let Some(rank) = stats.int(Key::Rank).filter(|_| self.is_export) {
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
                self.trace.epoch_ns = stats.int(Key::ProfileStartTime).unwrap_or(0) as i64;
            }
            (name, _) if name.starts_with("/host:") => self.host(plane)?,
            _ if plane.lines.is_empty() => {}
            (name, _) => {
                let mut count = 0;
                for line in &plane.lines {
                    events::try_for_each(plane, line, |_| {
                        count += 1;
                        Ok(())
                    })?;
                }
                self.trace.skip(&format!("the plane {name}"), count);
            }
        }
        self.trace.damaged += plane.damaged();
        Ok(())
    }
}
