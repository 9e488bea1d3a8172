//! The timeline: its index, its server and its page.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` command.
//!
//! A [`Timeline`] sorts a job's events into *rows*: sequences in time order, each drawn as one
//! line. The page never sees events, only *marks*. A mark is one event, or a run of events that
//! are too small to tell apart, with their count and busy time. A *frame* is the marks of some
//! rows in some interval.
//!
//! [`Server`] makes a frame for each window that the page shows. [`write_html`] embeds one frame
//! of everything, as fine as its budget allows. Both use the page in `page/`, whose `types.d.ts`
//! describes the JSON that passes between them. Times in it count from the job's start.

#![forbid(unsafe_code)]

mod describe;
mod details;
mod distribution;
mod file;
mod frame;
mod index;
mod json;
mod kind;
mod overview;
mod page;
mod row;
mod search;
mod server;

pub use file::write_html;
pub use frame::MAX_ANSWER_BYTES;
pub use index::Timeline;
use json::to_json;
pub use server::Server;
