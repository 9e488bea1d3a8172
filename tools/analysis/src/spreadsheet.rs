//! A report's tables as CSV.

use kernscope_trace::path_part;

use crate::{
    DeviceRow, Finding, FunctionRow, KernelRow, Rates, Report, ScopePath, ScopeRow, ShapeRow,
    StepRow, printable,
};

/// The tables that have a CSV form.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants are the report's fields")]
pub enum CsvTable {
    #[default]
    Scopes,
    Operators,
    Functions,
    Kernels,
    Devices,
    Steps,
    Findings,
    Work,
}

/// A cell that a spreadsheet shows and doesn't evaluate.
fn text(text: &str) -> String {
    let text = printable(text);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.into_owned() }
}

/// The cell in quotes if it holds a quote or a separator. Spreadsheets in many locales split on
/// semicolons too, and would evaluate the second half of a bare `a;=1+1`. [`text`] has already
/// escaped tabs and line breaks.
fn quoted(cell: String) -> String {
    if cell.contains([',', ';', '"']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
}

/// A whole path in one cell, written as the exports write it.
fn path(path: &ScopePath) -> String {
    text(&path.names().into_iter().map(path_part).collect::<Vec<_>>().join("/"))
}

fn if_known(figure: Option<impl ToString>) -> String {
    figure.map(|figure| figure.to_string()).unwrap_or_default()
}

type Column<T> = (&'static str, fn(&T) -> String);

/// A column for each numeric field, named after it.
macro_rules! numbers {
    ($row:ty: $($field:ident),+) => {
        [$((stringify!($field), (|row| row.$field.to_string()) as fn(&$row) -> String)),+]
    };
}

fn write<'a, T: 'a>(rows: impl IntoIterator<Item = &'a T>, columns: &[&[Column<T>]]) -> String {
    let columns = columns.concat();
    let line = |cells: Vec<String>| cells.join(",") + "\n";
    let mut csv = line(columns.iter().map(|column| column.0.to_owned()).collect());
    for row in rows {
        csv += &line(columns.iter().map(|column| quoted(column.1(row))).collect());
    }
    csv
}

/// The columns of the [`Rates`] that a function finds in a row.
macro_rules! rates {
    ($row:ty, $of:expr) => {{
        const OF: fn(&$row) -> Option<Rates> = $of;
        let columns: [Column<$row>; 7] = [
            ("rate_time", |row| if_known(OF(row).map(|rates| rates.time))),
            ("flops_per_s", |row| if_known(OF(row).and_then(|rates| rates.flops_per_s))),
            ("bytes_per_s", |row| if_known(OF(row).and_then(|rates| rates.bytes_per_s))),
            ("items_per_s", |row| if_known(OF(row).and_then(|rates| rates.items_per_s))),
            ("share_of_peak", |row| if_known(OF(row).and_then(|rates| Some(rates.roof?.share)))),
            ("bound", |row| if_known(OF(row).and_then(|rates| Some(rates.roof?.bound)))),
            ("peak_source", |row| {
                if_known(OF(row).and_then(|rates| Some(rates.roof?.peak_source)))
            }),
        ];
        columns
    }};
}

fn shapes(report: &Report) -> String {
    type Row = (&'static str, ShapeRow);
    let rows =
        report.work.iter().flat_map(|kind| kind.shapes.iter().map(|row| (kind.kind, row.clone())));
    let columns: [Column<Row>; 9] = [
        ("kind", |row| row.0.to_owned()),
        ("operator", |row| text(&row.1.operator)),
        ("shape", |row| text(&row.1.shape)),
        ("data_type", |row| if_known(row.1.data_type)),
        ("backward", |row| row.1.backward.to_string()),
        ("calls", |row| row.1.calls.to_string()),
        ("flops", |row| row.1.flops.to_string()),
        ("bytes", |row| if_known(row.1.bytes)),
        ("device_ns", |row| row.1.device_ns.to_string()),
    ];
    write(&rows.collect::<Vec<_>>(), &[&columns, &rates!(Row, |row| row.1.rates)])
}

fn scopes(rows: &[ScopeRow]) -> String {
    let names: [Column<ScopeRow>; 2] =
        [("path", |row| path(&row.path)), ("file", |row| text(&row.file))];
    let figures = numbers!(ScopeRow: line, calls, host_ns, host_self_ns, host_wait_ns, alive_ns,
        device_ops, untimed_ops, device_ns, cpu_ns, device_self_ops, device_self_ns, cpu_self_ns);
    let optional: [Column<ScopeRow>; 4] = [
        ("wall_ns", |row| if_known(row.wall_ns)),
        ("median_ns", |row| if_known(row.median_ns)),
        ("p99_ns", |row| if_known(row.p99_ns)),
        ("max_ns", |row| if_known(row.max_ns)),
    ];
    let backward = numbers!(ScopeRow: backward_ns, backward_host_ns);
    let amounts: [Column<ScopeRow>; 3] = [
        ("flops", |row| if_known(row.flops)),
        ("bytes", |row| if_known(row.bytes)),
        ("items", |row| if_known(row.items)),
    ];
    // A trace that declares no work has none of these columns.
    let has_work = rows.iter().any(|row| !row.work.total.is_none());
    let work = [&amounts[..], &rates!(ScopeRow, |row| row.rates)].concat();
    let work = if has_work { &work[..] } else { &[] };
    write(rows, &[&names, &figures, &optional, &backward, work])
}

fn functions(rows: &[FunctionRow]) -> String {
    let names: [Column<FunctionRow>; 2] =
        [("path", |row| path(&row.path)), ("file", |row| text(&row.file))];
    let figures = numbers!(FunctionRow: line, library, device_ops, device_ns, device_self_ns, cpu_ns,
        backward_ns, backward_host_ns);
    let optional: [Column<FunctionRow>; 4] = [
        ("calls", |row| if_known(row.calls)),
        ("host_ns", |row| if_known(row.host_ns)),
        ("sampled_ns", |row| if_known(row.sampled_ns)),
        ("sampled_self_ns", |row| if_known(row.sampled_self_ns)),
    ];
    write(rows, &[&names, &figures, &optional])
}

impl Report {
    /// One table, with a header and nothing cut.
    pub fn to_csv(&self, table: CsvTable) -> String {
        match table {
            CsvTable::Operators if !self.operators.is_empty() => scopes(&self.operators),
            CsvTable::Scopes | CsvTable::Operators => scopes(&self.scopes),
            CsvTable::Work => shapes(self),
            CsvTable::Functions => functions(&self.functions),
            CsvTable::Kernels => {
                let names: [Column<KernelRow>; 2] =
                    [("name", |row| text(&row.name)), ("demangled", |row| text(&row.demangled))];
                let scope: Column<KernelRow> = ("top_scope", |row| {
                    row.scopes.first().map(|share| path(&share.path)).unwrap_or_default()
                });
                let figures =
                    numbers!(KernelRow: count, untimed_ops, sum_ns, cpu_ns, median_ns, p99_ns);
                write(&self.kernels, &[&names, &figures, &[scope]])
            }
            CsvTable::Devices => {
                let names: [Column<DeviceRow>; 4] = [
                    ("source", |row| text(&row.source)),
                    ("name", |row| text(&row.name)),
                    ("ops", |row| row.total.ops.to_string()),
                    ("sum_ns", |row| row.total.sum_ns.to_string()),
                ];
                let figures = numbers!(DeviceRow: span_ns, busy_ns, idle_ns, compute_ns, copy_ns,
                    communication_ns, hidden_communication_ns);
                write(&self.devices, &[&numbers!(DeviceRow: rank, ordinal), &names, &figures])
            }
            CsvTable::Steps => {
                type Row<'a> = (&'a ScopePath, &'a StepRow);
                let rows = self.steps.iter().flat_map(|s| s.each.iter().map(|r| (&s.path, r)));
                let columns: [Column<Row<'_>>; 10] = [
                    ("path", |row| path(row.0)),
                    ("rank", |row| row.1.rank.to_string()),
                    ("number", |row| row.1.number.to_string()),
                    ("start_ns", |row| row.1.start_ns.to_string()),
                    ("time_ns", |row| row.1.time_ns.to_string()),
                    ("host_ns", |row| row.1.host_ns.to_string()),
                    ("device_ops", |row| row.1.device_ops.to_string()),
                    ("device_ns", |row| row.1.device_ns.to_string()),
                    ("set_apart", |row| row.1.set_apart.map_or("", |why| why.name()).to_owned()),
                    ("period_ns", |row| if_known(row.1.period_ns)),
                ];
                write(&rows.collect::<Vec<_>>(), &[&columns])
            }
            CsvTable::Findings => {
                let columns: [Column<Finding>; 8] = [
                    ("rule", |row| row.rule.name().to_owned()),
                    ("cost_ns", |row| row.cost_ns.to_string()),
                    ("rank", |row| row.window.rank.to_string()),
                    ("scope", |row| path(&row.scope)),
                    ("file", |row| text(&row.file)),
                    ("line", |row| row.line.to_string()),
                    ("message", |row| text(&row.message)),
                    ("remedy", |row| text(&row.remedy)),
                ];
                write(&self.findings, &[&columns])
            }
        }
    }
}
