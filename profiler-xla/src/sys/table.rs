//! A plugin's function table, and calls through it.

use std::ffi::{c_int, c_void};
use std::{mem, ptr, slice};

/// One of a plugin's objects: a client, a device, a buffer, an event, an error.
pub type Handle = *mut c_void;

/// The argument struct of one function of the table.
///
/// # Safety
///
/// The type is `repr(C)`, begins with its `struct_size`, is valid when all zero, and is a prefix of
/// the struct that the function in `SLOT` takes.
pub unsafe trait Function: Copy {
    /// The function's place among the table's functions.
    const SLOT: usize;
    /// Its name in the header.
    const NAME: &str;

    /// Arguments that are all zero but for their size.
    fn new() -> Self {
        // SAFETY: the trait's contract makes zero valid and puts the size first.
        unsafe {
            let mut args: Self = mem::zeroed();
            (&raw mut args).cast::<usize>().write(size_of::<Self>());
            args
        }
    }
}

/// Declares argument structs, each as `slot "C name" Name { fields after the common two }`.
macro_rules! functions {
    ($($slot:literal $c_name:literal $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[doc = concat!("The arguments of `", $c_name, "`.")]
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name {
                pub struct_size: usize,
                pub extension_start: *mut std::ffi::c_void,
                $(pub $field: $type,)*
            }

            // SAFETY: the fields are integers and pointers, in the header's order.
            unsafe impl $crate::sys::Function for $name {
                const SLOT: usize = $slot;
                const NAME: &str = $c_name;
            }
        )*

        #[cfg(test)]
        #[allow(dead_code, reason = "only the library's list is checked against the header")]
        pub const SLOTS: &[(usize, &str)] = &[$(($slot, $c_name)),*];
    };
}
pub(crate) use functions;

/// What precedes the functions in `PJRT_Api`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Header {
    pub struct_size: usize,
    pub extension_start: *const Extension,
    pub version_struct_size: usize,
    pub version_extension_start: *const Extension,
    pub major_version: c_int,
    pub minor_version: c_int,
}

/// The minor version that put a size in front of each extension. Earlier lists have another layout.
const SIZED_EXTENSIONS: c_int = 45;

/// `PJRT_Extension_Base`: a link in a list of extensions.
#[repr(C)]
pub struct Extension {
    pub struct_size: usize,
    pub kind: c_int,
    pub next: *const Extension,
}

/// A `PJRT_Api` that lives as long as the process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Table(*const Header);

// SAFETY: a table is immutable, and PJRT's functions may be called from any thread.
unsafe impl Send for Table {}
// SAFETY: as above.
unsafe impl Sync for Table {}

impl Table {
    /// # Safety
    ///
    /// `api` points to a `PJRT_Api` that has a whole [`Header`] and is never changed or freed.
    pub unsafe fn new(api: *const c_void) -> Self {
        Self(api.cast())
    }

    pub fn as_ptr(self) -> *const c_void {
        self.0.cast()
    }

    pub fn header(self) -> Header {
        // SAFETY: the contract of `new`.
        unsafe { *self.0 }
    }

    /// Where the function that takes `A` is, in words from the table's start.
    pub fn word_of<A: Function>() -> usize {
        size_of::<Header>() / size_of::<usize>() + A::SLOT
    }

    /// The function that takes `A`, unless the plugin is older than it or leaves it out.
    pub fn function<A: Function>(self) -> Option<unsafe extern "C" fn(*mut A) -> Handle> {
        let word = Self::word_of::<A>();
        if word >= self.header().struct_size / size_of::<usize>() {
            return None;
        }
        // SAFETY: the word is within the table, and holds this function or null.
        unsafe { *self.0.cast::<Option<unsafe extern "C" fn(*mut A) -> Handle>>().add(word) }
    }

    /// Calls a function, and gives its arguments back with the outputs filled in.
    ///
    /// # Safety
    ///
    /// `args` are as the header asks.
    pub unsafe fn call<A: Function>(self, mut args: A) -> Result<A, String> {
        let function = self.function().ok_or_else(|| format!("the plugin has no {}", A::NAME))?;
        // SAFETY: the caller's contract. The result is null, or an error that is ours to free.
        unsafe { self.check(function(&raw mut args)) }.map(|()| args)
    }

    /// Turns an error into its message, and frees it.
    ///
    /// # Safety
    ///
    /// `error` is null, or an error of this plugin that the caller owns.
    pub unsafe fn check(self, error: Handle) -> Result<(), String> {
        if error.is_null() {
            return Ok(());
        }
        let mut message = super::ErrorMessage { error, ..Function::new() };
        // SAFETY: the message lives as long as the error, and is copied before that is freed.
        unsafe {
            self.call_void(&mut message);
            let text = text(message.message, message.message_size);
            self.call_void(&mut super::ErrorDestroy { error, ..Function::new() });
            Err(text)
        }
    }

    /// Calls one of the two functions that return nothing.
    unsafe fn call_void<A: Function>(self, args: &mut A) {
        type Returning<A, R> = unsafe extern "C" fn(*mut A) -> R;
        if let Some(function) = self.function::<A>() {
            // SAFETY: this is the function's real type, and the caller vouches for `args`.
            unsafe { mem::transmute::<Returning<A, Handle>, Returning<A, ()>>(function)(args) }
        }
    }

    /// The plugin's extension of this kind, if it has one that holds a whole `E`.
    ///
    /// # Safety
    ///
    /// `E` is a prefix of the struct of that kind.
    pub unsafe fn extension<E>(self, kind: c_int) -> Option<&'static E> {
        let Header { extension_start: mut next, minor_version, .. } = self.header();
        if minor_version < SIZED_EXTENSIONS {
            return None;
        }
        // SAFETY: the list lives as long as the table.
        while let Some(extension) = unsafe { next.as_ref() } {
            if extension.kind == kind && extension.struct_size >= size_of::<E>() {
                // SAFETY: the caller's contract, and the size was checked.
                return unsafe { next.cast::<E>().as_ref() };
            }
            next = extension.next;
        }
        None
    }
}

/// Whether `sized` is there, and of a version new enough to hold all of `A`.
///
/// A caller may leave outputs and unused fields unset, so read its arguments field by field.
///
/// # Safety
///
/// `sized` is null or points to a struct that begins with its size.
pub unsafe fn is_whole<A>(sized: *const A) -> bool {
    // SAFETY: the caller's contract.
    !sized.is_null() && unsafe { *sized.cast::<usize>() } >= size_of::<A>()
}

/// A copy of `sized`, if it [is whole](is_whole).
///
/// # Safety
///
/// As for [`is_whole`], and the fields that it has are set, to values that are valid in `A`.
pub unsafe fn read_whole<A: Copy>(sized: *const A) -> Option<A> {
    // SAFETY: the caller's contract, and the size is checked first.
    unsafe { is_whole(sized).then(|| ptr::read(sized)) }
}

/// An array that C passed as a pointer, perhaps null, and a length.
///
/// # Safety
///
/// `data` is null or points to `length` items that outlive the result.
pub unsafe fn items<'a, T>(data: *const T, length: usize) -> &'a [T] {
    // SAFETY: the caller's contract.
    if data.is_null() { &[] } else { unsafe { slice::from_raw_parts(data, length) } }
}

/// A copy of a string that C passed as a pointer, perhaps null, and a length.
///
/// # Safety
///
/// As for [`items`].
pub unsafe fn text(data: *const u8, length: usize) -> String {
    // SAFETY: the caller's contract.
    String::from_utf8_lossy(unsafe { items(data, length) }).into_owned()
}
