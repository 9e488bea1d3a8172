//! The process's tables. They only grow, each to a bound, and their IDs are those of the trace.

pub(crate) mod folding;
pub mod name;
pub mod origin;
pub mod scope;
pub mod site;
pub(crate) mod slots;
pub(crate) mod stack;
