//! Parsers for flags that hold a quantity.

use std::time::Duration;

const UNITS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("min", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Parses `2s`, `1.5ms` and the like, exactly to the nanosecond.
pub fn duration(text: &str) -> Result<Duration, String> {
    nanoseconds(text.trim())
        .map(Duration::from_nanos)
        .ok_or_else(|| "expected a number and a unit (ns, us, ms, s, m or h), such as 1.5s".into())
}

fn nanoseconds(text: &str) -> Option<u64> {
    if text == "0" {
        return Some(0);
    }
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit.trim_start())?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(*scale)? / divisor).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_exact() {
        assert_eq!(duration("1.000000001s"), Ok(Duration::new(1, 1)));
        assert_eq!(duration("250 us"), Ok(Duration::from_micros(250)));
        assert_eq!(duration(".5m"), Ok(Duration::from_secs(30)));
        assert_eq!(duration("0"), Ok(Duration::ZERO));
    }

    #[test]
    fn a_duration_needs_a_number_and_a_known_unit() {
        for text in ["", "2", "s", "-1s", "1.2.3s", "2 days", "99999999999999999999h"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
