//! Copies entries of the process's tables into a trace, each just before its first use.

use kernscope_trace::{
    Address, BackendId, Call, DeviceId, IdSet, OriginId, Record, ScopeId, Sink, SiteId, StackId,
    StringId,
};

use crate::backend::catalog;
use crate::table::{folding, name, origin, scope, site, stack};

/// A sink, and what has been defined in it.
pub(crate) struct Defining<S> {
    pub sink: S,
    strings: IdSet,
    sites: IdSet,
    scopes: IdSet,
    origins: IdSet,
    backends: IdSet,
    devices: IdSet,
    stacks: DefinedStacks,
    /// The notes on folded names that have been written.
    explanations: Vec<String>,
}

#[derive(Default)]
struct DefinedStacks {
    stacks: IdSet,
    frames: IdSet,
    binaries: IdSet,
}

impl<S: Sink> Defining<S> {
    pub fn new(sink: S) -> Self {
        let [strings, sites, scopes, origins, backends, devices] = Default::default();
        let (stacks, explanations) = Default::default();
        Self { sink, strings, sites, scopes, origins, backends, devices, stacks, explanations }
    }

    /// Has everything defined again before its next use, for a new part of the trace.
    pub fn forget_definitions(&mut self) {
        let Self {
            sink: _,
            strings,
            sites,
            scopes,
            origins,
            backends,
            devices,
            stacks,
            explanations,
        } = self;
        explanations.clear();
        *stacks = DefinedStacks::default();
        for defined in [strings, sites, scopes, origins, backends, devices] {
            *defined = IdSet::default();
        }
    }

    #[inline(always)]
    pub fn scope(&mut self, id: ScopeId) {
        if !self.scopes.contains(id.0) {
            self.define_scope(id);
        }
    }

    #[cold]
    fn define_scope(&mut self, id: ScopeId) {
        self.scopes.insert(id.0);
        if id != ScopeId::ROOT {
            let (parent, site) = (scope::parent(id), scope::site(id));
            self.scope(parent);
            self.site(site);
            self.sink.record(Record::Scope { id, parent, site });
        }
    }

    pub fn site(&mut self, id: SiteId) {
        if self.sites.insert(id.0) {
            self.sink.record(Record::Site(id, Box::new(site::describe(id))));
            if let Some(note) =
                folding::explain(id).filter(|note| !self.explanations.contains(note))
            {
                self.explanations.push(note.clone());
                self.sink.record(Record::Note(note));
            }
        }
    }

    pub fn string(&mut self, id: StringId) {
        if self.strings.insert(id.0) {
            self.sink.record(Record::String(id, name::by_id(id).to_string()));
        }
    }

    fn origin(&mut self, id: Option<OriginId>) {
        if let Some(id) = id.filter(|id| self.origins.insert(id.0)) {
            let origin = origin::get(id).cloned().unwrap_or_default();
            for part in &origin.parts {
                self.scope(part.scope);
            }
            for built in &origin.work {
                self.scope(built.scope);
            }
            self.sink.record(Record::Origin(id, Box::new(origin)));
        }
    }

    /// Defines a stack, after its callers.
    pub fn stack(&mut self, mut id: StackId) {
        let mut missing = Vec::new();
        while self.stacks.stacks.insert(id.0)
            && let Some((parent, frame, native)) = stack::get(id)
        {
            missing.push((id, parent, frame, native));
            id = parent;
        }
        while let Some((id, parent, frame, native)) = missing.pop() {
            let stack::NativeFrame { binary, address } = native;
            if self.stacks.binaries.insert(binary.0) {
                self.sink.record(Record::Binary(binary, Box::new(stack::binary(binary))));
            }
            if self.stacks.frames.insert(frame.0) {
                let unresolved = Address { binary, address, frames: Vec::new() };
                self.sink.record(Record::Address(frame, unresolved));
            }
            self.sink.record(Record::Stack { id, parent, frame });
        }
    }

    fn backend(&mut self, id: BackendId) {
        if !self.backends.contains(id.0) {
            self.record(Record::Backend(id, catalog::describe_backend(id)));
        }
    }

    fn device(&mut self, id: DeviceId) {
        if self.devices.insert(id.0) {
            let device = catalog::describe_device(id);
            self.backend(device.backend);
            self.sink.record(Record::Device(id, Box::new(device)));
        }
    }

    /// Defines what `call` refers to.
    pub fn call(&mut self, call: &Call) {
        self.backend(call.backend);
        self.string(call.api);
        self.scope(call.scope);
        self.origin(call.origin);
    }

    /// Defines what `record` refers to, and writes it.
    pub fn record(&mut self, record: Record) {
        match &record {
            Record::Backend(id, _) => _ = self.backends.insert(id.0),
            Record::Stream { device, .. } => self.device(*device),
            Record::Sync(sync) => self.device(sync.device),
            Record::Op(op) => {
                self.device(op.device);
                self.string(op.name);
                self.origin(op.origin);
            }
            Record::Counter(sample) => {
                if let Some(device) = sample.device {
                    self.device(device);
                }
                self.string(sample.name);
                self.string(sample.unit);
            }
            Record::Memory(memory) => {
                if let Some(device) = memory.device {
                    self.device(device);
                }
                self.scope(memory.scope);
            }
            Record::Sample(sample) => {
                for (scope, stack) in
                    [(sample.scope, sample.stack), sample.creator.unwrap_or_default()]
                {
                    self.scope(scope);
                    self.stack(stack);
                }
            }
            _ => {}
        }
        self.sink.record(record);
    }
}
