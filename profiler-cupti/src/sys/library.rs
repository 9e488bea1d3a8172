//! Opens a library for good, and binds its functions.

use std::error::Error as _;
use std::ffi::c_void;
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;

/// A function as we call it, for the check against the headers.
#[derive(Debug, Clone, Copy)]
pub struct Signature {
    /// The symbol.
    pub name: &'static str,
    /// The size of each parameter.
    pub parameter_sizes: &'static [usize],
}

/// Opens `path`, or says why not. The library is never closed: NVIDIA's keep threads and hooks.
pub(crate) fn open(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: this runs the initialisers of a library that is NVIDIA's, or that the user named.
    match unsafe { Library::new(path) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(error.source().map_or(error.to_string(), ToString::to_string)),
    }
}

/// The address of a symbol, or null.
pub(super) fn address(library: &Library, name: &str) -> *mut c_void {
    // SAFETY: any symbol's address is a valid raw pointer.
    unsafe { library.get(name) }.map_or(null_mut(), |symbol| *symbol)
}

/// Declares a table of functions that return a status. Calling one that the library lacks gives
/// the status `$missing`.
macro_rules! functions {
    ($(#[$doc:meta])* $table:ident, $error:ident, $missing:expr;
     $($name:ident($($parameter:ident: $type:ty),*);)+) => {
        $(#[$doc])*
        #[allow(non_snake_case)]
        #[derive(Debug)]
        pub struct $table {
            $($name: Option<unsafe extern "C" fn($($type),*) -> u32>,)+
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $table {
            /// Every function.
            pub const ALL: &[$crate::sys::Signature] = &[$($crate::sys::Signature {
                name: stringify!($name),
                parameter_sizes: &[$(size_of::<$type>()),*],
            }),+];

            fn bind(library: &'static libloading::Library) -> Self {
                // SAFETY: the signatures are those of the headers, and the library stays loaded.
                unsafe {
                    Self { $($name: std::mem::transmute::<
                        *mut std::ffi::c_void,
                        Option<unsafe extern "C" fn($($type),*) -> u32>,
                    >($crate::sys::library::address(library, stringify!($name))),)+ }
                }
            }

            /// The functions that the library lacks.
            pub fn missing(&self) -> Vec<&'static str> {
                let present = [$(self.$name.is_some()),+];
                Self::ALL.iter().zip(present).filter(|f| !f.1).map(|f| f.0.name).collect()
            }

            $(pub(crate) unsafe fn $name(&self, $($parameter: $type),*) -> Result<(), $crate::Error> {
                // SAFETY: the caller keeps the function's contract.
                match self.$name.map_or($missing, |function| unsafe { function($($parameter),*) }) {
                    0 => Ok(()),
                    code => Err($crate::Error::$error { call: stringify!($name), code }),
                }
            })+
        }
    };
}

pub(super) use functions;

/// The value that `call` writes through its argument.
pub(crate) fn out<T: Default, E>(call: impl FnOnce(&mut T) -> Result<(), E>) -> Result<T, E> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}
