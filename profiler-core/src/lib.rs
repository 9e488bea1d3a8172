//! Call sites, the scope table, NVTX, the recorder and the back-end seam.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
