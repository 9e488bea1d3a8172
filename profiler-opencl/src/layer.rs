//! An OpenCL layer, through which `kernscope run` records a program that doesn't use [`Queue`].
//!
//! The loader gives a layer its table of functions, and takes a table of replacements. Ours turn
//! profiling on for every queue, and keep an event for each command. A program that makes a [`Queue`]
//! chooses for itself what is recorded, so from then on they only pass its calls on.
//!
//! [`Queue`]: crate::Queue

#![allow(unsafe_code, reason = "it implements a C interface")]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex, Once, OnceLock, Weak};
use std::{ptr, slice};

use kernscope_core::backend::{
    self, CallKind, Device, Operation, Outcome, SyncEvent, SyncKind, now_ns,
};
use kernscope_core::{Name, lock};
use opencl3::command_queue::{
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_PROPERTIES,
    CommandQueue, retain_command_queue,
};
use opencl3::event::Event;
use opencl3::kernel::Kernel;
use opencl3::memory::{CL_IMAGE_ELEMENT_SIZE, get_image_info};

use crate::command::{self, Command, Events};
use crate::tracker::{self, PORT, Tracker};
use crate::{ffi, queue};

/// Any OpenCL object, or a pointer that we only pass on.
type Handle = *mut c_void;
type Status = i32;

const SUCCESS: Status = 0;
const INVALID_VALUE: Status = -30;

/// The addresses of the loader's functions, by their place in `cl_icd_dispatch`.
static TARGET: OnceLock<Vec<usize>> = OnceLock::new();
/// Each queue's stream number, and its tracker while it has unfinished commands. Only a tracker keeps
/// its queue alive, so the program's last release still frees an idle one.
static QUEUES: Mutex<BTreeMap<usize, (u64, Weak<Tracker>)>> = Mutex::new(BTreeMap::new());

/// `clGetLayerInfo`.
///
/// # Safety
///
/// `value` is null or has room for `capacity` bytes, and `size` is null or valid.
pub unsafe fn info(name: u32, capacity: usize, value: *mut u8, size: *mut usize) -> Status {
    const API_VERSION: u32 = 0x4240;
    const NAME: u32 = 0x4241;
    let answer: &[u8] = match name {
        API_VERSION => &100_u32.to_ne_bytes(),
        NAME => b"kernscope\0",
        _ => return INVALID_VALUE,
    };
    if !value.is_null() && capacity < answer.len() {
        return INVALID_VALUE;
    }
    // SAFETY: the caller's promise.
    unsafe {
        if !value.is_null() {
            value.copy_from(answer.as_ptr(), answer.len());
        }
        if let Some(size) = size.as_mut() {
            *size = answer.len();
        }
    }
    SUCCESS
}

/// `clInitLayer`. It serves one loader, and refuses a second one in the process.
///
/// # Safety
///
/// `target` is a dispatch table of `entries` functions, and the other two are valid.
pub unsafe fn initialize(
    entries: u32,
    target: *const usize,
    layer_entries: &mut u32,
    layer: &mut *const usize,
) -> Status {
    // SAFETY: the caller's promise.
    let mut table = unsafe { slice::from_raw_parts(target, entries as usize) }.to_vec();
    if TARGET.set(table.clone()).is_err() {
        return INVALID_VALUE;
    }
    let others = [
        (CREATE_QUEUE, create_queue as *const ()),
        (CREATE_QUEUE_WITH_PROPERTIES, create_queue_with_properties as _),
        (FINISH, finish as _),
        (WAIT_FOR_EVENTS, wait_for_events as _),
    ];
    for &(index, replacement) in others.iter().chain(ENQUEUES) {
        if let Some(entry) = table.get_mut(index).filter(|entry| **entry != 0) {
            *entry = replacement.expose_provenance();
        }
    }
    (*layer_entries, *layer) = (entries, table.leak().as_ptr());
    SUCCESS
}

