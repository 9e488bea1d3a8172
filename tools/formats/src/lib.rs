//! Other tools' trace formats, in and out.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.

#![forbid(unsafe_code)]

#[cfg(feature = "export-common")]
pub mod export;
#[cfg(feature = "hlo")]
pub mod hlo;
#[cfg(any(feature = "chrome-import", feature = "nsight", feature = "xspace-import"))]
pub mod import;
pub mod nvtx_title;
pub mod op_name;
#[cfg(any(feature = "xspace-import", feature = "xspace-export"))]
pub mod xplane;
