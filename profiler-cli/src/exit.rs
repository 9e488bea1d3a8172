//! How a command ends: its error, or its exit status.

use std::io;
use std::process::ExitCode;

use crate::output;

/// Why a command failed. Its `Display` is the whole message: the thing, the cause and the remedy.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// What commands and their helpers return.
pub type Result<T = ExitCode> = std::result::Result<T, Error>;

const BAD_USAGE_OR_INPUT: u8 = 2;

/// Prints `error` as one line, and gives the status to exit with.
pub fn fail(error: &Error) -> ExitCode {
    // `kernscope report | head` is no failure.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    output::say(&error.to_string().replace('\n', " "));
    ExitCode::from(BAD_USAGE_OR_INPUT)
}
