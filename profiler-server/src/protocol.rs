//! What `kernscope capture` and a server say to each other, in one two-way streaming call.
//!
//! ```text
//! client                                   server
//!                                       <- Hello
//! Ping, many times, to compare clocks   -> Pong
//! Arm                                   -> Armed     the back ends run
//! Open, once every process is armed     -> Opened    nothing from here on is missed
//!                                       <- Data ...
//! Close, unless steps end the window    -> Data ..., Done
//! Ping, many times, to see the drift    -> Pong
//! ```
//!
//! `Dump` takes the place of `Arm`, `Open` and `Close` for a flight recorder. A waiting client keeps
//! sending `Ping`, so either side notices when the other has vanished. No message holds a path.

use bytes::Bytes;
use prost::{Message, Oneof};

/// The call's path.
pub const METHOD: &str = "/kernscope.v1.Recorder/Capture";

/// A message from the client.
#[derive(Clone, PartialEq, Message)]
pub struct Request {
    /// `None` if a later version sent it.
    #[prost(oneof = "Command", tags = "1, 2, 3, 4, 5")]
    pub command: Option<Command>,
}

/// What a client asks.
#[derive(Clone, PartialEq, Oneof)]
pub enum Command {
    /// Asks for the time.
    #[prost(message, tag = "1")]
    Ping(()),
    /// Claims the recorder and starts the back ends.
    #[prost(message, tag = "2")]
    Arm(Plan),
    /// Begins recording, or counting steps.
    #[prost(message, tag = "3")]
    Open(()),
    /// Ends recording.
    #[prost(message, tag = "4")]
    Close(()),
    /// Asks for what the flight recorder holds.
    #[prost(message, tag = "5")]
    Dump(()),
}

impl From<Command> for Request {
    fn from(command: Command) -> Self {
        Self { command: Some(command) }
    }
}

/// What a client means to record.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Plan {
    /// When it will close the window, or 0. This lets a server refuse before anything is recorded.
    #[prost(uint64, tag = "1")]
    pub duration_ns: u64,
    /// How many steps to record. With 0, recording begins at once.
    #[prost(uint64, tag = "2")]
    pub steps: u64,
    /// How many steps to let pass first.
    #[prost(uint64, tag = "3")]
    pub skip: u64,
}

/// A message from the server.
#[derive(Clone, PartialEq, Message)]
pub struct Response {
    /// `None` if a later version sent it.
    #[prost(oneof = "Reply", tags = "1, 2, 3, 4, 5, 6")]
    pub reply: Option<Reply>,
}

/// What a server says.
#[derive(Clone, PartialEq, Oneof)]
pub enum Reply {
    /// Who it is.
    #[prost(message, tag = "1")]
    Hello(Identity),
    /// The time, on the clock of its trace.
    #[prost(sfixed64, tag = "2")]
    Pong(i64),
    /// It can begin without delay.
    #[prost(message, tag = "3")]
    Armed(()),
    /// It has begun.
    #[prost(message, tag = "4")]
    Opened(()),
    /// The next whole chunks of a `.kscope` file. The first of these has the file's header and the
    /// process's record.
    #[prost(bytes, tag = "5")]
    Data(Bytes),
    /// The file is complete and the recorder is free. The number is that of lost records.
    #[prost(uint64, tag = "6")]
    Done(u64),
}

/// The process behind a port.
#[derive(Clone, PartialEq, Message)]
pub struct Identity {
    /// Its machine's name.
    #[prost(string, tag = "1")]
    pub host: String,
    /// The operating system's ID.
    #[prost(uint64, tag = "2")]
    pub pid: u64,
    /// Its rank, under a launcher.
    #[prost(uint32, optional, tag = "3")]
    pub rank: Option<u32>,
}

impl Identity {
    pub(crate) fn of_this_process() -> Self {
        let kernscope_trace::Process { host, pid, rank, .. } = kernscope_core::process::describe();
        Self { host, pid, rank }
    }
}

/// The `authorization` header for `token`, less the line end that a token from a file has.
pub(crate) fn authorization(token: &str) -> Result<http::HeaderValue, String> {
    let token = token.trim();
    let is_plain = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let mut value = (http::HeaderValue::try_from(format!("Bearer {token}")).ok())
        .filter(|_| is_plain && token.len() <= 1024)
        .ok_or("a token is 1 to 1,024 printable ASCII characters, with no space")?;
    value.set_sensitive(true);
    Ok(value)
}
