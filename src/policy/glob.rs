//! Names with `*` in them.

/// A name in which `*` stands for any run of characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Glob {
    text: String,
    /// Where its first and its last star stand.
    stars: Option<(usize, usize)>,
}

impl Glob {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            stars: text.find('*').zip(text.rfind('*')),
            text,
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.stars.is_none()
    }

    pub(crate) fn any(globs: &[Self], name: &str) -> bool {
        globs.iter().any(|glob| glob.matches(name))
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        let Some((first, last)) = self.stars else {
            return self.text == name;
        };
        let (before, after) = self.text.split_at(last);
        let (prefix, between) = before.split_at(first);
        let suffix = after.trim_start_matches('*');
        let Some(middle) = name
            .strip_prefix(prefix)
            .and_then(|rest| rest.strip_suffix(suffix))
        else {
            return false;
        };
        let mut parts = between.split('*').filter(|part| !part.is_empty());
        parts
            .try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))
            .is_some()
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
