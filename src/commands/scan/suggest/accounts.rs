//! Guessing the service accounts behind a tool or an operator. No guess is ever a person.

use std::collections::BTreeSet;

use super::Evidence;
use super::traces::Trace;
use crate::ownership::Tool;
use crate::policy::{Glob, Subject, SubjectKind, Subjects, User};
use crate::simulator::usual_plural;
use crate::verdict::control_plane;

/// Words in the names of accounts that deploy things.
const PIPELINE_WORDS: [&str; 7] = [
    "ci", "cd", "cicd", "deploy", "deployer", "pipeline", "runner",
];
/// Words that say nothing about whose name they are in.
const COMMON_WORDS: [&str; 10] = [
    "com",
    "controller",
    "default",
    "dev",
    "io",
    "k8s",
    "manager",
    "org",
    "sh",
    "system",
];

pub(super) type Accounts = BTreeSet<Subject>;

/// Some accounts, and what points to them.
#[derive(Clone, Default)]
pub(super) struct Guess {
    pub(super) accounts: Accounts,
    pub(super) because: String,
}

pub(super) fn shown(subject: &Subject) -> String {
    match &subject.namespace {
        Some(namespace) => format!("{namespace}/{}", subject.name),
        None => format!("{:?} {}", subject.kind, subject.name),
    }
}

fn as_user(account: &Subject) -> Option<User<'static>> {
    let name = format!(
        "system:serviceaccount:{}:{}",
        account.namespace.as_ref()?,
        account.name
    );
    Some(User {
        name: name.into(),
        groups: Vec::new(),
    })
}

pub(super) fn is_among(account: &Subject, subjects: &[Subject]) -> bool {
    let Some(user) = as_user(account) else {
        return false;
    };
    Subjects::new("", subjects).is_ok_and(|subjects| subjects.include(&user))
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .map(str::to_lowercase);
    words.filter(|word| word.len() > 1 && !COMMON_WORDS.contains(&word.as_str()))
}

fn shares_a_word<'n>(account: &Subject, names: impl IntoIterator<Item = &'n str>) -> bool {
    let own: BTreeSet<_> = words(&shown(account)).collect();
    names
        .into_iter()
        .flat_map(words)
        .any(|word| own.contains(&word))
}

fn is_named_for(account: &Subject, tool: &Tool) -> bool {
    let names = std::iter::once(&tool.name).chain(&tool.also_called);
    shares_a_word(account, names.map(String::as_str))
}

/// A program that embeds the traced tool may be another tool, as Terraform's provider is.
fn embeds_the_tool(other: &Tool, trace: &Trace) -> bool {
    let mut words = trace.names.iter().flat_map(|name| words(name));
    words.any(|word| word == other.name)
}

/// Whether the account is named for the tool, or for a program that embeds it.
fn is_named_like_the_tool(account: &Subject, tool: &Tool, trace: &Trace) -> bool {
    let mut tools = Tool::all()
        .iter()
        .filter(|other| other.preset == tool.preset || embeds_the_tool(other, trace));
    tools.any(|tool| is_named_for(account, tool))
        || shares_a_word(account, trace.names.iter().map(String::as_str))
}

fn is_named_like_a_pipeline(account: &Subject) -> bool {
    shares_a_word(account, PIPELINE_WORDS)
        && !Tool::all().iter().any(|tool| is_named_for(account, tool))
}

/// The candidates that a clue fits, if there are any. `clue` ends the sentence that explains the
/// guess.
fn guess(candidates: &[&Subject], clue: &str, fits: impl Fn(&Subject) -> bool) -> Option<Guess> {
    let fitting = candidates.iter().copied().filter(|account| fits(account));
    let accounts: Accounts = fitting.cloned().collect();
    if accounts.is_empty() {
        return None;
    }
    Some(Guess {
        accounts,
        because: format!("it may create those objects, and {clue}"),
    })
}

