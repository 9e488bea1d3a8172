//! Declared work, and its rates.

use std::fmt;
use std::time::Duration;

use kernscope_core::trace::DataType;
use kernscope_model::join::Joined;
use kernscope_model::peaks::Rate;

/// The work that annotations declared with `flops =`, `bytes =` and `items =`.
///
/// A scope's own amount stands for those of the scopes inside it, so nothing counts twice. An amount
/// is `None` if nothing declared it.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Work {
    /// Floating-point operations.
    pub flops: Option<u64>,
    /// Bytes read and written.
    pub bytes: Option<u64>,
    /// Tokens, images, rows, or whatever else the program counts.
    pub items: Option<u64>,
    /// The type of the FLOPs, or `None` if they have several.
    pub(crate) data_type: Option<DataType>,
}

impl Work {
    /// All the work of a process.
    #[inline]
    pub(crate) fn of(joined: &Joined) -> Self {
        let total = joined.total_work();
        let [flops, bytes, items] =
            total.amounts.map(|amount| Some(amount?.try_into().unwrap_or(u64::MAX)));
        Self { flops, bytes, items, data_type: total.data_type() }
    }

    /// The rates if this work took `time`. No time gives no rates.
    pub fn rates(&self, time: Duration) -> Rates {
        let rate = |amount: Option<u64>| {
            amount.filter(|_| !time.is_zero()).map(|amount| amount as f64 / time.as_secs_f64())
        };
        Rates {
            flops_per_second: rate(self.flops),
            bytes_per_second: rate(self.bytes),
            items_per_second: rate(self.items),
        }
    }
}

/// [`Work`] over a time. It prints the rates that it has, as in `41.2 TFLOP/s, 310 GB/s`.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Rates {
    /// FLOPs a second.
    pub flops_per_second: Option<f64>,
    /// Bytes a second.
    pub bytes_per_second: Option<f64>,
    /// Items a second.
    pub items_per_second: Option<f64>,
}

impl fmt::Display for Rates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rates = [
            self.flops_per_second.map(Rate::Flops),
            self.bytes_per_second.map(Rate::Bytes),
            self.items_per_second.map(Rate::Items),
        ];
        let texts: Vec<_> = rates.iter().flatten().map(Rate::to_string).collect();
        if texts.is_empty() { f.pad("no rate") } else { f.pad(&texts.join(", ")) }
    }
}
