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
        let stars = match (text.find('*'), text.rfind('*')) {
            (Some(first), Some(last)) => Some((first, last)),
            _ => None,
        };
        Self { text, stars }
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
        let Some(rest) = name.strip_prefix(prefix) else {
            return false;
        };
        let Some(mut rest) = rest.strip_suffix(suffix) else {
            return false;
        };
        for part in between.split('*').filter(|part| !part.is_empty()) {
            let Some((_, after_part)) = rest.split_once(part) else {
                return false;
            };
            rest = after_part;
        }
        true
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