/// Calls the loader's function at `index`.
macro_rules! call_target {
    ($index:expr, ($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let address = TARGET.get().map_or(0, |table| table[$index]);
        // SAFETY: a replacement runs only if its entry was in the table. It has the entry's type, and
        // passes on the program's arguments.
        unsafe {
            let function: unsafe extern "C" fn($($type),*) -> $result =
                mem::transmute(ptr::with_exposed_provenance::<()>(address));
            function($($argument),*)
        }
    }};
}

const CREATE_QUEUE: usize = 9;
const WAIT_FOR_EVENTS: usize = 41;
const FINISH: usize = 47;
const CREATE_QUEUE_WITH_PROPERTIES: usize = 123;

unsafe extern "C" fn create_queue(
    context: Handle,
    device: Handle,
    flags: u64,
    error: Handle,
) -> Handle {
    let flags = flags | CL_QUEUE_PROFILING_ENABLE;
    created(call_target!(
        CREATE_QUEUE,
        (context => Handle, device => Handle, flags => u64, error => Handle) -> Handle
    ))
}

unsafe extern "C" fn create_queue_with_properties(
    context: Handle,
    device: Handle,
    mut given: *const u64,
    error: Handle,
) -> Handle {
    let mut list = vec![CL_QUEUE_PROPERTIES.into(), CL_QUEUE_PROFILING_ENABLE];
    // SAFETY: the list is null, or is pairs of a key and a value, and then a zero.
    unsafe {
        while let Some(&key) = given.as_ref().filter(|&&key| key != 0) {
            let value = *given.add(1);
            if key == list[0] {
                list[1] |= value;
            } else {
                list.extend([key, value]);
            }
            given = given.add(2);
        }
    }
    list.push(0);
    created(call_target!(
        CREATE_QUEUE_WITH_PROPERTIES,
        (context => Handle, device => Handle, list.as_ptr() => *const u64, error => Handle) -> Handle
    ))
}

/// Forgets the queue that had this address before.
fn created(queue: Handle) -> Handle {
    lock(&QUEUES).remove(&queue.addr());
    queue
}

fn is_wanted() -> bool {
    static FIRST_USE: Once = Once::new();
    let is_wanted = !queue::is_used_by_program() && PORT.is_listening();
    // The driver has registered its exit hooks by now, and ours must run before them.
    FIRST_USE.call_once(kernscope_core::finish_before_exit_hooks);
    is_wanted
}

/// # Safety
///
/// `handle` is a live queue.
unsafe fn tracker_of(handle: Handle) -> Option<Arc<Tracker>> {
    let mut queues = lock(&QUEUES);
    let (stream, known) =
        queues.entry(handle.addr()).or_insert_with(|| (tracker::new_stream(), Weak::new()));
    if let Some(tracker) = known.upgrade() {
        return Some(tracker);
    }
    // SAFETY: the caller's promise. `CommandQueue` releases the reference that this takes.
    unsafe { retain_command_queue(handle) }.ok()?;
    let queue = CommandQueue::new(handle, 0);
    let in_order = queue.properties().ok()? & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
    let tracker = Tracker::new(queue, in_order, *stream).ok()?;
    *known = Arc::downgrade(&tracker);
    Some(tracker)
}

/// What a command does.
enum Work {
    Kernel(Handle),
    Copy(Size),
    Fill(Size),
}

enum Size {
    Bytes(usize),
    /// Three extents, in the pixels of an image or, with none, in bytes.
    Region(*const [usize; 3], Option<Handle>),
}

impl Work {
    fn kind(&self) -> CallKind {
        match self {
            Self::Kernel(_) => CallKind::Kernel,
            Self::Copy(_) => CallKind::Copy,
            Self::Fill(_) => CallKind::Memset,
        }
    }

