//! The join, the report, its findings, diff and their commands.

mod attribution;
mod commands;
mod diff;
mod filters;
mod findings;
mod random_programs;
mod real_traces;
mod summaries;
mod text;
mod trace;
mod trace_back;
