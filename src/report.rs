//! The command's report, in-process.

use std::{error, fmt};

use kernscope_core::trace::SourceError;
use kernscope_core::trace::file::TraceFile;

use crate::Recording;

impl Recording {
    /// Reads the trace, and gives what `kernscope report` would.
    pub fn report(&self) -> Result<Report, ReportError> {
        kernscope_analysis::Report::read(&TraceFile(self.path().into()))
            .map(Report)
            .map_err(ReportError)
    }
}

/// Where the time went. It prints as the text of `kernscope report`.
pub struct Report(kernscope_analysis::Report);

impl Report {
    /// The output of `kernscope report --format json`.
    pub fn to_json(&self) -> String {
        self.0.to_json()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report").finish_non_exhaustive()
    }
}

/// Why a recording's file could not be read.
#[derive(Debug)]
pub struct ReportError(SourceError);

impl fmt::Display for ReportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl error::Error for ReportError {}
