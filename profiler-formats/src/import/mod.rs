//! Reads another tool's trace.
