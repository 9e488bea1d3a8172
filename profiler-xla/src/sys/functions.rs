//! The argument structs. Each has its function's place in the table and its name in the header.

use std::ffi::{c_int, c_void};

use super::{Handle, functions};

/// `PJRT_Program`.
#[repr(C)]
pub struct Code {
    pub struct_size: usize,
    pub extension_start: *mut c_void,
    pub code: *mut u8,
    pub code_size: usize,
    pub format: *const u8,
    pub format_size: usize,
}

impl Code {
    pub fn new(code: &mut [u8], format: &'static str) -> Self {
        Self {
            struct_size: size_of::<Self>(),
            extension_start: std::ptr::null_mut(),
            code: code.as_mut_ptr(),
            code_size: code.len(),
            format: format.as_ptr(),
            format_size: format.len(),
        }
    }
}

/// The start of `PJRT_ExecuteOptions`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ExecuteOptions {
    pub struct_size: usize,
    pub extension_start: *mut c_void,
    pub host_callbacks: [usize; 4],
    pub launch_id: c_int,
}

/// `PJRT_Event_OnReadyCallback`. It owns the error.
pub type OnReady = unsafe extern "C" fn(error: Handle, user_arg: *mut c_void);

functions! {
    0 "PJRT_Error_Destroy" ErrorDestroy { error: Handle }
    1 "PJRT_Error_Message" ErrorMessage { error: Handle, message: *const u8, message_size: usize }
    5 "PJRT_Event_Destroy" EventDestroy { event: Handle }
    8 "PJRT_Event_Await" EventAwait { event: Handle }
    9 "PJRT_Event_OnReady" EventOnReady {
        event: Handle, callback: Option<OnReady>, user_arg: *mut c_void,
    }
    10 "PJRT_Client_Create" ClientCreate { options: [usize; 6], client: Handle }
    12 "PJRT_Client_PlatformName" PlatformName {
        client: Handle, name: *const u8, name_size: usize,
    }
    20 "PJRT_Client_Compile" ClientCompile {
        client: Handle, program: *const Code, options: *const u8, options_size: usize,
        executable: Handle,
    }
    22 "PJRT_Client_BufferFromHostBuffer" BufferFromHost {
        client: Handle, data: *const c_void, element_type: c_int, dims: *const i64, num_dims: usize,
        byte_strides: *const i64, num_byte_strides: usize, semantics: c_int, device: Handle,
        memory: Handle, device_layout: Handle, done_with_host_buffer: Handle, buffer: Handle,
    }
    23 "PJRT_DeviceDescription_Id" DescriptionId { description: Handle, id: c_int }
    26 "PJRT_DeviceDescription_Kind" DescriptionKind {
        description: Handle, kind: *const u8, kind_size: usize,
    }
    29 "PJRT_Device_GetDescription" DeviceDescription { device: Handle, description: Handle }
    31 "PJRT_Device_LocalHardwareId" DeviceHardwareId { device: Handle, id: c_int }
    40 "PJRT_Executable_Destroy" ExecutableDestroy { executable: Handle }
    41 "PJRT_Executable_Name" ExecutableName {
        executable: Handle, name: *const u8, name_size: usize,
    }
    48 "PJRT_Executable_OptimizedProgram" OptimizedProgram { executable: Handle, program: *mut Code }
    50 "PJRT_LoadedExecutable_Destroy" LoadedDestroy { loaded: Handle }
    51 "PJRT_LoadedExecutable_GetExecutable" LoadedExecutable { loaded: Handle, executable: Handle }
    52 "PJRT_LoadedExecutable_AddressableDevices" LoadedDevices {
        loaded: Handle, devices: *const Handle, num_devices: usize,
    }
    55 "PJRT_LoadedExecutable_Execute" Execute {
        loaded: Handle, options: *mut ExecuteOptions, argument_lists: *const *const Handle,
        num_devices: usize, num_args: usize, output_lists: *const *mut Handle,
        complete_events: *mut Handle, execute_device: Handle,
    }
    56 "PJRT_Executable_DeserializeAndLoad" DeserializeAndLoad {
        client: Handle, serialized: *const u8, serialized_size: usize, loaded: Handle,
    }
    69 "PJRT_Buffer_CopyToDevice" CopyToDevice {}
    70 "PJRT_Buffer_ToHostBuffer" ToHost {
        buffer: Handle, host_layout: Handle, dst: *mut c_void, dst_size: usize, event: Handle,
    }
    89 "PJRT_Compile" Compile {}
    92 "PJRT_Buffer_CopyToMemory" CopyToMemory {}
    100 "PJRT_Buffer_CopyRawToHost" RawToHost {}
    102 "PJRT_AsyncHostToDeviceTransferManager_TransferData" TransferData {}
}
