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
mod kind;
mod overview;
mod page;
mod row;
mod search;
mod server;

pub use file::write_html;
pub use frame::MAX_ANSWER_BYTES;
pub use index::Timeline;
pub use server::Server;

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    let json = serde_json::to_string(value).expect("every map here has strings for keys");
    kernscope_model::text::escape_json_controls(json).into_bytes()
}
