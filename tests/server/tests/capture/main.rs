//! Remote capture, schedules and the flight recorder, with real processes on 127.0.0.1.

#![cfg(target_os = "linux")]

mod command;
mod feature;
mod flight_recorder;
mod harness;
mod job;
mod limits;
mod schedules;
mod window;
mod xprof;
