//! Other people's text, made safe to show.

use std::borrow::Cow;
use std::fmt::Write;

/// Control characters drive terminals, and direction overrides disguise what a line says.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with everything unprintable written as `\uXXXX`.
pub(crate) fn printable<'t>(text: impl Into<Cow<'t, str>>) -> Cow<'t, str> {
    let text = text.into();
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_unprintable) {
        return text;
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unprintable(c) {
            let _ = write!(out, "\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    Cow::Owned(out)
}

/// At most `limit` bytes of `text`, with an ellipsis if any were cut.
pub(crate) fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    match text.get(..text.floor_char_boundary(limit)) {
        Some(start) if start.len() < text.len() => Cow::Owned(format!("{start}…")),
        _ => Cow::Borrowed(text),
    }
}

/// `text` as a JSON string, which is also a YAML and a CEL string.
pub(crate) fn quoted(text: &str) -> String {
    printable(serde_json::to_string(text).unwrap_or_default()).into_owned()
}

/// `text` as one word that is safe to paste into a shell.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"./:_-@".contains(&byte);
    if text.bytes().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", printable(text).replace('\'', r"'\''"))
}

/// A short name for a text, for use in keys and in objects' names.
pub(crate) fn digest(text: &str) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()).as_ref())
}

/// The first twelve bytes of a hash.
pub(crate) fn hex(hash: &[u8]) -> String {
    let first_sixteen = hash.first_chunk().copied().map_or(0, u128::from_be_bytes);
    format!("{:024x}", first_sixteen >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_stay_text() {
        assert_eq!(
            printable("a\u{1b}[2J\n\u{202e}é"),
            r"a\u001b[2J\u000a\u202eé"
        );
        assert_eq!(quoted("a\"\u{9b}"), r#""a\"\u009b""#);
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clipped("aé", 2), "a…");
        assert_eq!(clipped("aé", 3), "aé");
    }
}
