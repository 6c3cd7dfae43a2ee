//! Names with `*` in them.

/// A name in which `*` stands for any run of characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Glob {
    text: String,
    /// What stands before, between and after the stars.
    parts: Vec<String>,
}

impl Glob {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { parts: text.split('*').map(str::to_owned).collect(), text }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.parts.len() == 1
    }

    pub(crate) fn any(globs: &[Self], name: &str) -> bool {
        globs.iter().any(|glob| glob.matches(name))
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        let [first, between @ .., last] = self.parts.as_slice() else { return self.text == name };
        let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        middle.and_then(|middle| between.iter().try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_any_run() {
        for (glob, name, matches) in [
            ("*", "", true),
            ("prod-*", "prod-", true),
            ("prod-*", "preprod-1", false),
            ("a*b*c", "a-b-b-c", true),
            ("a**c", "ac", true),
            ("ab*ba", "aba", false),
            ("a.c", "abc", false),
        ] {
            assert_eq!(Glob::new(glob).matches(name), matches, "{glob} and {name}");
        }
    }
}
