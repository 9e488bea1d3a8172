//! The CUDA back end, end to end, through the fake libraries. No time here is a GPU's.

mod bench;
mod breaches;
mod buffers;
mod capture;
mod discovery;
mod doctor;
mod events;
mod failures;
mod graph_ids;
mod graphs;
mod heap;
mod kernels;
mod lifecycle;
mod measure;
mod nvml;
mod overhead;
mod real_libraries;
mod replay;
mod timeline;
mod trace;
mod work;
