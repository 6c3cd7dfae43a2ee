//! How messages name objects, fields and holders. No message ever holds a field's value.

use crate::fields::FieldPath;
use crate::fields::text::{clipped, printable, shell_word};
use crate::ownership::Holder;
use crate::policy::{ConflictPolicy, Target};
use crate::verdict::decision::Decision;
use crate::verdict::finding::{Conflict, Contents};

/// A warning is one line, and the API server cuts long ones short.
pub(super) const MAX_FIELDS_IN_A_LINE: usize = 10;
/// Keys and causes are written by users, and can be as long as an object.
const MAX_TEXT: usize = 1024;

/// A path as it is shown.
pub(crate) fn shown(path: &FieldPath) -> String {
    let text = path.to_string();
    if text.len() <= MAX_TEXT {
        return text;
    }
    clipped(&text, MAX_TEXT).into_owned()
}

pub(super) fn others_text(text: &str) -> String {
    printable(clipped(text, MAX_TEXT)).into_owned()
}

/// `deployments.apps/web`, safe to paste into a shell.
pub(crate) fn object_name(target: &Target<'_>) -> String {
    shell_word(&[&target.resource_name(), "/", &target.name].concat())
}

/// `deployments.apps/web -n shop`, as Tenure's commands take it.
pub(crate) fn object_arguments(target: &Target<'_>) -> String {
    let name = object_name(target);
    if target.namespace.is_empty() {
        return name;
    }
    format!("{name} -n {}", shell_word(&target.namespace))
}

/// `databases.example.com/db > persistentvolumeclaims/data`: the objects below `first`, down to
/// `last`. The namespace is named where it is not that of `first`.
pub(crate) fn way_down(first: &Target<'_>, between: &[&Target<'_>], last: &Target<'_>) -> String {
    let names = between.iter().copied().chain([last]).map(|target| {
        if target.home() == first.home() {
            object_name(target)
        } else {
            object_arguments(target)
        }
    });
    names.collect::<Vec<_>>().join(" > ")
}

/// `deployments.apps/web in namespace shop`
pub(super) fn object_in_words(target: &Target<'_>) -> String {
    let name = object_name(target);
    if target.namespace.is_empty() {
        return name;
    }
    format!("{name} in namespace {}", printable(&*target.namespace))
}

pub(super) fn joined(holders: &[&Holder<'_>]) -> String {
    let names: Vec<_> = holders.iter().map(ToString::to_string).collect();
    names.join(" and ")
}

pub(super) fn objects(count: usize) -> String {
    match count {
        1 => "1 object".to_owned(),
        _ => format!("{count} objects"),
    }
}

/// Each with why it may not be deleted.
pub(super) fn examples(contents: &Contents<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, holder, reason) in &contents.examples {
        lines.push(match holder {
            Some(holder) => format!("{name}, held by {holder} [{reason}]"),
            None => format!("{name} [{reason}]"),
        });
    }
    lines
}

/// The conflicts that a message is about: the refused ones, or else the deferred ones.
pub(super) struct AtIssue<'d, 'p> {
    pub(super) conflicts: Vec<&'d Conflict<'p>>,
    /// Theirs, each once.
    pub(super) holders: Vec<&'d Holder<'p>>,
}

impl<'d, 'p> AtIssue<'d, 'p> {
    pub(super) fn of(decision: &'d Decision<'p>) -> Self {
        let mut conflicts: Vec<_> = decision.resolved_by(ConflictPolicy::Error).collect();
        if conflicts.is_empty() {
            conflicts.extend(decision.resolved_by(ConflictPolicy::Defer));
        }
        let mut holders = Vec::new();
        for conflict in &conflicts {
            if !holders.contains(&&conflict.holder) {
                holders.push(&conflict.holder);
            }
        }
        Self { conflicts, holders }
    }

    pub(super) fn in_a_line(&self) -> String {
        let listed = self.conflicts.iter().take(MAX_FIELDS_IN_A_LINE);
        let paths: Vec<_> = listed.map(|conflict| shown(&conflict.path)).collect();
        match self.conflicts.len() - paths.len() {
            0 => paths.join(", "),
            more => format!("{} and {more} more", paths.join(", ")),
        }
    }
}
