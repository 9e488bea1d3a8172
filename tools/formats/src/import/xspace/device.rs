//! The planes of GPUs.

use kernscope_trace::{DeviceTime, Op, OpKind};

use super::plane::{Event, Plane};
use super::{Importer, ahead, details};
use crate::import::error::Result;
use crate::import::model::{GPU, gpu_properties};

impl Importer {
    pub(super) fn gpu(&mut self, plane: &Plane<'_>, ordinal: u32) -> Result<()> {
        let stats = plane.own_stats();
        let is_export = self.is_export;
        if stats.bytes("device_vendor") == Some(b"AMD") {
            self.trace.sources[GPU.index()] = "roctracer".into();
        }
        let source = stats.text("source").filter(|_| is_export);
        let backend = source.map_or(Ok(GPU), |source| self.trace.backend(&source))?;
        let device = self.trace.device(0, backend, ordinal)?;
        let info = &mut self.trace.devices[device.index()].info;
        info.name = stats.text("gpu_device_name").unwrap_or_default().into();
        info.memory_bytes = stats.int("memory_size");
        let capability = stats.int("compute_cap_major").zip(stats.int("compute_cap_minor"));
        info.properties = gpu_properties(capability, stats.int("core_count"));

        for line in &plane.lines {
            // XProf derives the other lines from these.
            let Some(title) = line.name.strip_prefix("Stream #") else { continue };
            let number = title.split(|c: char| !c.is_ascii_digit()).next();
            let stream = number.and_then(|number| number.parse().ok()).unwrap_or(line.id);
            let events = plane
                .events(line)
                .filter(|event| !(is_export && super::is_display_only(event)))
                .map(|event| (details::op_kind(&event), event));
            ahead::try_for_each(events, |&(kind, ref event)| {
                if kind == OpKind::Envelope && !is_export && !details::is_work(event) {
                    self.trace.skip(&event.metadata.name, 1);
                    return Ok(());
                }
                // What we export has its launch scope in `tf_op` too.
                let has_origin = !is_export && kind != OpKind::Envelope;
                let origin =
                    if has_origin { self.origins.of(event, &mut self.trace.names)? } else { None };
                let name = event.metadata.name_id(&mut self.trace.names)?;
                let correlation = event.stats.int("correlation_id");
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
    (event.stats.int("untimed") != Some(1)).then_some(time)
}
