//! The same client through NVIDIA's `nvtx` crate, and so through its C headers.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::mem::offset_of;
use std::ptr;

use nvtx::sys::ffi;

use super::event::{Event, Handle};

type Attributes = ffi::nvtxEventAttributes_t;

// Our `Event` is passed as theirs, so the build fails unless the header agrees with it.
const _: () = {
    assert!(size_of::<Event>() == size_of::<Attributes>());
    assert!(offset_of!(Event, size) == offset_of!(Attributes, size));
    assert!(offset_of!(Event, category) == offset_of!(Attributes, category));
    assert!(offset_of!(Event, color_type) == offset_of!(Attributes, colorType));
    assert!(offset_of!(Event, color) == offset_of!(Attributes, color));
    assert!(offset_of!(Event, payload_type) == offset_of!(Attributes, payloadType));
    assert!(offset_of!(Event, payload) == offset_of!(Attributes, payload));
    assert!(offset_of!(Event, message_type) == offset_of!(Attributes, messageType));
    assert!(offset_of!(Event, message) == offset_of!(Attributes, message));
};

/// NVIDIA's client doesn't say whether a tool listens, so it is told everything.
pub(super) fn connect() -> bool {
    true
}

macro_rules! call {
    ($function:ident($domain:expr $(, $argument:expr)*)) => {
        // SAFETY: the domain is null or came from the tool, and other pointers are valid for the call.
        unsafe { ffi::$function(ptr::with_exposed_provenance_mut($domain) $(, $argument)*) }
    };
}

fn attributes(event: &Event) -> *const Attributes {
    ptr::from_ref(event).cast()
}

pub(super) fn mark(domain: Handle, event: &Event) {
    call!(nvtxDomainMarkEx(domain, attributes(event)))
}

pub(super) fn start(domain: Handle, event: &Event) -> u64 {
    call!(nvtxDomainRangeStartEx(domain, attributes(event)))
}

pub(super) fn end(domain: Handle, id: u64) {
    call!(nvtxDomainRangeEnd(domain, id))
}

pub(super) fn push(domain: Handle, event: &Event) {
    call!(nvtxDomainRangePushEx(domain, attributes(event)));
}

pub(super) fn pop(domain: Handle) {
    call!(nvtxDomainRangePop(domain));
}

pub(super) fn name_category(domain: Handle, category: u32, name: &CStr) {
    call!(nvtxDomainNameCategoryA(domain, category, name.as_ptr()))
}

pub(super) fn register_string(domain: Handle, text: &CStr) -> Handle {
    call!(nvtxDomainRegisterStringA(domain, text.as_ptr())).expose_provenance()
}

pub(super) fn create_domain(name: &CStr) -> Handle {
    // SAFETY: the name is valid for the call.
    unsafe { ffi::nvtxDomainCreateA(name.as_ptr()) }.expose_provenance()
}
