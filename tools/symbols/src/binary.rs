//! Reads one binary's symbols and debug information.

use std::error::Error;
use std::fs::File;
use std::path::Path;

use addr2line::Loader;
use kernscope_trace::{Binary, Frame, FrameKind};
use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::name::{Language, Name};
use crate::ownership::Ownership;

pub struct Symbols {
    /// The file's name, without its folder.
    name: String,
    ownership: Ownership,
    /// Or why the binary can't be read.
    loader: Result<Loader, String>,
    is_stripped: bool,
    /// Whether one of the user's functions has been found with no source file.
    lacks_lines: bool,
    /// The module of the first of the user's functions to have each short name.
    modules: FxHashMap<String, String>,
}

/// What a binary's headers and symbol table say.
#[derive(Default)]
struct Summary {
    is_stripped: bool,
    main_crate: Option<String>,
}

impl Symbols {
    pub fn open(binary: &Binary) -> Self {
        let path = Path::new(&binary.path);
        let (summary, loader) = match summarize(binary) {
            Ok(summary) => (summary, Loader::new(path)),
            Err(error) => (Summary::default(), Err(error)),
        };
        Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            ownership: Ownership::new(path, summary.main_crate),
            loader: loader.map_err(|error| error.to_string()),
            is_stripped: summary.is_stripped,
            lacks_lines: false,
            modules: FxHashMap::default(),
        }
    }

    /// The function at `address` and those inlined there, outermost first. An address that has no
    /// symbol gets one frame, named after the binary.
    pub fn frames_at(&mut self, address: u64) -> Vec<Frame> {
        let places = self.loader.as_ref().map_or(Vec::new(), |loader| places_at(loader, address));
        if places.is_empty() {
            let function = format!("[{}]", self.name);
            return vec![Frame { function, kind: FrameKind::System, ..Frame::default() }];
        }
        places.into_iter().map(|place| self.frame(place)).collect()
    }

    fn frame(&mut self, Place { name, file, line }: Place) -> Frame {
        let kind = self.ownership.kind(&name, &file);
        let Name { mut function, module, .. } = name;
        if function.is_empty() {
            function = "{closure}".into();
        }
        if kind == FrameKind::User {
            self.lacks_lines |= file.is_empty();
            // Functions of one name would be one row, so later ones are told apart by their modules.
            if !module.is_empty()
                && *self.modules.entry(function.clone()).or_insert(module.clone()) != module
            {
                function = format!("{module}::{function}");
            }
        }
        Frame { function, module, file, line, kind }
    }

    /// What the user can do to get better names, if anything.
    pub fn hint(&self) -> Option<String> {
        let name = &self.name;
        match &self.loader {
            Err(_) if self.ownership.is_system => None,
            Err(error) => Some(format!("The functions of {name} have no names: {error}.")),
            Ok(_) if self.is_stripped && self.ownership.is_users_program => Some(format!(
                "{name} is stripped, so its functions have no names. Set `strip = false` and \
                 `debug = \"limited\"` under [profile.release] in Cargo.toml, or in C link without -s."
            )),
            Ok(_) => self.lacks_lines.then(|| {
                format!(
                    "{name} has no debug information, so an inlined function counts for its caller. \
                     Set `debug = \"limited\"` under [profile.release] in Cargo.toml, or in C use -g."
                )
            }),
        }
    }
}

/// A function, and a line in it.
struct Place {
    name: Name,
    file: String,
    line: u32,
}

fn places_at(loader: &Loader, address: u64) -> Vec<Place> {
    let mut places = Vec::new();
    if let Ok(mut frames) = loader.find_frames(address) {
        while let Ok(Some(frame)) = frames.next() {
            let symbol = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let location = frame.location.as_ref();
            places.push(Place {
                name: symbol.map(|symbol| Name::of(&symbol)).unwrap_or_default(),
                file: location.and_then(|location| location.file).unwrap_or_default().into(),
                line: location.and_then(|location| location.line).unwrap_or(0),
            });
        }
    }
    places.reverse();
    // Line tables alone give no path or type, but the symbol table has those of the outermost.
    match (places.first_mut(), loader.find_symbol(address)) {
        (Some(outermost), Some(symbol)) if outermost.name.language == Language::Unknown => {
            outermost.name = Name::of(symbol);
        }
        (None, Some(symbol)) => {
            places.push(Place { name: Name::of(symbol), file: String::new(), line: 0 })
        }
        _ => {}
    }
    places
}

/// Fails unless the file is still the binary that the process ran.
fn summarize(binary: &Binary) -> Result<Summary, Box<dyn Error>> {
    if !Path::new(&binary.path).is_file() {
        return Err("its file is gone".into());
    }
    // SAFETY: nothing should write to a binary that has just run. If something does, we read wrong
    // bytes, which the parser checks as it checks any.
    #[allow(unsafe_code, reason = "a library can take gigabytes, of which this reads little")]
    let bytes = unsafe { memmap2::Mmap::map(&File::open(&binary.path)?) }?;
    let file = object::File::parse(&*bytes)?;
    let build_id = file.build_id()?.unwrap_or_default();
    if build_id.iter().map(|byte| format!("{byte:02x}")).collect::<String>() != binary.build_id {
        return Err("its file has been replaced since it ran".into());
    }
    let main_crate = |symbol: &str| match Name::of(symbol) {
        Name { function, module, language: Language::Rust(of) }
            if function == "main" && module == of =>
        {
            Some(of)
        }
        _ => None,
    };
    let symbols = file.symbols().filter_map(|symbol| symbol.name().ok());
    Ok(Summary {
        is_stripped: file.symbol_table().is_none(),
        main_crate: symbols.filter(|symbol| symbol.contains("4main")).find_map(main_crate),
    })
}
