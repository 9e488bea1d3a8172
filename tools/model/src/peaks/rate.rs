//! Printing a rate.

use std::fmt;

/// An amount of work a second. It prints with three digits and a decimal prefix: `41.2 TFLOP/s`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "the variants are their units")]
pub enum Rate {
    Flops(f64),
    Bytes(f64),
    Items(f64),
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Flops(mut value) | Self::Bytes(mut value) | Self::Items(mut value)) = *self;
        let mut prefix = "";
        for larger in ["k", "M", "G", "T", "P", "E"] {
            if value >= 999.5 {
                (value, prefix) = (value / 1e3, larger);
            }
        }
        let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
        f.pad(&match self {
            Self::Flops(_) => format!("{value:.decimals$} {prefix}FLOP/s"),
            Self::Bytes(_) => format!("{value:.decimals$} {prefix}B/s"),
            Self::Items(_) => format!("{value:.decimals$}{prefix} items/s"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Rate;

    #[test]
    fn a_rate_has_three_digits_and_a_prefix() {
        let rates =
            [Rate::Flops(41.24e12), Rate::Bytes(999.6e6), Rate::Items(1500.0), Rate::Items(0.5)];
        let expected = ["41.2 TFLOP/s", "1.00 GB/s", "1.50k items/s", "0.50 items/s"];
        assert_eq!(rates.map(|rate| rate.to_string()), expected);
    }
}
