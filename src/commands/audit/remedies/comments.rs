//! The comments in a policy's file, each with the key or entry that it is about.

use std::collections::BTreeMap;

use serde_saphyr::granit_parser::{Event, Parser};

use crate::commands::shared::proposal::Proposal;

/// Starts each comment that `audit --suggest` writes, to tell it from the author's.
pub(super) const OWN_MARK: &str = "audit: ";

#[derive(Clone)]
enum Place {
    Top,
    /// Of `spec`.
    Key(String),
    /// Of a list in `spec`.
    Entry(String, usize),
    End,
}

/// Those of one policy.
#[derive(Default)]
pub(crate) struct Comments(Vec<(Place, String)>);

impl Comments {
    /// A comment goes with what is on its line, or else with what follows it.
    pub(crate) fn by_policy(text: &str) -> BTreeMap<String, Self> {
        let outline = Outline::of(text);
        let mut by_policy = BTreeMap::<_, Self>::new();
        for (line, comment) in &outline.comments {
            let passed = outline
                .anchors
                .partition_point(|anchor| anchor.line < *line);
            let mut later = outline.anchors.iter().skip(passed);
            let found = later.find_map(|anchor| Some((outline.names.get(&anchor.object)?, anchor)));
            if let Some((name, anchor)) = found {
                let comments = by_policy.entry(name.clone()).or_default();
                comments.0.push((anchor.place.clone(), comment.clone()));
            }
        }
        by_policy
    }

    /// The entries of `proposal` must still be where the author put them.
    pub(super) fn put_into(self, proposal: &mut Proposal) {
        for (place, comment) in self.0 {
            match place {
                // An earlier run's findings are made anew.
                Place::Top if comment.starts_with(OWN_MARK) => {}
                Place::Top => proposal.notes.push(comment),
                Place::End => proposal.closing.push(comment),
                Place::Key(key) => proposal.about_keys.entry(key).or_default().push(comment),
                Place::Entry(key, position) => {
                    let item = match &*key {
                        "managers" => proposal.managers.get_mut(position),
                        "fields" => proposal.fields.get_mut(position),
                        "exempt" => proposal.exempt.get_mut(position),
                        _ => None,
                    };
                    match item {
                        Some(item) => item.kept.push(comment),
                        None => proposal.about_keys.entry(key).or_default().push(comment),
                    }
                }
            }
        }
    }
}

/// Where the parser is in a map or a list.
enum Step {
    BeforeKey,
    Key(String),
    Index(usize),
}

/// The number of a document, and the position in it if it is a list of objects.
type ObjectNumber = (usize, usize);

struct Anchor {
    line: usize,
    object: ObjectNumber,
    place: Place,
}

#[derive(Default)]
struct Outline {
    /// Each with its line.
    comments: Vec<(usize, String)>,
    anchors: Vec<Anchor>,
    names: BTreeMap<ObjectNumber, String>,
    document: usize,
    path: Vec<Step>,
}

impl Outline {
    /// The text has been read as policies before. If it is no YAML, it is JSON without comments.
    fn of(text: &str) -> Self {
        let mut outline = Self::default();
        let events = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
        for (event, span) in events.map_while(Result::ok) {
            let line = span.start.line();
            match event {
                Event::Comment(text, _) => {
                    let text = text.strip_prefix(' ').unwrap_or(&text);
                    outline.comments.push((line, text.replace('\t', " ")));
                }
                Event::DocumentStart(..) => {
                    outline.end_document(line);
                    outline.document += 1;
                }
                Event::Scalar(text, ..) => outline.scalar(line, &text),
                Event::MappingStart(..) => outline.path.push(Step::BeforeKey),
                Event::SequenceStart(..) => outline.path.push(Step::Index(0)),
                Event::MappingEnd | Event::SequenceEnd => {
                    outline.path.pop();
                    outline.pass_a_value();
                }
                Event::Alias(_) => outline.pass_a_value(),
                _ => {}
            }
        }
        outline.end_document(usize::MAX);
        outline
    }

    fn end_document(&mut self, line: usize) {
        if let Some((&object, _)) = self.names.last_key_value() {
            self.anchors.push(Anchor {
                line,
                object,
                place: Place::End,
            });
        }
    }

    fn scalar(&mut self, line: usize, text: &str) {
        let is_a_key = matches!(self.path.last(), Some(Step::BeforeKey));
        if is_a_key {
            self.path.pop();
            self.path.push(Step::Key(text.to_owned()));
        }
        let (position, path) = within_an_object(&self.path);
        let object = (self.document, position);
        if let [Step::Key(first), Step::Key(second)] = path
            && first == "metadata"
            && second == "name"
            && !is_a_key
        {
            self.names.insert(object, text.to_owned());
        }
        self.anchors.push(Anchor {
            line,
            object,
            place: place_of(path),
        });
        if !is_a_key {
            self.pass_a_value();
        }
    }

    fn pass_a_value(&mut self) {
        match self.path.last_mut() {
            Some(Step::Index(position)) => *position += 1,
            Some(step) => *step = Step::BeforeKey,
            None => {}
        }
    }
}

fn within_an_object(path: &[Step]) -> (usize, &[Step]) {
    match path {
        [Step::Key(key), Step::Index(position), rest @ ..] if key == "items" => (*position, rest),
        [Step::Index(position), rest @ ..] => (*position, rest),
        _ => (0, path),
    }
}

fn place_of(path: &[Step]) -> Place {
    match path {
        [Step::Key(spec), Step::Key(key), Step::Index(position), ..] if spec == "spec" => {
            Place::Entry(key.clone(), *position)
        }
        [Step::Key(spec), Step::Key(key), ..] if spec == "spec" => Place::Key(key.clone()),
        _ => Place::Top,
    }
}
