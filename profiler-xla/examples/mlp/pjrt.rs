//! Just enough of a PJRT binding to run programs on `f32` matrices. It knows nothing of kernscope:
//! it calls whatever function table it is given.

#![allow(unsafe_code, reason = "FFI")]

use std::ffi::{c_int, c_void};
use std::ptr;

use crate::sys::{self, Code, Function, Handle, Table, functions};

const F32: c_int = 11;
const INT64_VALUE: c_int = 1;

#[repr(C)]
pub struct NamedValue {
    header: [usize; 2],
    name: *const u8,
    name_size: usize,
    kind: c_int,
    value: i64,
    value_size: usize,
}

functions! {
    3 "PJRT_Plugin_Initialize" Initialize {}
    10 "PJRT_Client_Create" ClientCreate {
        options: *const NamedValue, num_options: usize, key_value_store: [usize; 4], client: Handle,
        try_get: [usize; 2],
    }
    11 "PJRT_Client_Destroy" ClientDestroy { client: Handle }
    16 "PJRT_Client_AddressableDevices" Devices {
        client: Handle, devices: *const Handle, num_devices: usize,
    }
    49 "PJRT_Executable_Serialize" Serialize {
        executable: Handle, bytes: *const u8, size: usize, owner: Handle,
        free: Option<unsafe extern "C" fn(Handle)>,
    }
    56 "PJRT_Executable_DeserializeAndLoad" Deserialize {
        client: Handle, bytes: *const u8, size: usize, loaded: Handle, overrides: [usize; 2],
    }
    58 "PJRT_Buffer_Destroy" BufferDestroy { buffer: Handle }
}

pub type Result<T> = std::result::Result<T, String>;

pub struct Client {
    table: Table,
    handle: Handle,
    devices: Vec<Handle>,
}

pub struct Executable<'a> {
    client: &'a Client,
    pub handle: Handle,
}

pub struct Buffer<'a> {
    client: &'a Client,
    handle: Handle,
}

impl Client {
    /// Opens `devices` CPU devices. Every program is compiled to run once on each.
    ///
    /// # Safety
    ///
    /// `api` is a `PJRT_Api` that lives as long as the process.
    pub unsafe fn new(api: *const c_void, devices: u8) -> Result<Self> {
        let name = "cpu_device_count";
        let option = NamedValue {
            header: [size_of::<NamedValue>(), 0],
            name: name.as_ptr(),
            name_size: name.len(),
            kind: INT64_VALUE,
            value: devices.into(),
            value_size: 1,
        };
        // SAFETY: the caller vouches for the table, and the client owns its list of devices.
        unsafe {
            let table = Table::new(api);
            table.call(Initialize::new())?;
            let create = ClientCreate { options: &option, num_options: 1, ..Function::new() };
            let client = table.call(create)?.client;
            let list = table.call(Devices { client, ..Function::new() })?;
            let devices = sys::items(list.devices, list.num_devices).to_vec();
            Ok(Self { table, handle: client, devices })
        }
    }

