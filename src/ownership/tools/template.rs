//! Texts with `{variables}`, which can be read as well as written.

use std::borrow::Cow;

use serde::Deserialize;

use crate::ownership::Object;

/// Variables with their values.
pub(super) type Values<'t> = Vec<(&'t str, &'t str)>;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Text(String),
    Variable(String),
    /// `{object.name}` and the like: what the text has to say there about the object that it is on.
    Object(Identity),
}

impl Segment {
    fn placeholder(name: &str) -> Self {
        match name {
            "object.group" => Self::Object(Identity::Group),
            "object.kind" => Self::Object(Identity::Kind),
            "object.lowerKind" => Self::Object(Identity::LowerKind),
            "object.namespace" => Self::Object(Identity::Namespace),
            "object.name" => Self::Object(Identity::Name),
            _ => Self::Variable(name.to_owned()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Identity {
    Group,
    Kind,
    LowerKind,
    Namespace,
    Name,
}

impl Identity {
    fn of<'o>(self, object: &'o Object<'_>) -> Cow<'o, str> {
        match self {
            Self::Group => object.group().into(),
            Self::Kind => (*object.kind).into(),
            Self::LowerKind => object.kind.to_lowercase().into(),
            Self::Namespace => (*object.namespace).into(),
            Self::Name => (*object.name).into(),
        }
    }
}

/// Such as `kustomization/{namespace}/{name}`. A variable ends where the text after it first
/// occurs.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub(super) struct Template(Vec<Segment>);

impl From<String> for Template {
    fn from(text: String) -> Self {
        let mut segments = Vec::new();
        for (position, piece) in text.split(['{', '}']).enumerate() {
            if piece.is_empty() {
                continue;
            }
            let is_in_braces = position % 2 == 1;
            segments.push(if is_in_braces {
                Segment::placeholder(piece)
            } else {
                Segment::Text(piece.to_owned())
            });
        }
        Self(segments)
    }
}

impl Template {
    pub(super) fn names_the_object(&self) -> bool {
        self.0.contains(&Segment::Object(Identity::Name))
    }

    /// The variables' values, if `text` fits.
    pub(super) fn read<'t>(&'t self, text: &'t str) -> Option<Values<'t>> {
        let mut values = Vec::new();
        self.read_into(text, None, &mut values)?;
        Some(values)
    }

    pub(super) fn read_into<'t>(
        &'t self,
        mut rest: &'t str,
        object: Option<&Object<'_>>,
        values: &mut Values<'t>,
    ) -> Option<()> {
        for (position, segment) in self.0.iter().enumerate() {
            rest = match segment {
                Segment::Text(text) => rest.strip_prefix(text.as_str())?,
                Segment::Object(identity) => rest.strip_prefix(&*identity.of(object?))?,
                Segment::Variable(name) => {
                    let end = match self.0.get(position + 1) {
                        Some(Segment::Text(next)) => rest.find(next.as_str())?,
                        _ => rest.len(),
                    };
                    let (value, rest) = rest.split_at_checked(end)?;
                    values.push((name, value));
                    rest
                }
            };
        }
        rest.is_empty().then_some(())
    }

    /// A variable without a value is left empty.
    pub(super) fn write(&self, values: &Values<'_>, object: Option<&Object<'_>>) -> String {
        let mut text = String::with_capacity(64);
        for segment in &self.0 {
            match segment {
                Segment::Text(own) => text.push_str(own),
                Segment::Variable(name) => {
                    if let Some((_, value)) = values.iter().find(|(known, _)| known == name) {
                        text.push_str(value);
                    }
                }
                Segment::Object(identity) => {
                    if let Some(object) = object {
                        text.push_str(&identity.of(object));
                    }
                }
            }
        }
        text
    }
}
