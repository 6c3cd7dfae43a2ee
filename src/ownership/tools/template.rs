//! Texts with `{variables}`, which can be read as well as written.

use std::borrow::Cow;

use serde::Deserialize;

use crate::ownership::Object;

/// Variables with their values.
pub(super) type Values<'t> = Vec<(&'t str, &'t str)>;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Variable(String),
    /// `{object.name}` and the like: what the text has to say there about the object that it is on.
    Object(Identity),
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

/// Such as `kustomization/{namespace}/{name}`. A variable ends where the text after it first occurs.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub(super) struct Template(Vec<Part>);

impl From<String> for Template {
    fn from(text: String) -> Self {
        let part = |(position, piece): (usize, &str)| match piece {
            "" => None,
            _ if position % 2 == 0 => Some(Part::Text(piece.to_owned())),
            "object.group" => Some(Part::Object(Identity::Group)),
            "object.kind" => Some(Part::Object(Identity::Kind)),
            "object.lowerKind" => Some(Part::Object(Identity::LowerKind)),
            "object.namespace" => Some(Part::Object(Identity::Namespace)),
            "object.name" => Some(Part::Object(Identity::Name)),
            _ => Some(Part::Variable(piece.to_owned())),
        };
        Self(
            text.split(['{', '}'])
                .enumerate()
                .filter_map(part)
                .collect(),
        )
    }
}

impl Template {
    pub(super) fn names_the_object(&self) -> bool {
        self.0.contains(&Part::Object(Identity::Name))
    }

    /// The variables' values, if `text` fits.
    pub(super) fn read<'t>(&'t self, text: &'t str) -> Option<Values<'t>> {
        let mut values = Vec::new();
        self.read_into(text, None, &mut values).map(|()| values)
    }

    pub(super) fn read_into<'t>(
        &'t self,
        mut rest: &'t str,
        object: Option<&Object<'_>>,
        values: &mut Values<'t>,
    ) -> Option<()> {
        for (position, part) in self.0.iter().enumerate() {
            rest = match part {
                Part::Text(text) => rest.strip_prefix(text.as_str())?,
                Part::Object(identity) => rest.strip_prefix(&*identity.of(object?))?,
                Part::Variable(name) => {
                    let end = match self.0.get(position + 1) {
                        Some(Part::Text(next)) => rest.find(next.as_str())?,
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
        for part in &self.0 {
            match part {
                Part::Text(own) => text.push_str(own),
                Part::Variable(name) => {
                    text.extend(
                        values
                            .iter()
                            .find(|(known, _)| known == name)
                            .map(|found| found.1),
                    );
                }
                Part::Object(identity) => text.extend(object.map(|object| identity.of(object))),
            }
        }
        text
    }
}
