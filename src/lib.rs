//! kernscope.
