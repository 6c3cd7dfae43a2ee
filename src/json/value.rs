//! A value of a scanned document, read without decoding what is around it.

use std::borrow::Cow;

use super::token::Token;

/// One value in a [`Document`](super::Document). Asking a value for what it does not have gives
/// nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Json<'a> {
    pub(super) text: &'a str,
    /// The value's own token, then those of everything inside it. Empty for an absent value.
    pub(super) tokens: &'a [Token],
}

impl<'a> Json<'a> {
    pub(crate) const ABSENT: Self = Self {
        text: "",
        tokens: &[],
    };

    /// The value's JSON text.
    #[inline]
    pub(crate) fn raw(self) -> &'a str {
        let Some(token) = self.tokens.first() else {
            return "";
        };
        self.text
            .get(token.start as usize..token.end as usize)
            .unwrap_or_default()
    }

    #[inline]
    pub(super) fn bytes(self) -> &'a [u8] {
        self.tokens
            .first()
            .map_or(&[], |token| token.bytes(self.text.as_bytes()))
    }

    #[inline]
    fn first_byte(self) -> Option<u8> {
        self.text
            .as_bytes()
            .get(self.tokens.first()?.start as usize)
            .copied()
    }

    /// Kubernetes makes no difference between a null and a missing field.
    #[inline]
    pub(crate) fn exists(self) -> bool {
        !matches!(self.first_byte(), None | Some(b'n'))
    }

    #[inline]
    pub(crate) fn is_object(self) -> bool {
        self.first_byte() == Some(b'{')
    }

    #[inline]
    pub(crate) fn is_array(self) -> bool {
        self.first_byte() == Some(b'[')
    }

    /// Whether this is an object or an array with something in it.
    #[inline]
    pub(crate) fn has_children(self) -> bool {
        self.tokens.len() > 1
    }

    pub(crate) fn is_true(self) -> bool {
        self.first_byte() == Some(b't')
    }

    #[inline]
    pub(crate) fn as_str(self) -> Option<Cow<'a, str>> {
        if self.first_byte() != Some(b'"') {
            return None;
        }
        let token = self.tokens.first()?;
        let inside = self
            .text
            .get(token.start as usize + 1..token.end as usize - 1)?;
        Some(if token.is_escaped() {
            self.unescaped(inside)
        } else {
            Cow::Borrowed(inside)
        })
    }

    /// Half a surrogate pair has no character, so such a string stays as it was written.
    #[cold]
    fn unescaped(self, inside: &'a str) -> Cow<'a, str> {
        serde_json::from_str(self.raw()).map_or(Cow::Borrowed(inside), Cow::Owned)
    }

    /// The string, or an empty one for any other value.
    #[inline]
    pub(crate) fn text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_default()
    }

    pub(crate) fn get(self, key: &str) -> Self {
        self.get_with_prefix("", key)
    }

    /// What a FieldsV1 set has under the field `name`.
    pub(crate) fn get_field(self, name: &str) -> Self {
        self.get_with_prefix("f:", name)
    }

    #[expect(
        clippy::inline_always,
        reason = "so that each of its two callers has the prefix built in"
    )]
    #[inline(always)]
    fn get_with_prefix(self, prefix: &str, key: &str) -> Self {
        let mut rest = self.children(self.is_object()).rest;
        while let [name, value, ..] = rest {
            // The length, with the two quotes, rules out nearly every other key.
            let may_match = name.len() == prefix.len() + key.len() + 2 || name.is_escaped();
            if may_match && self.is_text(*name, prefix, key) {
                return Self {
                    tokens: rest.get(1..=value.span()).unwrap_or_default(),
                    ..self
                };
            }
            rest = rest.get(1 + value.likely_span()..).unwrap_or_default();
        }
        Self::ABSENT
    }

    /// Whether the token `string` spells `prefix` and then `text`.
    #[expect(clippy::inline_always, reason = "as above")]
    #[inline(always)]
    fn is_text(self, string: Token, prefix: &str, text: &str) -> bool {
        let inside = self
            .text
            .as_bytes()
            .get(string.start as usize + 1..string.end as usize - 1)
            .unwrap_or_default();
        if string.is_escaped() {
            let first = prefix.bytes().chain(text.bytes()).next();
            let may_match = inside
                .first()
                .is_some_and(|own| *own == b'\\' || Some(*own) == first);
            if !may_match {
                return false;
            }
            let escaped = Json {
                text: self.text,
                tokens: &[string],
            };
            return escaped.text().strip_prefix(prefix) == Some(text);
        }
        (text.is_empty() || inside.last() == text.as_bytes().last())
            && inside.strip_prefix(prefix.as_bytes()) == Some(text.as_bytes())
    }

    /// Several members, in one pass. It is meant for literal keys, which are then compared without
    /// a call.
    #[inline]
    pub(crate) fn get_each<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut found = [Self::ABSENT; N];
        for (name, value) in self.raw_members() {
            let [b'"', inside @ .., b'"'] = name.bytes() else {
                continue;
            };
            if name.tokens.iter().any(|token| token.is_escaped()) {
                return keys.map(|key| self.get(key));
            }
            for (key, slot) in keys.iter().zip(&mut found) {
                if key.as_bytes() == inside && slot.tokens.is_empty() {
                    *slot = value;
                }
            }
        }
        found
    }

    /// An object's keys, not yet decoded.
    pub(crate) fn keys(self) -> impl Iterator<Item = Self> {
        self.raw_members().map(|(name, _)| name)
    }

    #[inline]
    pub(crate) fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.raw_members().map(|(name, value)| (name.text(), value))
    }

    #[inline]
    pub(super) fn raw_members(self) -> Members<'a> {
        Members(self.children(self.is_object()))
    }

    #[inline]
    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        self.children(self.is_array())
    }

    #[inline]
    fn children(self, is_expected_type: bool) -> Children<'a> {
        let rest = match self.tokens {
            [_, inside @ ..] if is_expected_type => inside,
            _ => &[],
        };
        Children {
            text: self.text,
            rest,
        }
    }
}

/// An array's items, or an object's keys and values in turn.
#[derive(Clone)]
pub(super) struct Children<'a> {
    pub(super) text: &'a str,
    pub(super) rest: &'a [Token],
}

impl<'a> Iterator for Children<'a> {
    type Item = Json<'a>;

    #[inline]
    fn next(&mut self) -> Option<Json<'a>> {
        let (tokens, later) = self.rest.split_at_checked(self.rest.first()?.span())?;
        self.rest = later;
        Some(Json {
            text: self.text,
            tokens,
        })
    }
}

#[derive(Clone)]
pub(super) struct Members<'a>(pub(super) Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (Json<'a>, Json<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (name, later) = self.0.rest.split_at_checked(1)?;
        self.0.rest = later;
        let name = Json {
            text: self.0.text,
            tokens: name,
        };
        let value = self.0.next()?;
        Some((name, value))
    }
}
