//! Annotations, sessions and `measure`, as a program sees them.

mod abuse;
mod annotations;
mod backends;
mod bench;
mod common;
mod crashes;
mod fixtures;
mod forks;
mod measure;
mod model;
mod nsight;
mod outputs;
mod programs;
mod sessions;
mod threads;
mod work;
