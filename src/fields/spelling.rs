//! Values that are written differently and mean the same.

use super::MAX_PATH_DEPTH;
use crate::json::{Json, Pair, changed_members};

/// Each with its power of 1024.
const BINARY_UNITS: [(&str, i32); 6] = [
    ("Ki", 1),
    ("Mi", 2),
    ("Gi", 3),
    ("Ti", 4),
    ("Pi", 5),
    ("Ei", 6),
];
/// Each with its power of 1000.
const DECIMAL_UNITS: [(&str, i32); 10] = [
    ("n", -3),
    ("u", -2),
    ("m", -1),
    ("", 0),
    ("k", 1),
    ("M", 2),
    ("G", 3),
    ("T", 4),
    ("P", 5),
    ("E", 6),
];

/// `1.5Gi` and `1536Mi` are one quantity.
pub(crate) fn same_quantity(a: &str, b: &str) -> bool {
    match (amount(a), amount(b)) {
        (Some(a), Some(b)) => (a - b).abs() <= a.abs() * 1e-15,
        _ => false,
    }
}

fn amount(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = quantity.strip_prefix(number)?;
    Some(number.parse::<f64>().ok()? * factor_of(unit)?)
}

fn factor_of(unit: &str) -> Option<f64> {
    if let Some((_, power)) = BINARY_UNITS.iter().find(|(name, _)| *name == unit) {
        return Some(1024_f64.powi(*power));
    }
    let (_, power) = DECIMAL_UNITS.iter().find(|(name, _)| *name == unit)?;
    Some(1000_f64.powi(*power))
}

/// A whole number with the largest unit that leaves it whole. Nobody writes a quantity with a
/// leading zero.
fn is_normal_quantity(old: &str, new: &str) -> bool {
    let number = new.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let Ok(count) = number.parse::<i64>() else {
        return false;
    };
    let base = if new.ends_with('i') { 1024 } else { 1000 };
    let has_largest_unit = count % base != 0 || new == "0";
    let is_padded = old
        .strip_prefix('0')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    count.to_string() == number && has_largest_unit && !is_padded && same_quantity(old, new)
}

/// As Go prints it: `1h0m0s`, `1m30s`, `1.5s` or `500ms`.
fn is_normal_duration(old: &str, new: &str) -> bool {
    let Ok(duration) = old.parse::<kube::core::Duration>() else {
        return false;
    };
    let length = std::time::Duration::from(duration);
    let hours = length.as_secs() / 3600;
    let minutes = length.as_secs() / 60 % 60;
    // Rust prints what is less than a minute just as Go does.
    let rest = std::time::Duration::new(length.as_secs() % 60, length.subsec_nanos());
    let normal = match (hours, minutes) {
        (0, 0) if rest.is_zero() => "0s".to_owned(),
        (0, 0) => format!("{rest:?}"),
        (0, _) => format!("{minutes}m{}s", rest.as_secs_f64()),
        _ => format!("{hours}h{minutes}m{}s", rest.as_secs_f64()),
    };
    let sign = if duration.is_negative() { "-" } else { "" };
    new.strip_prefix(sign) == Some(&normal)
}

fn is_normal_time(old: &str, new: &str) -> bool {
    old.parse::<jiff::Timestamp>()
        .is_ok_and(|time| time.to_string() == new)
}

/// Whether the new value is what a typed client makes of the old one: durations, quantities and
/// times in its own spelling, and zero values left out or filled in.
pub(crate) fn is_normalised(values: Pair<'_>) -> bool {
    values.differs() && means_the_same(values, 0)
}

fn is_zero(value: Json<'_>) -> bool {
    // Go writes a quantity, a duration and a time as a string, and cannot leave those out.
    const ZEROS: [&str; 7] = [
        "false",
        "0",
        "[]",
        r#""""#,
        r#""0""#,
        r#""0s""#,
        r#""0001-01-01T00:00:00Z""#,
    ];
    !value.exists() || ZEROS.contains(&value.raw())
}

fn means_the_same(values: Pair<'_>, depth: usize) -> bool {
    let Pair { old, new } = values;
    let is_map = |value: Json<'_>| value.is_object() || !value.exists();
    if depth == MAX_PATH_DEPTH {
        false
    } else if is_map(old) && is_map(new) {
        changed_members(values)
            .into_iter()
            .all(|(_, values)| means_the_same(values, depth + 1))
    } else if !old.exists() || !new.exists() {
        is_zero(old) && is_zero(new)
    } else if old.is_array() && new.is_array() {
        old.items().count() == new.items().count()
            && old
                .items()
                .zip(new.items())
                .all(|(old, new)| means_the_same(Pair::new(old, new), depth + 1))
    } else {
        !values.differs() || is_normal_spelling(values)
    }
}

fn is_normal_spelling(scalars: Pair<'_>) -> bool {
    let Some(new) = scalars.new.as_str() else {
        return false;
    };
    let old = scalars.old.as_str().unwrap_or(scalars.old.raw().into());
    is_normal_quantity(&old, &new) || is_normal_duration(&old, &new) || is_normal_time(&old, &new)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    #[test]
    fn a_typed_clients_round_trip_is_told_from_a_change() {
        for (old, new, expected) in [
            (json!("1h"), json!("1h0m0s"), true),
            (json!("90s"), json!("1m30s"), true),
            (json!("0.5"), json!("500m"), true),
            (json!(2), json!("2"), true),
            (json!("1.5Gi"), json!("1536Mi"), true),
            (
                json!("2026-01-01T01:00:00+01:00"),
                json!("2026-01-01T00:00:00Z"),
                true,
            ),
            (
                json!({"a": false, "b": 0, "c": "", "d": [], "e": {}}),
                json!(null),
                true,
            ),
            (
                json!([{"every": "1h", "on": false}]),
                json!([{"every": "1h0m0s", "resources": {}}]),
                true,
            ),
            (
                json!([{"a": "1Gi"}]),
                json!([{"a": "1Gi", "b": "0", "c": "0s"}]),
                true,
            ),
            (json!("1"), json!("0"), false),
            (json!("0.5s"), json!("500ms"), true),
            (json!("61.5s"), json!("1m1.5s"), true),
            (json!("1000"), json!("1k"), true),
            (json!("1.3"), json!("1.30"), false),
            (json!("1.10"), json!("1.1"), false),
            (json!("007"), json!("7"), false),
            (json!("7"), json!("007"), false),
            (json!("7"), json!(7), false),
            (json!("1k"), json!("1000"), false),
            (json!("1h0m0s"), json!("1h"), false),
            (json!("1m"), json!("60s"), false),
            (
                json!("2026-01-01T00:00:00Z"),
                json!("2026-01-01T01:00:00+01:00"),
                false,
            ),
            (json!("1h"), json!("1h"), false),
            (json!("1h"), json!("2h0m0s"), false),
            (json!("1M"), json!("1m"), false),
            (json!(true), json!(null), false),
            (json!(false), json!(0), false),
            (json!([{}]), json!(null), false),
            (json!(["a", ""]), json!(["a"]), false),
        ] {
            let (a, b) = (Document::of(&old).unwrap(), Document::of(&new).unwrap());
            assert_eq!(
                is_normalised(Pair::new(a.root(), b.root())),
                expected,
                "{old} and {new}"
            );
        }
    }
}
