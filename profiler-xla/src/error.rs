//! What can go wrong.

use std::path::PathBuf;

/// Why a plugin or a module could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is missing, or is not a PJRT plugin.
    #[error(
        "cannot load the PJRT plugin {}: {reason}. Give the path of a shared library that exports \
         GetPjrtApi, such as xla_cpu_pjrt.so from the Python package xla-cpu-pjrt.",
        path.display()
    )]
    #[non_exhaustive]
    Load {
        /// The file.
        path: PathBuf,
        /// What the system said.
        reason: String,
    },
    /// The function table cannot be instrumented.
    #[error("cannot instrument the PJRT plugin: {reason}")]
    #[non_exhaustive]
    Table {
        /// What is wrong with it.
        reason: String,
    },
    /// The plugin lacks an extension, or has only a part of it.
    #[error("the PJRT plugin has no {name} extension. Executions are still timed whole.")]
    #[non_exhaustive]
    NoExtension {
        /// The extension: `FFI` or `Profiler`.
        name: &'static str,
    },
    /// One of the plugin's functions failed.
    #[error("the PJRT plugin could not {action}: {message}")]
    #[non_exhaustive]
    Plugin {
        /// What it was asked to do.
        action: &'static str,
        /// What it said.
        message: String,
    },
    /// The bytes are not an HLO module.
    #[error("cannot read the HLO module: {reason}. Pass a serialised HloModuleProto or HloProto.")]
    #[non_exhaustive]
    Module {
        /// What is wrong with them.
        reason: String,
    },
}
