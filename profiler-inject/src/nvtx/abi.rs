//! NVTX's injection interface, as `nvtxDetail/nvtxTypes.h` declares it.
//!
//! Each library that includes NVTX's headers has a client of its own. At its first call, the client
//! gives us its tables of function slots, and we put our functions in them.

#![allow(unsafe_code, reason = "it implements a C interface")]

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::{ptr, slice};

use kernscope_core::{Number, injection, thread_names};
use libc::wchar_t;

use super::event::Event;
use super::names::{self, Domain, Registered, Style, Title};
use super::ranges;
use crate::entry::guarded;

/// `NVTX_ETID_CALLBACKS`.
const CALLBACKS_TABLE: u32 = 1;
/// `NVTX_CB_MODULE_CORE`, and `NVTX_CB_MODULE_CORE2` for the functions that take a domain.
const CORE: c_uint = 1;
const CORE2: c_uint = 5;

/// What a push or a pop returns if it fails.
const ERROR: c_int = -1;

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    struct_size: usize,
    get_module_function_table:
        unsafe extern "C" fn(c_uint, *mut *const *mut *const (), *mut c_uint) -> c_int,
}

/// `nvtxEventAttributes_v2`.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category: u32,
    color_type: i32,
    color: u32,
    payload_type: i32,
    reserved: i32,
    payload: u64,
    message_type: i32,
    message: *const c_void,
}

/// A null handle is the default domain.
type DomainHandle = Option<&'static Domain>;

/// # Safety
///
/// `get_table` is an NVTX client's `NvtxGetExportTableFunc_t`.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    get_table: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> c_int {
    if injection::is_runtime_too_old() {
        return 0;
    }
    // SAFETY: the table with this ID is null or has this type.
    let Some(callbacks) = (unsafe { get_table(CALLBACKS_TABLE).as_ref() }) else { return 0 };
    // Each function is at the index of its callback ID, less one.
    let core = [
        mark_ex as *const (),
        mark::<c_char> as _,
        mark::<wchar_t> as _,
        start_ex as _,
        start::<c_char> as _,
        start::<wchar_t> as _,
        end as _,
        push_ex as _,
        push::<c_char> as _,
        push::<wchar_t> as _,
        pop as _,
        name_category::<c_char> as _,
        name_category::<wchar_t> as _,
        name_thread::<c_char> as _,
        name_thread::<wchar_t> as _,
    ];
    let core2 = [
        domain_mark as *const (),
        domain_start as _,
        domain_end as _,
        domain_push as _,
        domain_pop as _,
        ptr::null(), // DomainResourceCreate
        ptr::null(), // DomainResourceDestroy
        domain_name_category::<c_char> as _,
        domain_name_category::<wchar_t> as _,
        register_string::<c_char> as _,
        register_string::<wchar_t> as _,
        create_domain::<c_char> as _,
        create_domain::<wchar_t> as _,
    ];
    // SAFETY: each function has the type of its slot.
    unsafe {
        fill(callbacks, CORE, &core);
        fill(callbacks, CORE2, &core2);
    }
    1
}

/// # Safety
///
/// `functions` are null or have the types of the module's slots, from slot 1 on.
unsafe fn fill(callbacks: &Callbacks, module: c_uint, functions: &[*const ()]) {
    let (mut table, mut size) = (ptr::null(), 0);
    // SAFETY: the client gives an array of `size` pointers, each null or to one of its slots.
    unsafe {
        if (callbacks.get_module_function_table)(module, &mut table, &mut size) == 0
            || table.is_null()
        {
            return;
        }
        let slots = slice::from_raw_parts(table, size as usize).iter().skip(1);
        for (&slot, &function) in slots.zip(functions) {
            if !slot.is_null() && !function.is_null() {
                slot.write(function);
            }
        }
    }
}

/// A character of the `A` functions, or of the `W` functions.
trait Character {
    /// The text, as bytes that should be UTF-8. A null pointer is empty.
    ///
    /// # Safety
    ///
    /// `text` is null or ends in a zero, and outlives the result.
    unsafe fn decode<'a>(text: *const Self) -> Cow<'a, [u8]>;
}

impl Character for c_char {
    #[inline]
    unsafe fn decode<'a>(text: *const Self) -> Cow<'a, [u8]> {
        // SAFETY: the caller's promise.
        Cow::Borrowed(if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() })
    }
}

impl Character for wchar_t {
    unsafe fn decode<'a>(text: *const Self) -> Cow<'a, [u8]> {
        if text.is_null() {
            return Cow::default();
        }
        // SAFETY: the caller's promise.
        let units = unsafe { slice::from_raw_parts(text.cast::<u32>(), libc::wcslen(text)) };
        let decode = |&unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER);
        units.iter().map(decode).collect::<String>().into_bytes().into()
    }
}

/// # Safety
///
/// `text` is null or ends in a zero.
unsafe fn string(text: *const impl Character) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(&unsafe { Character::decode(text) }).into_owned()
}

