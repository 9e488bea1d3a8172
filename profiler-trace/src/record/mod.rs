//! What a trace holds.

/// Declares an enum that the file stores as a number. A number from a later version reads as the
/// default variant.
macro_rules! coded_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$doc])* $variant = $code,)+ }

        impl $name {
            /// The variant that is stored as `code`.
            #[inline]
            pub fn from_code(code: u64) -> Self {
                match code {
                    $($code => Self::$variant,)+
                    _ => Self::default(),
                }
            }
        }
    };
}

mod definition;
mod device;
mod host;
mod id;
mod producer;
mod stack;
mod work;

pub use definition::*;
pub use device::*;
pub use host::*;
pub use id::*;
pub use producer::Producer;
pub use stack::*;
pub use work::*;

/// A definition, or a fact that is not part of one thread's sequence of [`HostEvent`]s.
#[derive(Debug, Clone, PartialEq)]
pub enum Record {
    /// Begins a process.
    Process(Box<Process>),
    /// Defines a name that many records share: a kernel's, an API call's, an argument's key.
    String(StringId, String),
    /// Defines a site.
    Site(SiteId, Box<Site>),
    /// Defines a scope as a site under a parent.
    Scope {
        /// The new scope.
        id: ScopeId,
        /// Its parent.
        parent: ScopeId,
        /// Its last name.
        site: SiteId,
    },
    /// Defines an op of a program.
    Origin(OriginId, Box<Origin>),
    /// Defines a thread.
    Thread(ThreadId, Thread),
    /// Defines a back end.
    Backend(BackendId, Backend),
    /// Defines a device.
    Device(DeviceId, Box<Device>),
    /// Names a stream. Streams need no definition.
    Stream {
        /// The stream's device.
        device: DeviceId,
        /// The back end's number for the stream.
        stream: u64,
        /// What to call it.
        name: String,
    },
    /// A kernel, copy, memset or envelope.
    Op(Op),
    /// An event record, or a wait for a device, stream or event.
    Sync(SyncPoint),
    /// An allocation, a free or a failed allocation.
    Memory(Memory),
    /// A value that a back end has sampled.
    Counter(CounterSample),
    /// One run of a framework's operator, in an import.
    Operator(Operator),
    /// Defines a frame as a place in a source function.
    Frame(FrameId, Box<Frame>),
    /// Defines a frame as an instruction of a binary.
    Address(FrameId, Address),
    /// Defines an executable or a shared library.
    Binary(BinaryId, Box<Binary>),
    /// Defines a stack as a frame that is called from a shorter stack.
    Stack {
        /// The new stack.
        id: StackId,
        /// Its callers.
        parent: StackId,
        /// Its innermost frame.
        frame: FrameId,
    },
    /// A CPU sample.
    Sample(Sample),
    /// One timed call of a function, in an import.
    FrameRun(FrameRun),
    /// The link from a backward operator to its forward operator, in an import.
    Backward(BackwardRun),
    /// How the process's clock relates to that of the client that captured it.
    ClockOffset {
        /// Add this to the process's times to get the client's.
        offset_ns: i64,
        /// The offset is right to within this.
        error_ns: u64,
    },
    /// Records that are missing. Counts of one cause add up.
    Loss {
        /// Why, in `snake_case`. See [`cause`].
        cause: String,
        /// How many records. A range is one record.
        count: u64,
    },
    /// A sentence that the reader of a report should see.
    Note(String),
    /// The process's trace ended cleanly. A process without it is incomplete.
    End {
        /// When recording stopped.
        time_ns: i64,
    },
}

/// The causes of [`Record::Loss`] that kernscope's own crates use.
pub mod cause {
    /// Ranges, marks and launches that found the host buffers full.
    pub const HOST_BUFFER_FULL: &str = "host_buffer_full";
    /// Arguments of recorded ranges and marks that found the host buffers full.
    pub const ARGUMENT_DROPPED: &str = "argument_dropped";
    /// Device records that found the device queue full.
    pub const DEVICE_QUEUE_FULL: &str = "device_queue_full";
    /// Ranges nested too deeply. Their time and launches count for the deepest scope.
    pub const TOO_DEEP: &str = "too_deep";
    /// Ranges that found the scope table full. Their time and launches count for their parent.
    pub const SCOPE_TABLE_FULL: &str = "scope_table_full";
    /// Annotations of a signal handler that had interrupted another annotation.
    pub const INTERRUPTED: &str = "interrupted_annotation";
    /// CPU samples that found their thread's buffer full.
    pub const SAMPLE_BUFFER_FULL: &str = "sample_buffer_full";
    /// Records that the output did not take.
    pub const WRITE_FAILED: &str = "write_failed";
    /// Records that were written to a file that was deleted during the recording.
    pub const FILE_DELETED: &str = "file_deleted";
    /// Records of a rotated recording that lie before the first part that was kept or read.
    pub const EARLIER_PARTS: &str = "earlier_parts";
    /// Records of a rotated recording that lie between the parts that were read.
    pub const MISSING_PARTS: &str = "missing_parts";
    /// Records in a part of the file that fails its checksum or is cut off.
    pub const DAMAGED: &str = "damaged";
}
