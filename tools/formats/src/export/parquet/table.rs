//! Writes rows to one Parquet file, a row group at a time.
//!
//! Every integer is signed and has 64 bits: Spark rejects timestamps in nanoseconds, and reads
//! unsigned integers as decimals.

use std::io;
use std::path::Path;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;

use crate::export::process::signed;
use crate::export::{Error, OutputFile, Result};

/// A row group ends at either of these, which bounds the memory of a table.
const GROUP_ROWS: usize = 1 << 17;
const GROUP_TEXT_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Int,
    Float,
    Text,
    Bool,
}

/// A table's name and columns. Any column may hold nulls.
pub struct Schema<const N: usize> {
    pub name: &'static str,
    pub columns: [(&'static str, Type); N],
}

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Int(i64),
    Float(f64),
    Text(&'a str),
    Bool(bool),
}

macro_rules! cells {
    ($($from:ty: $value:ident => $cell:expr,)+) => {$(
        impl<'a> From<$from> for Cell<'a> {
            fn from($value: $from) -> Self {
                $cell
            }
        }
    )+};
}

cells! {
    i64: value => Self::Int(value),
    u32: value => Self::Int(value.into()),
    u64: value => Self::Int(signed(value)),
    u128: value => Self::Int(value.try_into().unwrap_or(i64::MAX)),
    f64: value => Self::Float(value),
    bool: value => Self::Bool(value),
    &'a str: value => Self::Text(value),
}

impl<T: Into<Self>> From<Option<T>> for Cell<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// The values that are not null are in the one list that fits the column's type.
#[derive(Default)]
struct Column {
    /// By row: 1 for a value, 0 for a null.
    levels: Vec<i16>,
    ints: Vec<i64>,
    floats: Vec<f64>,
    bools: Vec<bool>,
    text_lens: Vec<usize>,
    text: Vec<u8>,
}

impl Column {
    fn write(
        self,
        kind: Type,
        writer: &mut SerializedColumnWriter<'_>,
    ) -> parquet::errors::Result<usize> {
        let levels = Some(&self.levels[..]);
        match kind {
            Type::Int => writer.typed::<Int64Type>().write_batch(&self.ints, levels, None),
            Type::Float => writer.typed::<DoubleType>().write_batch(&self.floats, levels, None),
            Type::Bool => writer.typed::<BoolType>().write_batch(&self.bools, levels, None),
            Type::Text => {
                let (all, mut end) = (ByteArray::from(self.text), 0);
                let next = |&len: &usize| {
                    end += len;
                    all.slice(end - len, len)
                };
                let texts: Vec<_> = self.text_lens.iter().map(next).collect();
                writer.typed::<ByteArrayType>().write_batch(&texts, levels, None)
            }
        }
    }
}

pub struct Table<const N: usize> {
    schema: &'static Schema<N>,
    writer: SerializedFileWriter<OutputFile>,
    columns: [Column; N],
    rows: usize,
    text_bytes: usize,
}

impl<const N: usize> Table<N> {
    pub fn create(path: &Path, schema: &'static Schema<N>) -> Result<Self> {
        let fields = schema.columns.map(|(name, kind)| match kind {
            Type::Int => format!("optional int64 {name};"),
            Type::Text => format!("optional binary {name} (STRING);"),
            Type::Float => format!("optional double {name};"),
            Type::Bool => format!("optional boolean {name};"),
        });
        let message =
            parse_message_type(&format!("message {} {{ {} }}", schema.name, fields.concat()))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = SerializedFileWriter::new(
            OutputFile::create(path)?,
            Arc::new(message),
            Arc::new(properties),
        )?;
        Ok(Self {
            schema,
            writer,
            columns: std::array::from_fn(|_| Column::default()),
            rows: 0,
            text_bytes: 0,
        })
    }

    pub fn push(&mut self, row: [Cell<'_>; N]) -> Result {
        for (column, cell) in self.columns.iter_mut().zip(row) {
            column.levels.push(i16::from(!matches!(cell, Cell::Null)));
            match cell {
                Cell::Null => {}
                Cell::Int(value) => column.ints.push(value),
                Cell::Float(value) => column.floats.push(value),
                Cell::Bool(value) => column.bools.push(value),
                Cell::Text(text) => {
                    column.text_lens.push(text.len());
                    column.text.extend_from_slice(text.as_bytes());
                    self.text_bytes += text.len();
                }
            }
        }
        self.rows += 1;
        if self.rows >= GROUP_ROWS || self.text_bytes >= GROUP_TEXT_BYTES {
            self.write_group()?;
        }
        Ok(())
    }

    pub fn commit(mut self) -> Result {
        if self.rows > 0 {
            self.write_group()?;
        }
        Ok(self.writer.into_inner()?.commit()?)
    }

    fn write_group(&mut self) -> Result {
        let mut group = self.writer.next_row_group()?;
        for (column, (_, kind)) in self.columns.iter_mut().zip(self.schema.columns) {
            let Some(mut writer) = group.next_column()? else { break };
            std::mem::take(column).write(kind, &mut writer)?;
            writer.close()?;
        }
        group.close()?;
        (self.rows, self.text_bytes) = (0, 0);
        Ok(())
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::Write(match error {
            ParquetError::External(cause) => io::Error::other(cause),
            other => io::Error::other(other),
        })
    }
}
