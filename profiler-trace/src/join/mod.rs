//! The one join of device operations to launches and scopes.

mod filter;

pub use filter::Filter;
