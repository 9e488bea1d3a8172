//! The little that gRPC adds to HTTP/2: a prefix before each message, and a status at the end.
//!
//! ```text
//! message   0 compressed (always 0)   1 length (big-endian u32)   5 protobuf
//! ```

use std::future::poll_fn;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::{RecvStream, SendStream};
use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use prost::Message;

/// The `content-type` of requests and responses.
pub const CONTENT_TYPE: &str = "application/grpc";

const PREFIX_BYTES: usize = 5;

/// gRPC's status codes, as far as they are used here.
#[allow(missing_docs, reason = "gRPC defines them")]
pub mod code {
    pub const OK: u8 = 0;
    pub const UNKNOWN: u8 = 2;
    pub const INVALID_ARGUMENT: u8 = 3;
    pub const DEADLINE_EXCEEDED: u8 = 4;
    pub const RESOURCE_EXHAUSTED: u8 = 8;
    pub const FAILED_PRECONDITION: u8 = 9;
    pub const UNIMPLEMENTED: u8 = 12;
    pub const INTERNAL: u8 = 13;
    pub const UNAVAILABLE: u8 = 14;
    pub const UNAUTHENTICATED: u8 = 16;
}

/// How a call ended.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Status {
    /// One of [`code`].
    pub code: u8,
    /// The cause, for a person.
    pub message: String,
}

impl Status {
    /// A status with this code.
    pub fn new(code: u8, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub(crate) fn closed() -> Self {
        Self::new(code::UNAVAILABLE, "the connection was closed")
    }

    pub(crate) fn to_trailers(&self) -> HeaderMap {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", u16::from(self.code).into());
        let message = utf8_percent_encode(&self.message, ESCAPED).to_string();
        if let Ok(message) = HeaderValue::try_from(message) {
            trailers.insert("grpc-message", message);
        }
        trailers
    }

    /// The status that `headers` state, if they state one.
    pub(crate) fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let code = headers.get("grpc-status")?.to_str().ok()?.parse().ok()?;
        let message = headers.get("grpc-message").map_or(&[][..], HeaderValue::as_bytes);
        Some(Self::new(code, percent_decode(message).decode_utf8_lossy()))
    }
}

impl From<h2::Error> for Status {
    fn from(error: h2::Error) -> Self {
        if error.is_io() || error.is_remote() {
            return Self::closed();
        }
        Self::new(code::UNKNOWN, format!("the other side doesn't speak gRPC ({error})"))
    }
}

impl From<std::io::Error> for Status {
    fn from(error: std::io::Error) -> Self {
        let busy = error.kind() == std::io::ErrorKind::ResourceBusy;
        Self::new(if busy { code::UNAVAILABLE } else { code::INTERNAL }, error.to_string())
    }
}

/// The messages that one side of a call receives.
pub struct Incoming {
    stream: RecvStream,
    buffer: BytesMut,
    max_bytes: usize,
}

impl Incoming {
    pub(crate) fn new(stream: RecvStream, max_bytes: usize) -> Self {
        Self { stream, buffer: BytesMut::new(), max_bytes }
    }

    /// The next message, or `None` after the last. Nothing is lost if the future is dropped.
    pub async fn next<M: Message + Default>(&mut self) -> Result<Option<M>, Status> {
        loop {
            if let Some(message) = self.take()? {
                let malformed = |error| Status::new(code::INVALID_ARGUMENT, format!("{error}"));
                return M::decode(message).map(Some).map_err(malformed);
            }
            let Some(data) = self.stream.data().await.transpose()? else {
                let trailers = self.stream.trailers().await?;
                return match trailers.as_ref().and_then(Status::from_headers) {
                    Some(status) if status.code != code::OK => Err(status),
                    _ if self.buffer.is_empty() => Ok(None),
                    _ => Err(Status::new(code::INVALID_ARGUMENT, "the last message is cut off")),
                };
            };
            self.stream.flow_control().release_capacity(data.len())?;
            self.buffer.extend_from_slice(&data);
        }
    }

    /// The first message in the buffer, if it is whole. One that is too long is refused by its prefix.
    fn take(&mut self) -> Result<Option<Bytes>, Status> {
        let Some(mut prefix) = self.buffer.get(..PREFIX_BYTES) else { return Ok(None) };
        let (compressed, length) = (prefix.get_u8(), prefix.get_u32() as usize);
        if compressed != 0 {
            return Err(Status::new(code::UNIMPLEMENTED, "compressed messages are not supported"));
        }
        if length > self.max_bytes {
            let limit = self.max_bytes;
            let message = format!("a message of {length} bytes is over the limit of {limit}");
            return Err(Status::new(code::RESOURCE_EXHAUSTED, message));
        }
        let whole = self.buffer.len() >= PREFIX_BYTES + length;
        Ok(whole
            .then(|| self.buffer.split_to(PREFIX_BYTES + length).freeze().slice(PREFIX_BYTES..)))
    }
}

/// The messages that one side of a call sends.
pub struct Outgoing(pub(crate) SendStream<Bytes>);

impl Outgoing {
    /// Sends `message` as fast as the other side takes it, so nothing piles up here.
    pub async fn send(&mut self, message: &impl Message) -> Result<(), Status> {
        let mut bytes = frame(message);
        while !bytes.is_empty() {
            self.send_some(&mut bytes).await?;
        }
        Ok(())
    }

    /// Waits for room, and sends as much of the front of `bytes` as fits.
    pub(crate) async fn send_some(&mut self, bytes: &mut Bytes) -> Result<(), Status> {
        self.0.reserve_capacity(bytes.len());
        while self.0.capacity() == 0 {
            poll_fn(|context| self.0.poll_capacity(context)).await.ok_or_else(Status::closed)??;
        }
        let part = bytes.split_to(self.0.capacity().min(bytes.len()));
        Ok(self.0.send_data(part, false)?)
    }

    /// Waits until the other side gives the call up.
    pub(crate) async fn abandoned(&mut self) {
        _ = poll_fn(|context| self.0.poll_reset(context)).await;
    }
}

/// `message`, behind its prefix.
pub(crate) fn frame(message: &impl Message) -> Bytes {
    let length = message.encoded_len();
    let mut bytes = Vec::with_capacity(PREFIX_BYTES + length);
    bytes.put_u8(0);
    bytes.put_u32(length as u32);
    // A vector never runs out of room.
    _ = message.encode(&mut bytes);
    bytes.into()
}