    pub fn compile(&self, stablehlo: &str) -> Result<Executable<'_>> {
        // CompileOptionsProto { executable_build_options { num_replicas, num_partitions: 1 } }
        let options = [0x1a, 4, 0x20, self.devices.len() as u8, 0x28, 1];
        // MLIR's lexer looks for a zero after the text, whatever size it is given.
        let mut text = [stablehlo.as_bytes(), &[0]].concat();
        let compiled = self.call(sys::ClientCompile {
            client: self.handle,
            program: &Code::new(&mut text[..stablehlo.len()], "mlir"),
            options: options.as_ptr(),
            options_size: options.len(),
            ..Function::new()
        })?;
        Ok(Executable { client: self, handle: compiled.executable })
    }

    /// Loads what [`Executable::serialize`] returned.
    pub fn load(&self, bytes: &[u8]) -> Result<Executable<'_>> {
        let (client, size) = (self.handle, bytes.len());
        let args = Deserialize { client, bytes: bytes.as_ptr(), size, ..Function::new() };
        Ok(Executable { client: self, handle: self.call(args)?.loaded })
    }

    pub fn upload(&self, device: usize, data: &[f32], shape: [usize; 2]) -> Result<Buffer<'_>> {
        assert_eq!(data.len(), shape[0] * shape[1]);
        let dims = shape.map(|size| size as i64);
        let uploaded = self.call(sys::BufferFromHost {
            client: self.handle,
            data: data.as_ptr().cast(),
            element_type: F32,
            dims: dims.as_ptr(),
            num_dims: dims.len(),
            device: self.devices[device],
            ..Function::new()
        })?;
        self.wait(uploaded.done_with_host_buffer)?;
        Ok(Buffer { client: self, handle: uploaded.buffer })
    }

    fn wait(&self, event: Handle) -> Result<()> {
        let outcome = self.call(sys::EventAwait { event, ..Function::new() });
        self.call(sys::EventDestroy { event, ..Function::new() })?;
        outcome.map(drop)
    }

    fn call<A: Function>(&self, args: A) -> Result<A> {
        // SAFETY: this module passes only live handles, and pointers to data that outlives the call.
        unsafe { self.table.call(args) }
    }
}

impl<'a> Executable<'a> {
    /// Starts a program that has one result, with a list of arguments for each device.
    pub fn run(&self, arguments: &[&[Buffer<'a>]]) -> Result<Vec<Buffer<'a>>> {
        let handles: Vec<Vec<_>> =
            arguments.iter().map(|list| list.iter().map(|it| it.handle).collect()).collect();
        let lists: Vec<_> = handles.iter().map(Vec::as_ptr).collect();
        let mut results = vec![ptr::null_mut(); lists.len()];
        let result_lists: Vec<_> = results.iter_mut().map(ptr::from_mut).collect();
        // All defaults, with room for the options of later versions.
        let mut options = [0_usize; 32];
        options[0] = size_of_val(&options);
        self.client.call(sys::Execute {
            loaded: self.handle,
            options: options.as_mut_ptr().cast(),
            argument_lists: lists.as_ptr(),
            num_devices: lists.len(),
            num_args: handles.iter().map(Vec::len).min().unwrap_or(0),
            output_lists: result_lists.as_ptr(),
            ..Function::new()
        })?;
        Ok(results.into_iter().map(|handle| Buffer { client: self.client, handle }).collect())
    }

    /// The bytes to keep in a compile cache.
    pub fn serialize(&self) -> Result<Vec<u8>> {
        let unload = sys::LoadedExecutable { loaded: self.handle, ..Function::new() };
        let executable = self.client.call(unload)?.executable;
        let saved = self.client.call(Serialize { executable, ..Function::new() });
        self.client.call(sys::ExecutableDestroy { executable, ..Function::new() })?;
        let saved = saved?;
        // SAFETY: the bytes live until their owner is freed.
        unsafe {
            let bytes = sys::items(saved.bytes, saved.size).to_vec();
            saved.free.inspect(|free| free(saved.owner));
            Ok(bytes)
        }
    }
}

impl Buffer<'_> {
    /// Waits for the buffer, and copies it to the host.
    pub fn download(&self) -> Result<Vec<f32>> {
        let sized = self.client.call(sys::ToHost { buffer: self.handle, ..Function::new() })?;
        let mut data = vec![0.0_f32; sized.dst_size / size_of::<f32>()];
        let copy = self.client.call(sys::ToHost { dst: data.as_mut_ptr().cast(), ..sized })?;
        self.client.wait(copy.event).map(|()| data)
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        let _ = self.client.call(BufferDestroy { buffer: self.handle, ..Function::new() });
    }
}

impl Drop for Executable<'_> {
    fn drop(&mut self) {
        let _ = self.client.call(sys::LoadedDestroy { loaded: self.handle, ..Function::new() });
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.call(ClientDestroy { client: self.handle, ..Function::new() });
    }
}
