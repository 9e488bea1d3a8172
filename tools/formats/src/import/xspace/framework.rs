//! Distinguishes the framework's host events from the user's annotations, which XSpace stores alike.

use super::stats::{Key, Stats};

/// Stats that only the runtime's own events have.
const STATS: &[Key] = &[
    Key::SourceLocation,
    Key::ProducerId,
    Key::ConsumerId,
    Key::HloOp,
    Key::HloModule,
    Key::ProgramId,
    Key::IsEager,
    Key::RunId,
];

/// How the names of the threads begin that the runtime starts for its own work.
const THREADS: &[&str] = &["tf_", "py_xla_", "pjrt_", "xla_", "collective_ops", "Host Threads/"];

/// How the names of JAX's and TensorFlow's outermost events begin.
const EVENTS: &[&str] = &[
    "PjitFunction",
    "JaxCompiledFunction",
    "JaxPmap",
    "PJRT_",
    "ArrayImpl.",
    "pickle_util.",
    "ExecuteReplicated",
    "DevicePut",
    "BatchedCopy",
    "BatchedDevicePut",
    "batched_copy_",
    "batched_device_put",
    "shard_arg",
    "backend_compile",
    "lower_sharding_computation",
    "lower_parallel_callable",
    "trace_to_jaxpr",
    "np.asarray(jax.Array)",
    "Wait for donation holds",
    "Wait for usage holds",
    "ThenExecuteCallback",
    "TransferTo",
    "TransferFrom",
    "EagerExecute",
    "EagerLocalExecute",
    "EagerKernelExecute",
    "TFE_",
    "FunctionRun",
    "SessionRun",
    "ExecutorDoneCallback",
    "_send_",
    "_recv_",
    "tf.constant",
    "convert_to_tensor",
];

/// What an event's name shows about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NameKind {
    PythonFrame,
    /// An instant that links threads.
    Marker,
    /// The framework's, whatever its thread and whatever it is nested in.
    Framework,
    Other,
}

impl NameKind {
    pub fn of(name: &str, display_name: &str) -> Self {
        // A TensorFlow op is `name:Type`, displayed as its type.
        let is_op =
            name.rsplit_once(':').is_some_and(|(_, op)| !op.is_empty() && op == display_name);
        if name.starts_with('$') {
            Self::PythonFrame
        } else if begins(name, &["ThreadpoolListener::", "end: "]) {
            Self::Marker
        } else if is_op || name.contains("::") || begins(name, EVENTS) {
            Self::Framework
        } else {
            Self::Other
        }
    }
}

/// Whether an event has a stat that only the runtime's own events have.
pub fn has_runtime_stat(stats: &Stats<'_>) -> bool {
    STATS.iter().any(|&stat| stats.has(stat))
}

/// Whether the runtime started the thread of this name for its own work.
pub fn is_runtime_thread(name: &str) -> bool {
    begins(name, THREADS)
}

fn begins(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}