/// The event that `attributes` describe. Null or short ones describe a nameless one. A wide message
/// is decoded into `buffer`.
///
/// # Safety
///
/// `attributes` is null or is what NVTX's functions take, and outlives the result.
#[inline(always)]
unsafe fn event(
    domain: DomainHandle,
    attributes: *const Attributes,
    buffer: &mut Option<Vec<u8>>,
) -> Event<'_> {
    const COLOR_ARGB: i32 = 1;
    // SAFETY: attributes begin with their size, and their message has the type that they say.
    unsafe {
        if attributes.is_null() || usize::from((*attributes).size) < size_of::<Attributes>() {
            return Event { style: Style::new(domain, None, 0), ..Event::plain(&[]) };
        }
        let given = &*attributes;
        let title = match given.message_type {
            _ if given.message.is_null() => Title::Text(&[]),
            1 => Title::Text(CStr::from_ptr(given.message.cast()).to_bytes()),
            2 => Title::Text(buffer.insert(wchar_t::decode(given.message.cast()).into_owned())),
            3 => Title::Registered(&*given.message.cast()),
            _ => Title::Text(&[]),
        };
        let color = (given.color_type == COLOR_ARGB).then_some(given.color);
        let style = Style::new(domain, color, given.category);
        Event { title, style, payload: payload(given.payload_type, given.payload) }
    }
}

/// The number in a payload of this `nvtxPayloadType_t`. A structured payload has none.
#[inline]
fn payload(kind: i32, bits: u64) -> Option<Number> {
    Some(match kind {
        1 => Number::Uint(bits),
        2 => Number::Int(bits as i64),
        3 => Number::Float(f64::from_bits(bits)),
        4 => Number::Uint((bits as u32).into()),
        5 => Number::Int((bits as i32).into()),
        6 => Number::Float(f32::from_bits(bits as u32).into()),
        _ => return None,
    })
}

// The functions below are called by NVTX's clients, with the arguments that its header describes.

unsafe extern "C" fn mark<C: Character>(message: *const C) {
    // SAFETY: the client's contract.
    guarded(|| ranges::mark(Event::plain(&unsafe { C::decode(message) })))
}

unsafe extern "C" fn mark_ex(attributes: *const Attributes) {
    // SAFETY: the client's contract.
    unsafe { domain_mark(None, attributes) }
}

unsafe extern "C" fn domain_mark(domain: DomainHandle, attributes: *const Attributes) {
    // SAFETY: the client's contract.
    guarded(|| unsafe { ranges::mark(event(domain, attributes, &mut None)) })
}

unsafe extern "C" fn start<C: Character>(message: *const C) -> u64 {
    // SAFETY: the client's contract.
    guarded(|| ranges::start(Event::plain(&unsafe { C::decode(message) })))
}

unsafe extern "C" fn start_ex(attributes: *const Attributes) -> u64 {
    // SAFETY: the client's contract.
    unsafe { domain_start(None, attributes) }
}

unsafe extern "C" fn domain_start(domain: DomainHandle, attributes: *const Attributes) -> u64 {
    // SAFETY: the client's contract.
    guarded(|| unsafe { ranges::start(event(domain, attributes, &mut None)) })
}

extern "C" fn end(id: u64) {
    guarded(|| ranges::end(id));
}

extern "C" fn domain_end(_: DomainHandle, id: u64) {
    end(id);
}

unsafe extern "C" fn push<C: Character>(message: *const C) -> c_int {
    // SAFETY: the client's contract.
    guarded(|| ranges::push(Event::plain(&unsafe { C::decode(message) }))).unwrap_or(ERROR)
}

unsafe extern "C" fn push_ex(attributes: *const Attributes) -> c_int {
    // SAFETY: the client's contract.
    unsafe { domain_push(None, attributes) }
}

unsafe extern "C" fn domain_push(domain: DomainHandle, attributes: *const Attributes) -> c_int {
    // SAFETY: the client's contract.
    guarded(|| unsafe { ranges::push(event(domain, attributes, &mut None)) }).unwrap_or(ERROR)
}

extern "C" fn pop() -> c_int {
    domain_pop(None)
}

extern "C" fn domain_pop(domain: DomainHandle) -> c_int {
    guarded(|| ranges::pop(domain)).unwrap_or(ERROR)
}

unsafe extern "C" fn name_category<C: Character>(category: u32, name: *const C) {
    // SAFETY: the client's contract.
    unsafe { domain_name_category(None, category, name) }
}

unsafe extern "C" fn domain_name_category<C: Character>(
    domain: DomainHandle,
    category: u32,
    name: *const C,
) {
    // SAFETY: the client's contract.
    guarded(|| names::name_category(domain, category, unsafe { string(name) }));
}

unsafe extern "C" fn name_thread<C: Character>(os_id: u32, name: *const C) {
    // SAFETY: the client's contract. The other two calls only identify the calling thread.
    let (name, pthread, own_id) = unsafe { (string(name), libc::pthread_self(), libc::gettid()) };
    // Many programs pass `pthread_self()`, which is not the system's ID.
    let os_id = if os_id == pthread as u32 { own_id as u32 } else { os_id };
    guarded(|| thread_names::set(os_id.into(), &name));
}

unsafe extern "C" fn register_string<C: Character>(
    _: DomainHandle,
    text: *const C,
) -> Option<&'static Registered> {
    // SAFETY: the client's contract.
    guarded(|| names::register(&unsafe { C::decode(text) }))
}

unsafe extern "C" fn create_domain<C: Character>(name: *const C) -> DomainHandle {
    // SAFETY: the client's contract.
    guarded(|| names::domain(unsafe { string(name) }))
}
