//! Writes a trace in another tool's format.
