//! Reads the tables of an export whose schema depends on its version and on what it recorded.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use rustc_hash::FxHashSet;

use crate::import::error::{Problem, Result};
use crate::import::names::lossy_text;
use crate::import::progress::ProgressMeter;

/// About what a row takes on disk, for showing progress.
const ROW_BYTES: u64 = 64;
const ROWS_PER_TICK: u64 = 4096;

pub struct Database<'a> {
    connection: Connection,
    tables: FxHashSet<String>,
    /// The tables that [`Self::rows`] has not visited.
    unread: RefCell<FxHashSet<String>>,
    meter: &'a ProgressMeter,
    /// Whether a table ended at a page that is damaged or missing.
    pub damaged: Cell<bool>,
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.to_string())
    }
}

impl<'a> Database<'a> {
    pub fn open(path: &Path, meter: &'a ProgressMeter) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(immutable_uri(path)?, flags)?;
        // With `writable_schema`, SQLite opens a file that is shorter than its header says.
        connection.execute_batch(
            "PRAGMA writable_schema = ON; PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON",
        )?;
        let mut database = Self {
            connection,
            tables: FxHashSet::default(),
            unread: RefCell::default(),
            meter,
            damaged: Cell::new(false),
        };
        // A view or a virtual table could run any query, even an endless one, under a table's name.
        let mut tables = FxHashSet::default();
        database.query(
            "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%'",
            |[name]| {
                tables.insert(name.text().into());
                Ok(())
            },
        )?;
        database.unread = RefCell::new(tables.clone());
        database.tables = tables;
        Ok(database)
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    /// Visits each row of `table` in the file's order. An absent table has no rows, and an absent
    /// column is null.
    pub fn rows<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        visit: impl FnMut([Value<'_>; N]) -> Result<()>,
    ) -> Result<()> {
        if !self.has(table) {
            return Ok(());
        }
        self.unread.borrow_mut().remove(table);
        let present = self.columns(table)?;
        if present.is_empty() {
            self.damaged.set(true);
            return Ok(());
        }
        let column =
            |name: &str| if present.contains(name) { format!("\"{name}\"") } else { "NULL".into() };
        self.query(
            &format!("SELECT {} FROM {table} NOT INDEXED", columns.map(column).join(", ")),
            visit,
        )
    }

    /// The tables of intervals that nothing has read, sorted by name.
    pub fn unread_event_tables(&self) -> Result<Vec<String>> {
        // These names come from the file, and go into queries.
        let is_plain =
            |name: &&String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let mut tables = Vec::new();
        for table in self.unread.borrow().iter().filter(is_plain) {
            let columns = self.columns(table)?;
            if columns.contains("start") && columns.contains("end") {
                tables.push(table.clone());
            }
        }
        tables.sort();
        Ok(tables)
    }

    pub fn count(&self, table: &str) -> Result<u64> {
        let mut rows = 0;
        self.query(&format!("SELECT count(*) FROM \"{table}\" NOT INDEXED"), |[count]| {
            rows = count.int().unwrap_or(0);
            Ok(())
        })?;
        Ok(rows)
    }

    fn columns(&self, table: &str) -> Result<FxHashSet<String>> {
        let mut columns = FxHashSet::default();
        self.query(&format!("PRAGMA table_info(\"{table}\")"), |[_, name]| {
            columns.insert(name.text().into_owned());
            Ok(())
        })?;
        Ok(columns)
    }

    fn query<const N: usize>(
        &self,
        sql: &str,
        visit: impl FnMut([Value<'_>; N]) -> Result<()>,
    ) -> Result<()> {
        match self.try_query(sql, visit) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
                self.damaged.set(true);
                Ok(())
            }
            other => other?,
        }
    }

    fn try_query<const N: usize>(
        &self,
        sql: &str,
        mut visit: impl FnMut([Value<'_>; N]) -> Result<()>,
    ) -> rusqlite::Result<Result<()>> {
        let mut statement = self.connection.prepare(sql)?;
        let mut rows = statement.query([])?;
        let mut count = 0;
        while let Some(row) = rows.next()? {
            let values =
                std::array::from_fn(|index| Value(row.get_ref(index).unwrap_or(ValueRef::Null)));
            if let Err(problem) = visit(values) {
                return Ok(Err(problem));
            }
            count += 1;
            if count % ROWS_PER_TICK == 0 {
                self.meter.advance(ROWS_PER_TICK * ROW_BYTES);
            }
        }
        Ok(Ok(()))
    }
}

/// SQLite then takes no locks and makes no files beside this one, so a read-only folder works.
fn immutable_uri(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    let encode = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") }
    };
    let path: String = path.as_os_str().as_encoded_bytes().iter().map(encode).collect();
    Ok(format!("file:{path}?immutable=1"))
}

#[derive(Clone, Copy)]
pub struct Value<'a>(ValueRef<'a>);

impl<'a> Value<'a> {
    /// A whole number in range. SQLite lets any column hold any type.
    pub fn int<T: TryFrom<i64>>(self) -> Option<T> {
        let int = match self.0 {
            ValueRef::Integer(int) => int,
            // Pandas turns a column with nulls into floats.
            ValueRef::Real(real) => real as i64,
            ValueRef::Null => return None,
            _ => self.text().parse().ok()?,
        };
        int.try_into().ok()
    }

    /// The bits of an ID or an address, which SQLite stores signed.
    pub fn bits(self) -> Option<u64> {
        self.int::<i64>().map(|int| int as u64)
    }

    pub fn text(self) -> Cow<'a, str> {
        match self.0 {
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => lossy_text(bytes),
            _ => "".into(),
        }
    }
}
