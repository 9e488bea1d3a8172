//! The sink of one process, which defines each thing when it is first used.

use kernscope_trace::{
    Backend, BackendId, DeviceId, DeviceTime, HostEvent, Operator, Origin, OriginId, OriginPart,
    Record, ScopeId, Sink, Site, SiteId, SiteKind, StackId, StringId, ThreadId, Value,
    unpack_arguments,
};
use rustc_hash::FxHashMap;

use super::frames::StackTable;
use crate::import::error::Result;
use crate::import::limits;
use crate::import::model::{LocationId, ScopeIds, SiteKey, SpanPathId, Trace};
use crate::import::names::next_id;
use crate::import::python::PythonFrame;

/// Its methods take IDs of the whole [`Trace`], and return those of the process.
pub struct ProcessSink<'a> {
    pub trace: &'a Trace,
    sink: &'a mut dyn Sink,
    strings: FxHashMap<StringId, StringId>,
    backends: FxHashMap<BackendId, BackendId>,
    devices: FxHashMap<DeviceId, DeviceId>,
    origins: FxHashMap<OriginId, OriginId>,
    sites: FxHashMap<SiteKey, SiteId>,
    scopes: ScopeIds,
    /// The IDs to give scopes, if only ranges are emitted. Counting would give them other ones.
    earlier_scopes: Option<&'a ScopeIds>,
    span_paths: FxHashMap<SpanPathId, ScopeId>,
    argument_keys: FxHashMap<&'a str, StringId>,
    stacks: StackTable<'a>,
    spans: u64,
}

impl<'a> ProcessSink<'a> {
    /// With `earlier_scopes`, it [takes only ranges](Self::takes_only_ranges).
    pub fn new(
        trace: &'a Trace,
        sink: &'a mut dyn Sink,
        earlier_scopes: Option<&'a ScopeIds>,
    ) -> Self {
        Self {
            trace,
            sink,
            strings: FxHashMap::default(),
            backends: FxHashMap::default(),
            devices: FxHashMap::default(),
            origins: FxHashMap::default(),
            sites: FxHashMap::default(),
            scopes: FxHashMap::default(),
            earlier_scopes,
            span_paths: [(SpanPathId::ROOT, ScopeId::ROOT)].into_iter().collect(),
            argument_keys: FxHashMap::default(),
            stacks: StackTable::default(),
            spans: 0,
        }
    }

    /// Whether to leave out everything but the user's ranges, steps and spans.
    pub fn takes_only_ranges(&self) -> bool {
        self.earlier_scopes.is_some()
    }

    pub fn into_scope_ids(self) -> ScopeIds {
        self.scopes
    }

    #[inline]
    pub fn record(&mut self, record: Record) {
        self.sink.record(record);
    }