    /// # Safety
    ///
    /// The driver has accepted these arguments.
    unsafe fn describe(self, device: Device, correlation: u64, event: &Event) -> Operation {
        let bytes = match self {
            Self::Kernel(kernel) => {
                let name = ManuallyDrop::new(Kernel::new(kernel)).function_name();
                return Operation::kernel(device, correlation, &name.unwrap_or_default());
            }
            Self::Copy(Size::Bytes(bytes)) | Self::Fill(Size::Bytes(bytes)) => bytes,
            Self::Copy(Size::Region(region, image)) | Self::Fill(Size::Region(region, image)) => {
                let pixel =
                    |image| get_image_info(image, CL_IMAGE_ELEMENT_SIZE).map_or(0, usize::from);
                // SAFETY: the caller's promise.
                unsafe { *region }.into_iter().fold(image.map_or(1, pixel), usize::saturating_mul)
            }
        };
        command::transfer(device, correlation, event, bytes as u64)
    }
}

/// Records the command that `enqueue` makes. It takes the place for the command's event.
///
/// # Safety
///
/// The arguments are those of the program's call.
unsafe fn record(
    api: Name,
    queue: Handle,
    work: Work,
    wanted_event: *mut Handle,
    enqueue: impl FnOnce(*mut Handle) -> Status,
) -> Status {
    let (correlation, mut event) = (PORT.new_correlation(), ptr::null_mut());
    PORT.begin_call(work.kind(), api, correlation);
    let before_ns = now_ns();
    let status = enqueue(&mut event);
    let enqueued_ns = [before_ns, now_ns()];
    PORT.end_call(if status == SUCCESS { Outcome::Done } else { Outcome::Failed });
    if status != SUCCESS || event.is_null() {
        return status;
    }
    let event = Event::new(event);
    // SAFETY: the driver has accepted the queue and the other arguments.
    let track = || unsafe {
        if let Some(tracker) = tracker_of(queue) {
            let operation = work.describe(tracker.device(), correlation, &event);
            let events = ffi::share(&event).map(|first| Events { first, last: None, enqueued_ns });
            tracker.push(Command { operation, events });
        }
    };
    _ = catch_unwind(AssertUnwindSafe(track));
    // SAFETY: the place is null or valid.
    if let Some(wanted) = unsafe { wanted_event.as_mut() } {
        *wanted = ManuallyDrop::new(event).get();
    }
    status
}

/// Defines the replacements of the functions that take a queue, these parameters, a list of events to
/// wait for, and a place for the command's event.
macro_rules! enqueues {
    ($($index:literal $name:ident($($argument:ident: $type:ty),*) => $work:expr;)+) => {
        const ENQUEUES: &[(usize, *const ())] = &[$(($index, {
            #[allow(non_snake_case, reason = "it is OpenCL's name")]
            unsafe extern "C" fn $name(
                queue: Handle,
                $($argument: $type,)*
                waits: u32,
                wait_list: Handle,
                event: *mut Handle,
            ) -> Status {
                static API: LazyLock<Name> = LazyLock::new(|| backend::name(stringify!($name)));
                let enqueue = |event| call_target!($index, (
                    queue => Handle, $($argument => $type,)* waits => u32, wait_list => Handle,
                    event => *mut Handle
                ) -> Status);
                if !is_wanted() {
                    return enqueue(event);
                }
                // SAFETY: these are the program's arguments.
                unsafe { record(*API, queue, $work, event, enqueue) }
            }
            $name as *const ()
        })),+];
    };
}

type Region = *const [usize; 3];

