//! A span's declared work: the fields `flops`, `bytes`, `items` and `dtype`.
//!
//! These fields also keep any other role that they have, such as that of an argument.

use std::fmt;

use kernscope_core::trace::{DataType, ScopeId, Work};
use kernscope_core::work::{self, Receipt};
use tracing_core::Metadata;
use tracing_core::field::{Field, Visit};

use crate::numbers::digits;

/// Which of a call site's fields declare work.
#[derive(Clone, Copy)]
pub struct WorkFields {
    amounts: [Option<usize>; 3],
    data_type: Option<usize>,
}

impl WorkFields {
    /// `None` if the call site has no amount.
    pub fn of(metadata: &Metadata<'_>) -> Option<Self> {
        let index = |name| metadata.fields().field(name).map(|field| field.index());
        let amounts = ["flops", "bytes", "items"].map(index);
        (amounts != [None; 3]).then(|| Self { amounts, data_type: index("dtype") })
    }
}

/// What one span declares.
#[derive(Default)]
pub struct SpanWork {
    work: Work,
    /// Where the work was last counted, once the span has been entered.
    counted: Option<(ScopeId, Receipt)>,
}

impl SpanWork {
    /// Counts the work for an entry of `scope`, if it is the span's first or if `each_entry` is set.
    pub fn enter(&mut self, scope: ScopeId, each_entry: bool) {
        if self.counted.is_none() || each_entry {
            self.count(scope, work::declare_for_new_range);
        }
    }

    /// Takes the values that `record` gives to a visitor. If `replace` is set, they also replace
    /// those that were last counted.
    pub fn record(
        &mut self,
        fields: WorkFields,
        replace: bool,
        record: impl FnOnce(&mut dyn Visit),
    ) {
        let old = self.work;
        let mut visitor = Visitor { fields, amounts: old.amounts(), data_type: old.data_type() };
        record(&mut visitor);
        self.work = Work::new(visitor.amounts, visitor.data_type);
        if let Some((scope, receipt)) = self.counted.filter(|_| replace && self.work != old) {
            if !old.is_none() && work::is_wanted() {
                work::withdraw(scope, &old, receipt);
            }
            self.count(scope, work::declare);
        }
    }

    fn count(&mut self, scope: ScopeId, declare: fn(ScopeId, &Work) -> Receipt) {
        let is_wanted = !self.work.is_none() && work::is_wanted();
        let receipt = if is_wanted { declare(scope, &self.work) } else { Receipt::default() };
        self.counted = Some((scope, receipt));
    }
}

struct Visitor {
    fields: WorkFields,
    amounts: [Option<u64>; 3],
    data_type: DataType,
}

impl Visitor {
    fn keep(&mut self, field: &Field, amount: impl FnOnce() -> Option<u64>) {
        if let Some(at) = self.fields.amounts.iter().position(|&at| at == Some(field.index())) {
            self.amounts[at] = amount();
        }
    }
}

/// A value that is no amount, such as a buffer in a field called `bytes`, declares nothing.
impl Visit for Visitor {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.keep(field, || value.try_into().ok());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.keep(field, || Some(value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.keep(field, || (value.is_finite() && value >= 0.0).then(|| value.round() as u64));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if self.fields.data_type == Some(field.index()) {
            self.data_type = DataType::named(value);
        }
        self.keep(field, || None);
    }

    /// A field written `flops = %n` arrives as text.
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.keep(field, || digits(value));
    }
}
