//! A program's table as bytes, to keep beside a compile cache.
//!
//! ```text
//! file    "KSPROG" version:number name:text count:number op*
//! op      name:text count:number place*
//! place   count:number name:text* file:text line:number tag:text, and in version 2 count:number work*
//! work    count:number name:text* id:word flops:word bytes:word items:word type:word
//! text    length:number UTF-8
//! number  4 bytes, little-endian
//! word    8 bytes, little-endian. An amount that is not declared is all ones
//! ```
//!
//! A table with no declared work is written as version 1, which older readers take too.

use std::fmt;

use kernscope_trace::Work;

use super::place::{Place, PlaceWork};
use super::table::{Op, Program};

const MAGIC: &[u8] = b"KSPROG";
const VERSION: u32 = 2;

/// Why bytes could not be loaded as a [`Program`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadError {
    /// They were not written by [`Program::to_bytes`].
    NotAProgram,
    /// They are in this version of the format, which this kernscope does not know.
    Version(u32),
    /// They are cut short, or are not laid out as they say.
    Damaged,
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAProgram => f.write_str("the bytes are not a kernscope program table"),
            Self::Version(found) => {
                write!(
                    f,
                    "the program table is of version {found}, and this kernscope reads up to {VERSION}"
                )
            }
            Self::Damaged => f.write_str("the program table is cut short or damaged"),
        }?;
        f.write_str(". Treat it as a cache miss, and build the program again.")
    }
}

impl std::error::Error for LoadError {}

impl Program {
    /// The table as bytes that mean the same in any process.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer(MAGIC.to_vec());
        let has_work = self.ops().iter().flat_map(Op::places).any(|place| !place.work().is_empty());
        out.number(if has_work { VERSION } else { 1 });
        out.text(self.name());
        out.list(self.ops(), |out, op| {
            out.text(op.name());
            out.list(op.places(), |out, place| {
                out.list(place.path(), |out, name| out.text(name));
                out.text(place.file());
                out.number(place.line());
                out.text(place.tag());
                if has_work {
                    out.list(place.work(), Writer::work);
                }
            });
        });
        out.0
    }

    /// Loads what [`to_bytes`](Self::to_bytes) returned.
    ///
    /// # Errors
    ///
    /// If `bytes` are anything else, or only part of that.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, LoadError> {
        let mut input = Reader(bytes.strip_prefix(MAGIC).ok_or(LoadError::NotAProgram)?);
        match input.number().ok_or(LoadError::Damaged)? {
            version @ 1..=VERSION => {
                input.program(version).filter(|_| input.0.is_empty()).ok_or(LoadError::Damaged)
            }
            other => Err(LoadError::Version(other)),
        }
    }
}

struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, number: u32) {
        self.0.extend(number.to_le_bytes());
    }

    fn text(&mut self, text: &str) {
        self.number(text.len() as u32);
        self.0.extend(text.as_bytes());
    }

    fn work(&mut self, PlaceWork { path, id, work }: &PlaceWork) {
        self.list(path, |out, name| out.text(name));
        for word in [*id].into_iter().chain(work.to_words()) {
            self.0.extend(word.to_le_bytes());
        }
    }

    fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.number(items.len() as u32);
        items.iter().for_each(|item| write(self, item));
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn program(&mut self, version: u32) -> Option<Program> {
        let op = |input: &mut Self| {
            Some(Op::new(input.text()?, input.list(|input| input.place(version))?))
        };
        Some(Program::new(self.text()?, self.list(op)?))
    }

    fn place(&mut self, version: u32) -> Option<Place> {
        let place = Place::new(self.list(Self::text)?, self.text()?, self.number()?);
        let place = place.with_tag(self.text()?);
        Some(if version > 1 { place.with_work(self.list(Self::work)?) } else { place })
    }

    fn work(&mut self) -> Option<PlaceWork> {
        let (path, id) = (self.list(Self::text)?, self.word()?);
        let work = Work::from_words([self.word()?, self.word()?, self.word()?, self.word()?]);
        Some(PlaceWork { path, id, work })
    }

    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<String> {
        let length = self.number()? as usize;
        String::from_utf8(self.0.split_off(..length)?.to_vec()).ok()
    }

    /// Grows as items arrive, so a false count cannot ask for memory.
    fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| read(self)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::Builder;
    use super::*;

    fn program() -> Program {
        let mut build = Builder::new("naïve\nprogram");
        let dot = build.op_at("dot", [Place::new(["a/b", "", "layer[3]"], "src/é.rs", 7)]);
        let add = build.op_at("add", [Place::new(["c"], "", 0).with_tag("jvp")]);
        build.op_at("copy", []);
        let work = Work::new([Some(7), None, Some(0)], kernscope_trace::DataType::Bf16);
        let work = vec![PlaceWork { path: vec!["c".into()], id: 3, work }];
        build.op_at("mul", [Place::new(["c", "d"], "", 0).with_work(work)]);
        build.fuse("fusion", [dot, add]);
        build.finish()
    }

    #[test]
    fn a_saved_table_loads_unchanged() {
        assert_eq!(Program::from_bytes(&program().to_bytes()), Ok(program()));
    }

    #[test]
    fn a_table_of_version_one_still_loads() {
        let bytes = b"KSPROG\x01\0\0\0\x01\0\0\0p\x01\0\0\0\x01\0\0\0o\x01\0\0\0\
            \x01\0\0\0\x01\0\0\0s\x01\0\0\0f\x09\0\0\0\x01\0\0\0t";
        let mut build = Builder::new("p");
        build.op_at("o", [Place::new(["s"], "f", 9).with_tag("t")]);
        assert_eq!(Program::from_bytes(bytes), Ok(build.finish()));
    }

    #[test]
    fn a_table_that_is_cut_anywhere_or_has_more_after_it_is_refused() {
        let bytes = program().to_bytes();
        for length in MAGIC.len()..bytes.len() {
            assert_eq!(Program::from_bytes(&bytes[..length]), Err(LoadError::Damaged));
        }
        assert_eq!(Program::from_bytes(&[bytes, vec![0]].concat()), Err(LoadError::Damaged));
    }

    #[test]
    fn other_bytes_are_refused_with_the_reason() {
        assert_eq!(Program::from_bytes(b"{}"), Err(LoadError::NotAProgram));
        assert_eq!(Program::from_bytes(b"KSPROG\x03\0\0\0"), Err(LoadError::Version(3)));
        let endless = b"KSPROG\x01\0\0\0\0\0\0\0\xff\xff\xff\xff";
        assert_eq!(Program::from_bytes(endless), Err(LoadError::Damaged));
    }
}
