//! NVTX's `nvtxEventAttributes_v2`.

use super::registry::Registered;
use crate::value::Number;

/// A tool's opaque pointer for a domain or a string. 0 is the default domain.
pub(super) type Handle = usize;

pub(super) const NVTX_VERSION: u16 = 3;

#[repr(C)]
pub(super) struct Event {
    pub version: u16,
    pub size: u16,
    pub category: u32,
    pub color_type: i32,
    pub color: u32,
    pub payload_type: i32,
    pub reserved: i32,
    pub payload: u64,
    pub message_type: i32,
    pub message: Handle,
}

impl Event {
    pub fn new(site: &Registered, payload: Option<Number>) -> Self {
        const COLOR_ARGB: i32 = 1;
        const MESSAGE_ASCII: i32 = 1;
        const MESSAGE_REGISTERED: i32 = 3;
        let (payload_type, payload) = match payload {
            None => (0, 0),
            Some(Number::Uint(value)) => (1, value),
            Some(Number::Int(value)) => (2, value as u64),
            Some(Number::Float(value)) => (3, value.to_bits()),
        };
        // A tool need not register strings.
        let (message_type, message) = match site.string {
            0 => (MESSAGE_ASCII, site.text.as_ptr().expose_provenance()),
            string => (MESSAGE_REGISTERED, string),
        };
        Self {
            version: NVTX_VERSION,
            size: size_of::<Self>() as u16,
            category: site.category,
            color_type: COLOR_ARGB,
            color: 0xFF00_0000 | site.color,
            payload_type,
            reserved: 0,
            payload,
            message_type,
            message,
        }
    }
}
