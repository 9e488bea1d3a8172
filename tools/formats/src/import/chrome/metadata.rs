//! What a Chrome trace says about its producer, job, processes, threads and devices.

use kernscope_trace::{Device, Producer};
use rustc_hash::FxHashMap;

use super::event::RawEvent;
use super::json::Value;
use crate::import::model::{GPU, Trace, gpu_properties};

/// It may come before or after the events that it describes.
#[derive(Default)]
pub struct Metadata {
    /// The producer that the events have shown, unless the file is Kineto's or an export.
    pub producer: Producer,
    /// Whether the file has a key or an event that only Kineto writes.
    pub is_kineto: bool,
    /// Whether `kernscope export` wrote the file.
    pub is_export: bool,
    /// In an export, these say what the original lacked.
    labels: Vec<String>,
    devices: FxHashMap<u32, Device>,
    thread_names: FxHashMap<(u64, u64), String>,
}

impl Metadata {
    /// Takes a member of the top-level object.
    pub fn member(&mut self, key: &[u8], value: Value<'_>, trace: &mut Trace) {
        self.is_kineto |=
            matches!(key, b"schemaVersion" | b"deviceProperties" | b"distributedInfo");
        match key {
            b"baseTimeNanoseconds" => trace.epoch_ns = value.int().unwrap_or(0),
            b"exporter" => self.is_export = value.raw() == b"kernscope",
            b"viztracer_metadata" => self.producer = Producer::VizTracer,
            b"host_name" => trace.common.host = value.text().into(),
            b"distributedInfo" => {
                let [rank, world_size] = value.fields(["rank", "world_size"]);
                (trace.common.rank, trace.common.world_size) = (rank.int(), world_size.int());
            }
            b"deviceProperties" => {
                self.devices = value.elements().into_iter().filter_map(device).collect()
            }
            b"WARNING" | b"ERROR" => {
                for message in value.elements() {
                    trace.quote("Kineto", &message.text());
                }
            }
            _ => {}
        }
    }

    /// Takes an `M` event.
    pub fn event(&mut self, event: &RawEvent<'_>, trace: &mut Trace) {
        let [name, rank] = event.args.fields(["name", "rank"]);
        match event.name.raw() {
            b"thread_name" => {
                self.thread_names.insert(event.track(), name.text().trim().into());
            }
            b"process_labels" => self.labels.push(event.args.fields(["labels"])[0].text().into()),
            b"process_name" => {
                if name.raw() == b"/host:CPU" || name.raw().starts_with(b"/device:") {
                    self.producer = Producer::Xla;
                }
                let process = trace.processes.entry(event.track().0).or_default();
                (process.name, process.rank) = (name.text().into(), rank.int());
            }
            _ => {}
        }
    }

    pub fn apply(mut self, trace: &mut Trace) {
        let producer = match self.producer {
            _ if self.is_export => Producer::Kernscope,
            _ if self.is_kineto => Producer::PyTorch,
            other => other,
        };
        trace.common.producer = producer.name().into();
        if producer == Producer::Xla {
            let note = "This JSON is XLA's copy for viewers, and was read as host scopes only. For \
                        device operations, give the .xplane.pb file beside it.";
            trace.note(note.into());
        }
        if self.is_export {
            // What an export adds for viewers repeats its other events.
            trace.skipped.clear();
            for label in &self.labels {
                trace.quote("kernscope", label);
            }
        }
        for thread in &mut trace.threads {
            if let Some(name) = self.thread_names.remove(&(thread.process, thread.info.os_id)) {
                thread.info.name = name;
            }
        }
        // ROCm numbers a kernel's device after the CPUs, and its list of devices from 0. Where all
        // in the list are one model, it doesn't matter which is meant.
        let first = self.devices.values().next();
        let only_model =
            first.filter(|first| self.devices.values().all(|other| other.name == first.name));
        for device in trace.devices.iter_mut().filter(|device| device.info.backend == GPU) {
            let ordinal = device.info.ordinal;
            if let Some(info) = self.devices.get(&ordinal).or(only_model) {
                device.info = Device { ordinal, ..info.clone() };
            }
        }
    }
}

fn device(properties: Value<'_>) -> Option<(u32, Device)> {
    let keys = ["id", "name", "totalGlobalMem", "computeMajor", "computeMinor", "numSms"];
    let [id, name, memory, major, minor, multiprocessors] = properties.fields(keys);
    let device = Device {
        backend: GPU,
        ordinal: id.int()?,
        name: name.text().into(),
        memory_bytes: memory.int(),
        properties: gpu_properties(major.int().zip(minor.int()), multiprocessors.int()),
    };
    Some((device.ordinal, device))
}