enqueues! {
    48 clEnqueueReadBuffer(buffer: Handle, blocking: u32, offset: usize, size: usize, to: Handle)
        => Work::Copy(Size::Bytes(size));
    49 clEnqueueWriteBuffer(buffer: Handle, blocking: u32, offset: usize, size: usize, from: Handle)
        => Work::Copy(Size::Bytes(size));
    50 clEnqueueCopyBuffer(from: Handle, to: Handle, from_offset: usize, to_offset: usize, size: usize)
        => Work::Copy(Size::Bytes(size));
    51 clEnqueueReadImage(
        image: Handle, blocking: u32, origin: Region, region: Region, row: usize, slice: usize, to: Handle
    ) => Work::Copy(Size::Region(region, Some(image)));
    52 clEnqueueWriteImage(
        image: Handle, blocking: u32, origin: Region, region: Region, row: usize, slice: usize, from: Handle
    ) => Work::Copy(Size::Region(region, Some(image)));
    53 clEnqueueCopyImage(from: Handle, to: Handle, from_origin: Region, to_origin: Region, region: Region)
        => Work::Copy(Size::Region(region, Some(from)));
    54 clEnqueueCopyImageToBuffer(from: Handle, to: Handle, origin: Region, region: Region, offset: usize)
        => Work::Copy(Size::Region(region, Some(from)));
    55 clEnqueueCopyBufferToImage(from: Handle, to: Handle, offset: usize, origin: Region, region: Region)
        => Work::Copy(Size::Region(region, Some(to)));
    59 clEnqueueNDRangeKernel(kernel: Handle, dimensions: u32, offset: Handle, global: Handle, local: Handle)
        => Work::Kernel(kernel);
    60 clEnqueueTask(kernel: Handle) => Work::Kernel(kernel);
    86 clEnqueueReadBufferRect(
        buffer: Handle, blocking: u32, origin: Region, host_origin: Region, region: Region,
        row: usize, slice: usize, host_row: usize, host_slice: usize, to: Handle
    ) => Work::Copy(Size::Region(region, None));
    87 clEnqueueWriteBufferRect(
        buffer: Handle, blocking: u32, origin: Region, host_origin: Region, region: Region,
        row: usize, slice: usize, host_row: usize, host_slice: usize, from: Handle
    ) => Work::Copy(Size::Region(region, None));
    88 clEnqueueCopyBufferRect(
        from: Handle, to: Handle, from_origin: Region, to_origin: Region, region: Region,
        from_row: usize, from_slice: usize, to_row: usize, to_slice: usize
    ) => Work::Copy(Size::Region(region, None));
    102 clEnqueueFillBuffer(buffer: Handle, pattern: Handle, pattern_size: usize, offset: usize, size: usize)
        => Work::Fill(Size::Bytes(size));
    103 clEnqueueFillImage(image: Handle, color: Handle, origin: Region, region: Region)
        => Work::Fill(Size::Region(region, Some(image)));
    129 clEnqueueSVMMemcpy(blocking: u32, to: Handle, from: Handle, size: usize)
        => Work::Copy(Size::Bytes(size));
    130 clEnqueueSVMMemFill(to: Handle, pattern: Handle, pattern_size: usize, size: usize)
        => Work::Fill(Size::Bytes(size));
}

/// Records `wait` as a call that waits for the device. Returns its status and its correlation ID.
fn record_wait(api: Name, wait: impl FnOnce() -> Status) -> (Status, Option<u64>) {
    if !is_wanted() {
        return (wait(), None);
    }
    let correlation = PORT.new_correlation();
    PORT.begin_call(CallKind::Sync, api, correlation);
    let status = wait();
    PORT.end_call(if status == SUCCESS { Outcome::Done } else { Outcome::Failed });
    (status, Some(correlation))
}

unsafe extern "C" fn finish(queue: Handle) -> Status {
    let wait = || call_target!(FINISH, (queue => Handle) -> Status);
    let (status, correlation) = record_wait(*queue::FINISH, wait);
    if let (SUCCESS, Some(correlation)) = (status, correlation)
        // SAFETY: the driver has accepted the queue.
        && let Some(tracker) = unsafe { tracker_of(queue) }
    {
        let event = SyncEvent::new(tracker.device(), correlation, SyncKind::StreamSync);
        PORT.report_sync(event.stream(tracker.stream));
    }
    status
}

unsafe extern "C" fn wait_for_events(count: u32, events: Handle) -> Status {
    static API: LazyLock<Name> = LazyLock::new(|| backend::name("clWaitForEvents"));
    record_wait(*API, || call_target!(WAIT_FOR_EVENTS, (count => u32, events => Handle) -> Status))
        .0
}
