//! Capture from a running process.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! The [`server`] runs in the program and the [`client`] in `kernscope capture`. They speak the
//! [`protocol`] over [`grpc`], so the same port also answers XProf. The [`flight`] recorder keeps
//! the recent past, for the program itself or for a client.

#![forbid(unsafe_code)]

pub mod address;
pub mod client;
mod files;
pub mod flight;
pub mod grpc;
pub mod protocol;
pub mod server;

use std::fmt;
use std::io::{self, Write};
use std::thread::{self, JoinHandle};

use kernscope_core::recorder::{self, StartError};
use kernscope_trace::file::Encoder;
use kernscope_trace::{Record, Sink};

/// Writes a line to standard error in one piece, and doesn't panic if that is closed.
fn log(message: impl fmt::Display) {
    _ = io::stderr().write_all(format!("kernscope: {message}\n").as_bytes());
}

/// Starts a thread that no trace shows, even if `tracing` spans become scopes: h2 has many.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(|| {
        recorder::mute_this_thread();
        work();
    })
}

/// Why a recorder could not start, in a client's or a program's terms.
fn start_error(error: StartError) -> io::Error {
    let busy = |message| io::Error::new(io::ErrorKind::ResourceBusy, message);
    match error {
        StartError::Busy if flight::running().is_some() => {
            busy("busy: a flight recorder is running. Fetch what it holds with --flight.")
        }
        StartError::Busy => busy("busy: another capture or a session is recording this process"),
        StartError::Forked => io::Error::other("a forked child can't be recorded"),
        StartError::Io(error) => error,
    }
}

/// One record as a chunk, which can be appended to a file that has begun its process.
fn chunk_of(record: Record) -> Vec<u8> {
    let mut encoder = Encoder::default();
    encoder.record(record);
    encoder.flush();
    encoder.pop().map(|chunk| chunk.bytes).unwrap_or_default()
}
