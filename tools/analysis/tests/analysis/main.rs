//! The report, its findings and the diff, on traces with every time chosen.

mod advice;
mod attribution;
mod critical_path;
mod diff;
mod filters;
mod findings;
mod gate;
mod random_dependencies;
mod random_programs;
mod roles;
mod shapes;
mod steps;
mod summaries;
mod text;
mod throttling;
mod trace;
mod trace_back;
mod verdict;
mod wall_time;
mod work;