    #[inline]
    pub fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        self.sink.host(thread, self.unix_ns(time_ns), event);
    }

    #[inline]
    pub fn operator(&mut self, run: &Operator) {
        self.sink.operator(run);
    }

    pub fn unix_ns(&self, time_ns: i64) -> i64 {
        time_ns.saturating_add(self.trace.epoch_ns)
    }

    pub fn shifted(&self, time: Option<DeviceTime>) -> Option<DeviceTime> {
        time.map(|time| DeviceTime { shift_ns: self.trace.epoch_ns, ..time })
    }

    pub fn next_span_id(&mut self) -> u64 {
        self.spans += 1;
        self.spans
    }

    /// Reports the `packed` arguments of the range that has just begun.
    pub fn arguments(&mut self, thread: ThreadId, time_ns: i64, packed: StringId) {
        for (key, text) in unpack_arguments(self.trace.names.get(packed)) {
            let id = self.next_string_id();
            if self.argument_keys.len() >= limits::ARGUMENT_KEYS
                && !self.argument_keys.contains_key(key)
            {
                continue;
            }
            let key = *self.argument_keys.entry(key).or_insert_with(|| {
                self.sink.record(Record::String(id, key.into()));
                id
            });
            let number = text.parse().ok().filter(|number: &i64| number.to_string() == text);
            self.host(
                thread,
                time_ns,
                HostEvent::Arg(key, number.map_or(Value::Text(text), Value::Int)),
            );
        }
    }

    // The trace's tables are within their limits, so no ID of a string, back end or device can
    // reach `MAX_ID`.

    fn next_string_id(&self) -> StringId {
        StringId((self.strings.len() + self.argument_keys.len()) as u32)
    }

    #[inline]
    pub fn string(&mut self, name: StringId) -> StringId {
        self.strings.get(&name).copied().unwrap_or_else(|| self.define_string(name))
    }

    #[cold]
    fn define_string(&mut self, name: StringId) -> StringId {
        let id = self.next_string_id();
        self.strings.insert(name, id);
        self.record(Record::String(id, self.trace.names.get(name).into()));
        id
    }

    #[inline]
    pub fn backend(&mut self, backend: BackendId) -> BackendId {
        self.backends.get(&backend).copied().unwrap_or_else(|| self.define_backend(backend))
    }

    #[cold]
    fn define_backend(&mut self, backend: BackendId) -> BackendId {
        let id = BackendId(self.backends.len() as u32);
        self.backends.insert(backend, id);
        let source = self.trace.sources[backend.index()].clone();
        self.record(Record::Backend(id, Backend { source, unavailable: None }));
        id
    }

    #[inline]
    pub fn device(&mut self, device: DeviceId) -> DeviceId {
        self.devices.get(&device).copied().unwrap_or_else(|| self.define_device(device))
    }

    #[cold]
    fn define_device(&mut self, device: DeviceId) -> DeviceId {
        let id = DeviceId(self.devices.len() as u32);
        self.devices.insert(device, id);
        let device = &self.trace.devices[device.index()];
        let mut info = Box::new(device.info.clone());
        info.backend = self.backend(info.backend);
        self.record(Record::Device(id, info));
        for (&stream, name) in &device.streams {
            self.record(Record::Stream { device: id, stream, name: name.clone() });
        }
        id
    }

    #[inline(always)]
    pub fn scope(&mut self, parent: ScopeId, key: SiteKey) -> Result<ScopeId> {
        match self.scopes.get(&(parent, key)) {
            Some(&id) => Ok(id),
            None => self.define_scope(parent, key),
        }
    }

    #[cold]
    fn define_scope(&mut self, parent: ScopeId, key: SiteKey) -> Result<ScopeId> {
        let id = match self.earlier_scopes {
            // The first pass defined every path that ranges alone can make.
            Some(earlier) => earlier[&(parent, key)],
            None => ScopeId(next_id(self.scopes.len() + 1, "scopes")?),
        };
        self.scopes.insert((parent, key), id);
        // There are fewer sites than scopes.
        let next_site = SiteId(self.sites.len() as u32);
        let site = *self.sites.entry(key).or_insert_with(|| {
            let text = |name| self.trace.names.get(name).to_owned();
            let location = self.trace.locations.get(key.location.0);
            let site = Site {
                name: text(key.name),
                domain: text(location.domain),
                category: text(location.category),
                file: text(location.file),
                line: location.line,
                kind: key.kind,
                ..Site::default()
            };
            self.sink.record(Record::Site(next_site, Box::new(site)));
            next_site
        });
        self.record(Record::Scope { id, parent, site });
        Ok(id)
    }

    pub fn stack(&mut self, caller: StackId, frame: PythonFrame<'a>) -> Result<StackId> {
        self.stacks.call(caller, frame, self.sink)
    }

    /// The recursion is no deeper than [`limits::RANGE_DEPTH`].
    pub fn span_path(&mut self, path: SpanPathId) -> Result<ScopeId> {
        if let Some(&scope) = self.span_paths.get(&path) {
            return Ok(scope);
        }
        let &(parent, name, location) = self.trace.span_paths.get(path.0);
        let parent = self.span_path(parent)?;
        let scope = self.scope(parent, SiteKey { name, location, kind: SiteKind::User })?;
        self.span_paths.insert(path, scope);
        Ok(scope)
    }

    /// `None` if nothing is known of where the op was built.
    pub fn origin(&mut self, origin: OriginId) -> Result<Option<OriginId>> {
        let known = &self.trace.origins[origin.index()];
        if known.parts.is_empty() {
            return Ok(None);
        }
        if let Some(&id) = self.origins.get(&origin) {
            return Ok(Some(id));
        }
        let mut parts = Vec::with_capacity(known.parts.len());
        for part in &known.parts {
            let scope = part.path.iter().try_fold(ScopeId::ROOT, |parent, &name| {
                self.scope(
                    parent,
                    SiteKey { name, location: LocationId::NONE, kind: SiteKind::User },
                )
            })?;
            let names = &self.trace.names;
            let stack =
                part.functions.iter().try_fold(StackId::ROOT, |caller, &(name, file, line)| {
                    self.stack(caller, PythonFrame::new(names.get(name), names.get(file), line))
                })?;
            parts.push(OriginPart { scope, stack, ..part.rest.clone() });
        }
        let id = OriginId(self.origins.len() as u32);
        self.origins.insert(origin, id);
        let origin = Origin {
            program: known.program.clone(),
            op: known.op.clone(),
            parts,
            work: Vec::new(),
        };
        self.record(Record::Origin(id, Box::new(origin)));
        Ok(Some(id))
    }
}
