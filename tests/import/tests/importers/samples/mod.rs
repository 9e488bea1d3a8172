//! Small traces of each format, and the pieces to build others from.

pub mod kineto;
pub mod nsight;
pub mod xspace;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// One trace of each format.
pub fn all() -> [Vec<u8>; 4] {
    [kineto::sample().into_bytes(), nsight::sample(), xspace::gpu_sample(), xspace::cpu_sample()]
}
