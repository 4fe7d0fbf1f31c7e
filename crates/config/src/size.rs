//! Sizes and ratios, with RabbitMQ's units.

use crate::InvalidValue;

/// Reads a number of bytes. `K`, `M`, `G`, `T` and `P` are powers of 1000, and `Ki`, `Mi` and so on
/// are powers of 1024, with or without a final `B`, in any letter case.
pub fn parse_size(text: &str) -> Result<u64, InvalidValue> {
    parse_with_kilo(text, 1000)
}

/// RabbitMQ reads `frame_max` with another parser than its other sizes, in which `KB` is 1024 bytes.
pub(crate) fn parse_binary_size(text: &str) -> Result<u64, InvalidValue> {
    parse_with_kilo(text, 1024)
}

fn parse_with_kilo(text: &str, kilo: u128) -> Result<u64, InvalidValue> {
    bytes(text.trim(), kilo).ok_or_else(|| InvalidValue::expected("a size, such as 1048576, 500MB or 1.5GiB"))
}

fn bytes(text: &str, kilo: u128) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let multiplier = multiplier(&unit.to_ascii_lowercase(), kilo)?;
    let number = number.trim_end();
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    // There is no fraction of a byte: "1.000" has a thousands separator.
    if multiplier == 1 && !decimals.is_empty() {
        return None;
    }
    let digits: u128 = format!("{whole}{decimals}").parse().ok()?;
    let scale = 10u128.checked_pow(decimals.len().try_into().ok()?)?;
    (digits.checked_mul(multiplier)? / scale).try_into().ok()
}

fn multiplier(unit: &str, kilo: u128) -> Option<u128> {
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    if unit.is_empty() {
        return Some(1);
    }
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, kilo), |prefix| (prefix, 1024));
    let (_, power) = ["k", "m", "g", "t", "p"].into_iter().zip(1..).find(|(known, _)| *known == prefix)?;
    Some(base.pow(power))
}

/// Reads a number of 0 or more, as a relative disk limit is.
pub fn parse_ratio(text: &str) -> Result<f64, InvalidValue> {
    let ratio = text.trim().parse().ok().filter(|ratio: &f64| ratio.is_finite() && *ratio >= 0.0);
    ratio.ok_or_else(|| InvalidValue::expected("a number of 0 or more with a decimal point, such as 1.5"))
}

/// Reads a number from 0 to 1, as a relative memory watermark is.
pub fn parse_fraction(text: &str) -> Result<f64, InvalidValue> {
    let fraction = parse_ratio(text).ok().filter(|fraction| *fraction <= 1.0);
    fraction.ok_or_else(|| InvalidValue::expected("a number from 0 to 1 with a decimal point, such as 0.6"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_decimal_unless_they_have_an_i() {
        for (text, bytes) in [
            ("0", 0),
            ("12B", 12),
            ("1k", 1000),
            ("1MB", 1_000_000),
            ("2 gb", 2_000_000_000),
            ("900000GB", 900_000_000_000_000),
            ("1KiB", 1024),
            ("3Mi", 3 << 20),
            ("1.5GiB", 3 << 29),
            ("1PiB", 1 << 50),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn refuses_ambiguous_and_overflowing_sizes() {
        for text in ["", "MB", "-1", "1.000", "1,5GB", "1 000", "1e6", "1iB", "1XB", "1.2.3MB", "99999PB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_a_ratio_may_exceed_one() {
        assert_eq!(parse_ratio("1.5"), Ok(1.5));
        assert_eq!(parse_fraction("1"), Ok(1.0));
        for text in ["1.5", "-0.1", "NaN", "inf", "0,6", "60%"] {
            assert!(parse_fraction(text).is_err(), "{text}");
        }
    }
}
