//! How paths are written. What is printed can always be parsed again.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::text::quoted;
use super::{FieldPath, Literal, MAX_PATH_DEPTH, PathStep};

/// A text that is not a field path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is not a field path: expected {expected} at character {}", quoted(.path), .position)]
pub struct PathError {
    path: String,
    position: usize,
    expected: &'static str,
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '$')
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_plain)
}

struct Parser<'a> {
    path: &'a str,
    rest: &'a str,
}

impl Parser<'_> {
    fn expected(&self, expected: &'static str) -> PathError {
        let position = self.path.chars().count() - self.rest.chars().count() + 1;
        PathError {
            path: self.path.to_owned(),
            position,
            expected,
        }
    }

    fn eat(&mut self, c: char) -> bool {
        let Some(rest) = self.rest.strip_prefix(c) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// Spaces are allowed between brackets.
    fn eat_spaced(&mut self, c: char) -> bool {
        self.rest = self.rest.trim_start_matches(' ');
        let found = self.eat(c);
        if c != ']' {
            self.rest = self.rest.trim_start_matches(' ');
        }
        found
    }

    fn name(&mut self) -> Result<String, PathError> {
        let end = self.rest.find(|c| !is_plain(c)).unwrap_or(self.rest.len());
        let (name, rest) = self.rest.split_at(end);
        if name.is_empty() {
            return Err(self.expected(r#"a field name, or ["a quoted one"]"#));
        }
        self.rest = rest;
        Ok(name.to_owned())
    }

    fn json(&mut self) -> Result<Value, PathError> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        let value = values.next().and_then(Result::ok);
        let value = value.ok_or_else(|| self.expected(r#"a JSON value, such as 80 or "TCP""#))?;
        self.rest = self.rest.get(values.byte_offset()..).unwrap_or_default();
        Ok(value)
    }

    fn key_name(&mut self) -> Result<String, PathError> {
        if self.rest.starts_with('"') {
            Ok(self.json()?.as_str().unwrap_or_default().to_owned())
        } else {
            self.name()
        }
    }

    fn bracket(&mut self) -> Result<PathStep, PathError> {
        if self.eat_spaced('*') {
            return Ok(PathStep::Any);
        }
        if self.eat_spaced('=') {
            return Ok(PathStep::Value(Literal::new(self.json()?)));
        }
        let is_quoted = self.rest.starts_with('"');
        let mut name = self.key_name()?;
        let mut fields = Vec::new();
        while self.eat_spaced('=') {
            fields.push((name, Literal::new(self.json()?)));
            if !self.eat_spaced(',') {
                return Ok(PathStep::key(fields));
            }
            name = self.key_name()?;
        }
        if fields.is_empty() {
            if is_quoted {
                return Ok(PathStep::field(name));
            }
            if let Ok(index) = name.parse() {
                return Ok(PathStep::Index(index));
            }
        }
        Err(self.expected("`=` and a value"))
    }

    fn step(&mut self, previous: Option<&PathStep>) -> Result<PathStep, PathError> {
        if self.eat('[') {
            let step = self.bracket()?;
            if !self.eat_spaced(']') {
                return Err(self.expected("`]`"));
            }
            Ok(step)
        } else if starts_anew(previous) || self.eat('.') {
            Ok(PathStep::field(self.name()?))
        } else if self.eat('|') {
            Ok(PathStep::Embedded)
        } else {
            Err(self.expected(r#"`.`, `[` or `|` (write other keys as ["a.io/b"])"#))
        }
    }
}

/// At the start of a path and after `|`, a step must follow, and a field name takes no dot.
fn starts_anew(previous: Option<&PathStep>) -> bool {
    matches!(previous, None | Some(PathStep::Embedded))
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(path: &str) -> Result<Self, PathError> {
        let mut parser = Parser {
            path,
            rest: path.strip_prefix('.').unwrap_or(path),
        };
        let mut steps = Vec::new();
        while starts_anew(steps.last()) || !parser.rest.is_empty() {
            if steps.len() == MAX_PATH_DEPTH {
                return Err(parser.expected("a shorter path"));
            }
            let step = parser.step(steps.last())?;
            steps.push(step);
        }
        Ok(Self::from_steps(steps))
    }
}

impl fmt::Display for PathStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) if is_plain_name(name) => f.write_str(".").and(f.write_str(name)),
            Self::Field(name) => write!(f, "[{}]", quoted(name)),
            Self::Key(fields) => {
                let mut separator = '[';
                for (name, value) in fields.iter() {
                    if is_plain_name(name) {
                        write!(f, "{separator}{name}={value}")?;
                    } else {
                        write!(f, "{separator}{}={value}", quoted(name))?;
                    }
                    separator = ',';
                }
                f.write_str("]")
            }
            Self::Value(value) => write!(f, "[={value}]"),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Any => f.write_str("[*]"),
            Self::Embedded => f.write_str("|"),
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut previous = None;
        for step in self.steps() {
            match step {
                PathStep::Field(name) if starts_anew(previous) && is_plain_name(name) => {
                    f.write_str(name)?;
                }
                _ => step.fmt(f)?,
            }
            previous = Some(step);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fields::arbitrary;

    #[test]
    fn paths_print_in_one_form() {
        for (written, printed) in [
            (".spec.replicas", "spec.replicas"),
            (
                r#"metadata.annotations["a.io/b"]"#,
                r#"metadata.annotations["a.io/b"]"#,
            ),
            (
                r#"spec.ports[protocol="TCP", port=80].name"#,
                r#"spec.ports[port=80,protocol="TCP"].name"#,
            ),
            (
                r#"metadata.finalizers[="a.io/b"]"#,
                r#"metadata.finalizers[="a.io/b"]"#,
            ),
            (r#"data["plain"]"#, "data.plain"),
            ("a[*].b[2]", "a[*].b[2]"),
            (r#"data["a.yaml"]|log.level"#, r#"data["a.yaml"]|log.level"#),
            (r#"data.roles|[arn="x"]|["a"]"#, r#"data.roles|[arn="x"]|a"#),
        ] {
            assert_eq!(written.parse::<FieldPath>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn errors_give_the_place() {
        for (path, position) in [
            ("", 1),
            ("a..b", 3),
            ("a.", 3),
            ("a[name=app]", 8),
            ("a[*", 4),
            ("a.io/b", 5),
            ("a[b]", 4),
            ("a.*", 3),
            ("|a", 1),
            ("a|", 3),
            ("a||b", 3),
        ] {
            assert_eq!(
                path.parse::<FieldPath>().unwrap_err().position,
                position,
                "{path}"
            );
        }
    }

    proptest! {
        #![proptest_config(arbitrary::seeded(512))]

        #[test]
        fn printing_and_parsing_round_trip(path in arbitrary::path()) {
            prop_assert_eq!(path.to_string().parse::<FieldPath>(), Ok(path));
        }
    }
}
