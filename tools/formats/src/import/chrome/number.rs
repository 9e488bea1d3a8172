//! Decimal numbers, read exactly. An `f64` can't hold nanoseconds since 1970.

/// `text` times ten to the `power`, rounded to the nearest whole number.
#[inline]
pub fn scaled(text: &[u8], power: i32) -> Option<i128> {
    plain(text, power).or_else(|| any_spelling(text, power))
}

/// The common case, which needs no 128-bit division: up to 19 digits, with at most `power` of them
/// after a point.
#[inline]
fn plain(text: &[u8], power: i32) -> Option<i128> {
    const MAX_DIGITS: usize = 19;
    let (whole, rest) = append_digits(0, text);
    let (digits, decimals) = match rest {
        [] => (whole, 0),
        [b'.', fraction @ ..] => match append_digits(whole, fraction) {
            (digits, []) => (digits, fraction.len()),
            _ => return None,
        },
        _ => return None,
    };
    if !(1..=MAX_DIGITS).contains(&(text.len() - rest.len() + decimals)) {
        return None;
    }
    let missing = u32::try_from(power - decimals as i32).ok()?;
    Some(digits.checked_mul(10_u64.checked_pow(missing)?)?.into())
}

/// `number` with the digits that `text` begins with after its own, and the rest of `text`.
#[inline]
fn append_digits(mut number: u64, mut text: &[u8]) -> (u64, &[u8]) {
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        text = rest;
    }
    (number, text)
}

#[inline(never)]
fn any_spelling(text: &[u8], power: i32) -> Option<i128> {
    let (negative, text) = match text.trim_ascii() {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    };
    let magnitude = match text {
        [b'0', b'x', hex @ ..] if power == 0 => {
            u64::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()?.into()
        }
        _ => magnitude(text, power)?,
    };
    Some(if negative { -magnitude } else { magnitude })
}

fn magnitude(text: &[u8], mut power: i32) -> Option<i128> {
    /// Digits beyond these are far below a nanosecond, or make the number too large anyway.
    const FULL: i128 = 10_i128.pow(30);
    let (mut digits, mut any, mut in_fraction) = (0_i128, false, false);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' if digits < FULL => {
                digits = digits * 10 + i128::from(byte - b'0');
                power -= i32::from(in_fraction);
                any = true;
            }
            b'0'..=b'9' => power += i32::from(!in_fraction),
            b'.' if !in_fraction => in_fraction = true,
            b'e' | b'E' => {
                power = power.checked_add(str::from_utf8(&text[at + 1..]).ok()?.parse().ok()?)?;
                break;
            }
            _ => return None,
        }
    }
    if !any {
        return None;
    }
    match 10_i128.checked_pow(power.unsigned_abs()) {
        Some(factor) if power >= 0 => digits.checked_mul(factor),
        Some(divisor) => Some((digits + divisor / 2) / divisor),
        None => (power < 0 || digits == 0).then_some(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn microseconds_become_exact_nanoseconds_however_they_are_spelled() {
        let expected = [
            ("1695835542514261.123", Some(1_695_835_542_514_261_123)),
            ("1.695835542514261123e+15", Some(1_695_835_542_514_261_123)),
            ("12.5", Some(12_500)),
            ("0.0006", Some(1)),
            ("9999999999999999999", Some(9_999_999_999_999_999_999_000)),
            (".", None),
            (" 12 ", Some(12_000)),
            ("-0.5", Some(-500)),
            ("6.8799999999999998934185896359849721193313598632812", Some(6_880)),
            ("4E-4", Some(0)),
            ("1e-999", Some(0)),
            ("1e999", None),
            ("inf", None),
            ("1.2.3", None),
            ("", None),
        ];
        assert_eq!(expected.map(|(text, _)| (text, scaled(text.as_bytes(), 3))), expected);
    }
}
