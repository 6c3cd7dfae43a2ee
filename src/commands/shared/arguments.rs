//! Reading arguments, where clap needs help.

use std::ffi::OsString;

use jiff::{SignedDuration, Span, SpanRelativeTo};

/// `90m`, `1h30m` or `7d`.
pub(crate) fn duration(text: &str) -> Result<SignedDuration, String> {
    let duration = text
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration.map_err(|_| "expected a duration such as 30m, 1h or 7d".to_owned())
}

/// As in kubectl, the cluster's flags may also come before the command.
pub(crate) fn command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    const FLAGS: [&str; 7] = [
        "-n",
        "--namespace",
        "--kubeconfig",
        "--context",
        "--as",
        "--as-group",
        "--request-timeout",
    ];
    let mut command_at = 1;
    while let Some(word) = words.get(command_at).and_then(|word| word.to_str())
        && (word == "-A" || FLAGS.iter().any(|flag| word.starts_with(flag)))
    {
        command_at += if FLAGS.contains(&word) { 2 } else { 1 };
    }
    if let Some(leading) = words.get_mut(1..=command_at) {
        leading.rotate_right(1);
    }
    words
}
