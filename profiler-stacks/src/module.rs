//! One loaded binary: its addresses, its identity and its unwind tables.

#![allow(unsafe_code, reason = "it reads what the loader has mapped")]

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::ops::{Deref, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use framehop::ExplicitModuleSectionInfo;
use kernscope_core::process;
use kernscope_core::stacks::{self, NativeFrame};
use kernscope_core::trace::BinaryId;
use libc::{Elf64_Phdr, dl_phdr_info};
use memmap2::{Mmap, MmapOptions};

const NOT_INTERNED: u32 = u32::MAX;

/// Unwind tables that stay readable after `dlclose`. A mapping of the file costs nothing until it
/// is read, which matters with tables of tens of megabytes.
pub enum Table {
    Mapped(Mmap),
    Copied(Box<[u8]>),
}

impl Deref for Table {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Copied(bytes) => bytes,
        }
    }
}

pub struct Module {
    /// The addresses of its code.
    pub code: Range<u64>,
    pub unwind: framehop::Module<Table>,
    /// What the loader added to the binary's own addresses.
    bias: u64,
    /// The loader's name for it, which is empty for the executable.
    name: PathBuf,
    path: String,
    build_id: String,
    binary: AtomicU32,
}

impl Module {
    /// `None` if the binary has no code.
    pub fn new(loaded: &Loaded<'_>) -> Option<Self> {
        let is_code = |header: &&Elf64_Phdr| header.p_flags & libc::PF_X != 0;
        let segments = || loaded.headers_of(libc::PT_LOAD).filter(is_code);
        let start = segments().map(|header| header.p_vaddr).min()?;
        let end = segments().map(|header| header.p_vaddr + header.p_memsz).max()?;
        let code = loaded.bias.wrapping_add(start)..loaded.bias.wrapping_add(end);

        let is_executable = loaded.name.as_os_str().is_empty();
        let path = if is_executable { process::executable() } else { loaded.name.into() };
        let path = path.canonicalize().unwrap_or(path);
        let tables =
            loaded.unwind_tables(File::open(&path).ok().as_ref()).unwrap_or_else(no_tables);
        Some(Self {
            unwind: framehop::Module::new(String::new(), code.clone(), loaded.bias, tables),
            code,
            bias: loaded.bias,
            name: loaded.name.into(),
            path: path.to_string_lossy().into_owned(),
            build_id: loaded.build_id(),
            binary: AtomicU32::new(NOT_INTERNED),
        })
    }

    /// Whether this still describes `loaded`.
    pub fn is(&self, loaded: &Loaded<'_>) -> bool {
        self.bias == loaded.bias && self.name == loaded.name && self.build_id == loaded.build_id()
    }

    /// An address in its code, as a trace stores it.
    pub fn frame(&self, address: u64) -> Option<NativeFrame> {
        if self.binary.load(Relaxed) == NOT_INTERNED {
            self.binary.store(stacks::intern_binary(&self.path, &self.build_id)?.0, Relaxed);
        }
        let binary = BinaryId(self.binary.load(Relaxed));
        Some(NativeFrame { binary, address: address.wrapping_sub(self.bias) })
    }
}

/// A walk passes through a binary that has no tables by its frame pointers, if it keeps them.
fn no_tables() -> ExplicitModuleSectionInfo<Table> {
    ExplicitModuleSectionInfo {
        base_svma: 0,
        text_svma: None,
        text: None,
        stubs_svma: None,
        stub_helper_svma: None,
        got_svma: None,
        unwind_info: None,
        eh_frame_svma: None,
        eh_frame: None,
        eh_frame_hdr_svma: None,
        eh_frame_hdr: None,
        debug_frame: None,
        text_segment_svma: None,
        text_segment: None,
    }
}

/// A binary, while the loader keeps it from being unloaded.
pub struct Loaded<'a> {
    name: &'a Path,
    bias: u64,
    headers: &'a [Elf64_Phdr],
}

impl<'a> Loaded<'a> {
    /// # Safety
    ///
    /// `info` must be the argument of a running callback of `dl_iterate_phdr`.
    pub unsafe fn new(info: &'a dl_phdr_info) -> Self {
        // SAFETY: the loader gives a C string, and `dlpi_phnum` headers.
        let (name, headers) = unsafe {
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (CStr::from_ptr(info.dlpi_name), headers)
        };
        Self { name: Path::new(OsStr::from_bytes(name.to_bytes())), bias: info.dlpi_addr, headers }
    }

