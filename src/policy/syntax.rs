//! What names and paths look like, for Tenure's own checks and for the CRDs' patterns.

pub(super) const QUALIFIED_NAME: &str =
    r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

pub(super) const LABEL_VALUE: &str = r"^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$";

/// The path syntax as a regular expression.
pub(super) fn path_pattern() -> String {
    let name = r"[A-Za-z0-9_$-]+";
    let string = r#""([^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*""#;
    let value = format!(r"({string}|-?(0|[1-9][0-9]*)(\.[0-9]+)?|true|false|null|\{{.*\}}|\[.*\])");
    let key = format!("({name}|{string}) *= *{value}");
    let bracket = format!(r"\[ *(\*|[0-9]+|{string}|= *{value}|{key}( *, *{key})*) *\]");
    format!(r"^\.?({name}|{bracket})([.|]{name}|\|?{bracket})*$")
}

pub(crate) fn is_dns_label(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&name.len())
        && name.chars().all(is_allowed)
        && !name.starts_with('-')
        && !name.ends_with('-')
}

pub(crate) fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

/// Whether `key` can be the key of a label or an annotation.
pub(crate) fn is_qualified_name(key: &str) -> bool {
    let name = match key.split_once('/') {
        Some((prefix, _)) if !is_dns_subdomain(prefix) => return false,
        Some((_, name)) => name,
        None => key,
    };
    !name.is_empty() && is_label_value(name)
}

pub(super) fn is_label_value(value: &str) -> bool {
    let is_punctuation = |c: char| matches!(c, '-' | '_' | '.');
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || is_punctuation(c);
    value.len() <= 63
        && value.chars().all(is_allowed)
        && !value.starts_with(is_punctuation)
        && !value.ends_with(is_punctuation)
}
