//! The planes of GPUs.

use kernscope_trace::{DeviceTime, Op, OpKind};

use super::events::{self, Event};
use super::memo::Memo;
use super::plane::Plane;
use super::stats::Key;
use super::{Importer, details};
use crate::import::error::Result;
use crate::import::model::{GPU, gpu_properties};

impl Importer {
    pub(super) fn gpu(&mut self, plane: &Plane<'_>, ordinal: u32) -> Result<()> {
        let stats = plane.own_stats();
        let is_export = self.is_export;
        if stats.bytes(Key::DeviceVendor) == Some(b"AMD") {
            self.trace.sources[GPU.index()] = "roctracer".into();
        }
        let source = stats.text(Key::Source).filter(|_| is_export);
        let backend = source.map_or(Ok(GPU), |source| self.trace.backend(&source))?;
        let device = self.trace.device(0, backend, ordinal)?;
        let info = &mut self.trace.devices[device.index()].info;
        info.name = stats.text(Key::GpuDeviceName).unwrap_or_default().into();
        info.memory_bytes = stats.int(Key::MemorySize);
        let capability = stats.int(Key::ComputeCapMajor).zip(stats.int(Key::ComputeCapMinor));
        info.properties = gpu_properties(capability, stats.int(Key::CoreCount));

        let mut shapes = Memo::default();
        for line in &plane.lines {
            // XProf derives the other lines from these.
            let Some(title) = line.name.strip_prefix("Stream #") else { continue };
            let number = title.split(|c: char| !c.is_ascii_digit()).next();
            let stream = number.and_then(|number| number.parse().ok()).unwrap_or(line.id);
            line.reserve(&mut self.trace.devices[device.index()].ops);
            events::try_for_each(plane, line, |event| {
                if is_export && super::is_display_only(event) {
                    return Ok(());
                }
                let kind = details::op_kind(event, &mut shapes)?;
                if kind == OpKind::Envelope && !is_export && !details::is_work(event) {
                    self.trace.skip(&event.metadata.name, 1);
                    return Ok(());
                }
                // What we export has its launch scope in `tf_op` too.
                let has_origin = !is_export && kind != OpKind::Envelope;
                let origin =
                    if has_origin { self.origins.of(event, &mut self.trace.names)? } else { None };
                let name = event.metadata.name_id(&mut self.trace.names)?;
                let correlation = event.stats.int(Key::CorrelationId);
                let time = time(event);
                self.trace.push_op(Op { device, stream, correlation, name, kind, time, origin });
                Ok(())
            })?;
        }
        Ok(())
    }
}

pub fn time(event: &Event<'_>) -> Option<DeviceTime> {
    let time =
        DeviceTime { start_ns: event.start_ns?, duration_ns: event.duration_ns?, shift_ns: 0 };
    // Our own exporter writes this stat.
    (event.stats.int(Key::Untimed) != Some(1)).then_some(time)
}