    fn headers_of(&self, kind: u32) -> impl Iterator<Item = &'a Elf64_Phdr> + use<'a> {
        self.headers.iter().filter(move |header| header.p_type == kind)
    }

    /// The bytes from one of the binary's own addresses to the end of its segment, and their offset
    /// in the file.
    fn bytes_from(&self, address: u64) -> Option<(&'a [u8], u64)> {
        let segment = self.headers_of(libc::PT_LOAD).find(|header| {
            header.p_flags & libc::PF_R != 0
                && (header.p_vaddr..header.p_vaddr + header.p_filesz).contains(&address)
        })?;
        let skipped = address - segment.p_vaddr;
        let start = self.bias.wrapping_add(address) as *const u8;
        // SAFETY: the bytes lie in a readable segment, which stays mapped for `'a`.
        let bytes = unsafe { slice::from_raw_parts(start, (segment.p_filesz - skipped) as usize) };
        Some((bytes, segment.p_offset + skipped))
    }

    /// The GNU build ID in hexadecimal, or nothing.
    fn build_id(&self) -> String {
        let in_segment = |header: &Elf64_Phdr| {
            let notes = self.bytes_from(header.p_vaddr)?.0.get(..header.p_filesz as usize)?;
            find_build_id(notes)
        };
        let id = self.headers_of(libc::PT_NOTE).find_map(in_segment).unwrap_or_default();
        id.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// `.eh_frame_hdr` has a program header, and begins with the distance to `.eh_frame`.
    fn unwind_tables(&self, file: Option<&File>) -> Option<ExplicitModuleSectionInfo<Table>> {
        const RELATIVE_32_BITS: u8 = 0x1b;
        const RELATIVE_64_BITS: u8 = 0x1c;
        let index_address = self.headers_of(libc::PT_GNU_EH_FRAME).next()?.p_vaddr;
        let (head, pointer) = self.bytes_from(index_address)?.0.split_first_chunk::<4>()?;
        let distance = match head[1] {
            RELATIVE_32_BITS => i32::from_ne_bytes(*pointer.first_chunk()?).into(),
            RELATIVE_64_BITS => i64::from_ne_bytes(*pointer.first_chunk()?),
            _ => return None,
        };
        let frames_address = (index_address + 4).checked_add_signed(distance)?;
        let (index, frames) = (self.keep(index_address, file)?, self.keep(frames_address, file)?);
        Some(ExplicitModuleSectionInfo {
            eh_frame_hdr_svma: Some(index_address..index_address + index.len() as u64),
            eh_frame_hdr: Some(index),
            eh_frame_svma: Some(frames_address..frames_address + frames.len() as u64),
            eh_frame: Some(frames),
            ..no_tables()
        })
    }

    /// The rest of a segment: from the file, unless that is gone or has been replaced.
    fn keep(&self, address: u64, file: Option<&File>) -> Option<Table> {
        const COMPARED_BYTES: usize = 256;
        let (loaded, offset) = self.bytes_from(address)?;
        let is_long_enough = |file: &&File| {
            file.metadata().is_ok_and(|file| file.len() >= offset + loaded.len() as u64)
        };
        let mapped = file.filter(is_long_enough).and_then(|file| {
            // SAFETY: the loader maps the same file, so the program already relies on it not changing.
            unsafe { MmapOptions::new().offset(offset).len(loaded.len()).map(file) }.ok()
        });
        let start = &loaded[..loaded.len().min(COMPARED_BYTES)];
        let mapped = mapped.filter(|map| map.starts_with(start));
        Some(mapped.map_or_else(|| Table::Copied(loaded.into()), Table::Mapped))
    }
}

/// A note is three words (two lengths and a type), a name and a value, each padded to four bytes.
fn find_build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const BUILD_ID: usize = 3;
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_bytes, value_bytes, kind) = (word(0)?, word(4)?, word(8)?);
        let value_at = 12 + name_bytes.next_multiple_of(4);
        if kind == BUILD_ID && notes.get(12..value_at)? == b"GNU\0" {
            return notes.get(value_at..value_at + value_bytes);
        }
        notes = notes.get(value_at + value_bytes.next_multiple_of(4)..)?;
    }
}