impl Evidence<'_> {
    fn accounts(&self) -> impl Iterator<Item = &Subject> {
        self.rights.subjects().filter(|account| {
            as_user(account)
                .is_some_and(|user| !control_plane::includes(&user) && !user.is_person())
                && account.namespace.as_ref() != Some(&self.policies.own_namespace)
        })
    }

    /// The accounts that are named like a tool's usual ones, in another namespace or after a
    /// release's name. Anyone who administers a namespace can make such an account.
    pub(super) fn namesakes(&self, tool: &Tool) -> impl Iterator<Item = Subject> {
        let usual = tool.subjects();
        let names = usual
            .iter()
            .filter(|subject| subject.kind == SubjectKind::ServiceAccount && subject.name != "*");
        let names: Vec<_> = names
            .flat_map(|account| {
                [
                    Glob::new(&account.name),
                    Glob::new(format!("*-{}", account.name)),
                ]
            })
            .collect();
        self.accounts()
            .filter(move |account| Glob::any(&names, &account.name) && !is_among(account, &usual))
            .cloned()
    }

    /// Whether one of the tool's usual accounts, or a namesake, may write across the cluster.
    pub(super) fn is_installed(&self, tool: &Tool) -> bool {
        let usual = tool.subjects();
        let accounts = self
            .accounts()
            .filter(|account| is_among(account, &usual))
            .cloned();
        accounts
            .chain(self.namesakes(tool))
            .any(|account| self.rights.may_write_everywhere(&account))
    }

    /// Whoever may make all that the tool has made in some namespace.
    fn could_have_made(&self, subject: &Subject, trace: &Trace) -> bool {
        let locations = Vec::from_iter(&trace.locations);
        let mut by_namespace = locations.chunk_by(|a, b| a.namespace == b.namespace);
        by_namespace.any(|there| {
            there
                .iter()
                .all(|location| self.rights.may_create(subject, location))
        })
    }

    /// The users and groups who could have run the tool, for a comment.
    pub(super) fn people(&self, trace: &Trace) -> Vec<String> {
        self.rights
            .subjects()
            .filter(|subject| subject.kind != SubjectKind::ServiceAccount)
            .filter(|subject| !subject.name.starts_with("system:"))
            .filter(|subject| self.could_have_made(subject, trace))
            .map(shown)
            .collect()
    }

    /// The accounts that could have made the traced objects, and are not `taken`.
    fn free_makers(&self, trace: &Trace, taken: &[Subject]) -> Vec<&Subject> {
        self.accounts()
            .filter(|account| self.could_have_made(account, trace) && !is_among(account, taken))
            .collect()
    }

    /// Who runs a tool that has no account of its own. `taken` are other managers'.
    pub(super) fn runners(&self, tool: &Tool, trace: &Trace, taken: &[Subject]) -> Guess {
        let candidates = self.free_makers(trace, taken);
        let is_the_tools = |account: &Subject| is_named_like_the_tool(account, tool, trace);
        // An account that is named for the tool rules pipelines out, unless some program embeds the
        // tool.
        let pipelines_count =
            !trace.names.is_empty() || !candidates.iter().any(|account| is_the_tools(account));
        let by_name = guess(
            &candidates,
            "is named like the tool or a pipeline",
            |account| {
                is_the_tools(account) || (pipelines_count && is_named_like_a_pipeline(account))
            },
        );
        by_name
            .or_else(|| {
                guess(&candidates, "is bound in their namespace", |account| {
                    self.rights.is_bound_in(account, &trace.locations)
                })
            })
            .or_else(|| {
                guess(&candidates, "no other free account may", |_| {
                    candidates.len() == 1
                })
            })
            .unwrap_or_default()
    }

    /// The account of the program that writes as `name`. A wrong guess would let a bystander change
    /// its objects, so it takes a resemblance.
    pub(super) fn program(&self, name: &str, trace: &Trace, taken: &[Subject]) -> Guess {
        let candidates = self.free_makers(trace, taken);
        guess(&candidates, "has that name", |account| account.name == name)
            .or_else(|| {
                guess(&candidates, "has a name like it", |account| {
                    shares_a_word(account, [name])
                })
            })
            .unwrap_or_default()
    }

    /// The operator of a kind. It may be one of `taken`, if its role says so.
    pub(super) fn operator(
        &self,
        group: &str,
        kind: &str,
        trace: &Trace,
        taken: &[Subject],
    ) -> Guess {
        let resource = match self.catalog.in_any_version(group, kind) {
            Some(served) => served.resource.plural.clone(),
            None => usual_plural(group, kind),
        };
        let mut candidates: Vec<_> = self
            .accounts()
            .filter(|account| self.could_have_made_some(account, trace))
            .collect();
        if let Some(guess) = self.operator_by_role(&candidates, group, &resource) {
            return guess;
        }

        candidates.retain(|account| !is_among(account, taken));
        let mut names = vec![group, kind];
        names.extend(trace.names.iter().map(String::as_str));
        let by_name = guess(&candidates, "has a name like theirs", |account| {
            shares_a_word(account, names.iter().copied())
        });
        if let Some(guess) = by_name {
            return guess;
        }

        candidates.retain(|account| shares_a_word(account, ["operator"]));
        let clue = "is the only such account that is called an operator";
        guess(&candidates, clue, |_| candidates.len() == 1).unwrap_or_default()
    }

    fn could_have_made_some(&self, account: &Subject, trace: &Trace) -> bool {
        let mut locations = trace.locations.iter();
        locations.any(|location| self.rights.may_create(account, location))
    }

    fn operator_by_role(
        &self,
        candidates: &[&Subject],
        group: &str,
        resource: &str,
    ) -> Option<Guess> {
        let status = format!("{resource}/status");
        let finalizers = format!("{resource}/finalizers");
        let clue = format!("write the status or finalizers of {resource}");
        let by_subresources = guess(candidates, &clue, |account| {
            let verbs = ["update", "patch", "*"];
            let subresources = [status.as_str(), finalizers.as_str(), "*/status"];
            self.rights.is_given(account, &verbs, group, &subresources)
        });
        by_subresources.or_else(|| {
            let clue = format!("its role names {resource}");
            guess(candidates, &clue, |account| {
                let verbs = ["watch", "update", "patch", "*"];
                self.rights
                    .is_given(account, &verbs, group, &[resource, "*"])
            })
        })
    }
}
