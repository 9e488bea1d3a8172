//! What the viewer's tests and its benchmark share: a made-up trace, and a client of the server.

mod client;
mod enriched;
mod page;
mod training;

pub use client::{Answer, Mark, Viewer, marks_of};
pub use enriched::Enriched;
pub use page::{data_of, lane_of, page_of};
pub use training::{MARKUP, Training};
