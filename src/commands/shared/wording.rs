//! Counts, lists and other people's text in what the commands print.

use std::collections::BTreeSet;
use std::fmt::Display;

use crate::fields::text::printable;
use crate::policy::UnlockSpec;

/// `1 object`, `2 objects`.
pub(crate) fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The first few in order, each once, and how many more there are.
pub(crate) fn listed(names: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 4;
    let names: BTreeSet<_> = names
        .into_iter()
        .map(|name| name.to_string())
        .filter(|name| !name.is_empty())
        .collect();
    let more = if names.len() > SHOWN {
        format!(" and {} more", names.len() - SHOWN)
    } else {
        String::new()
    };
    names.into_iter().take(SHOWN).collect::<Vec<_>>().join(", ") + &more
}

/// For HTML or XML, which has no way to write a control character or a noncharacter.
pub(crate) fn escaped(text: impl Display) -> String {
    let text = printable(text.to_string()).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Whether YAML reads `text` as that string without quotes. Beside letters and digits, it may hold
/// `punctuation`.
pub(crate) fn is_yaml_word(text: &str, punctuation: &str) -> bool {
    const NO_STRINGS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
        && !text.ends_with(':')
        && !NO_STRINGS
            .iter()
            .any(|word| word.eq_ignore_ascii_case(text))
}

/// Whom an Unlock lets in.
pub(crate) fn let_in_by(spec: &UnlockSpec) -> String {
    match &spec.subjects {
        Some(subjects) => listed(subjects.iter().map(|subject| &subject.name)),
        None => "the policy's breakGlass subjects".to_owned(),
    }
}
