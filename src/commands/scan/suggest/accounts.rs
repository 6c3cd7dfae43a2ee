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
#[derive(Default)]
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
    as_user(account)
        .zip(Subjects::new("", subjects).ok())
        .is_some_and(|(user, subjects)| subjects.include(&user))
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

type Clue<'c> = (String, &'c dyn Fn(&Subject) -> bool);

/// By the first clue that fits any of the candidates.
fn best(candidates: &[&Subject], clues: &[Clue<'_>]) -> Guess {
    let guesses = clues.iter().map(|(because, fits)| Guess {
        accounts: candidates
            .iter()
            .copied()
            .filter(|account| fits(account))
            .cloned()
            .collect(),
        because: because.clone(),
    });
    guesses
        .into_iter()
        .find(|guess| !guess.accounts.is_empty())
        .unwrap_or_default()
}

impl Evidence<'_> {
    fn accounts(&self) -> impl Iterator<Item = &Subject> {
        self.rights.subjects().filter(|account| {
            as_user(account)
                .is_some_and(|user| !control_plane::includes(&user) && !user.is_person())
                && account.namespace.as_ref() != Some(&self.policies.own_namespace)
        })
    }

    /// The accounts that are named like a tool's usual ones, in another namespace or after a release's name.
    /// Anyone who administers a namespace can make such an account.
    pub(super) fn namesakes(&self, tool: &Tool) -> impl Iterator<Item = Subject> {
        let usual = tool.subjects();
        let names = usual
            .iter()
            .filter(|one| one.kind == SubjectKind::ServiceAccount && one.name != "*");
        let names: Vec<_> = names
            .flat_map(|one| [Glob::new(&one.name), Glob::new(format!("*-{}", one.name))])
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
        let is_person = |one: &&Subject| {
            one.kind != SubjectKind::ServiceAccount && !one.name.starts_with("system:")
        };
        self.rights
            .subjects()
            .filter(is_person)
            .filter(|one| self.could_have_made(one, trace))
            .map(shown)
            .collect()
    }

    /// Who runs a tool that has no account of its own. `taken` are other managers'.
    pub(super) fn runners(&self, tool: &Tool, trace: &Trace, taken: &[Subject]) -> Guess {
        let is_named_for = |account: &Subject, tool: &Tool| {
            shares_a_word(
                account,
                std::iter::once(&tool.name)
                    .chain(&tool.also_called)
                    .map(String::as_str),
            )
        };
        let candidates = self
            .accounts()
            .filter(|one| self.could_have_made(one, trace) && !is_among(one, taken));
        let candidates: Vec<_> = candidates.collect();
        // A program that embeds this tool may be another tool, as Terraform's provider is.
        let embeds_it = |other: &Tool| {
            trace
                .names
                .iter()
                .flat_map(|name| words(name))
                .any(|word| word == other.name)
        };
        let is_its = |account: &Subject| {
            let mut tools = Tool::all()
                .iter()
                .filter(|other| other.preset == tool.preset || embeds_it(other));
            tools.any(|tool| is_named_for(account, tool))
                || shares_a_word(account, trace.names.iter().map(String::as_str))
        };
        let is_pipeline = |account: &Subject| {
            shares_a_word(account, PIPELINE_WORDS)
                && !Tool::all().iter().any(|other| is_named_for(account, other))
        };
        let because = |rest: &str| format!("it may create those objects, and {rest}");
        best(
            &candidates,
            &[
                (because("is named like the tool or a pipeline"), &|one| {
                    is_its(one)
                        || (is_pipeline(one)
                            && (!trace.names.is_empty()
                                || !candidates.iter().any(|one| is_its(one))))
                }),
                (because("is bound in their namespace"), &|one| {
                    self.rights.is_bound_in(one, &trace.locations)
                }),
                (because("no other free account may"), &|_| {
                    candidates.len() == 1
                }),
            ],
        )
    }

    /// The account of the program that writes as `name`. A wrong guess would let a bystander change its objects, so
    /// it takes a resemblance.
    pub(super) fn program(&self, name: &str, trace: &Trace, taken: &[Subject]) -> Guess {
        let candidates = self
            .accounts()
            .filter(|one| self.could_have_made(one, trace) && !is_among(one, taken));
        let because = |rest: &str| format!("it may create those objects, and {rest}");
        best(
            &candidates.collect::<Vec<_>>(),
            &[
                (because("has that name"), &|one| one.name == name),
                (because("has a name like it"), &|one| {
                    shares_a_word(one, [name])
                }),
            ],
        )
    }

    /// The operator of a kind. It may be one of `taken`, if its role says so.
    pub(super) fn operator(
        &self,
        group: &str,
        kind: &str,
        trace: &Trace,
        taken: &[Subject],
    ) -> Guess {
        let served = self.catalog.in_any_version(group, kind);
        let resource = served.map_or_else(
            || usual_plural(group, kind),
            |one| one.resource.plural.clone(),
        );
        let makes_children = |one: &&Subject| {
            trace
                .locations
                .iter()
                .any(|there| self.rights.may_create(one, there))
        };
        let candidates: Vec<_> = self.accounts().filter(makes_children).collect();
        let [status, finalizers] =
            ["status", "finalizers"].map(|part| format!("{resource}/{part}"));
        let is_given = |one: &Subject, verbs: &[&str], on: &[&str]| {
            self.rights.is_given(one, verbs, group, on)
        };
        let is_free = |one: &Subject| !is_among(one, taken);
        let names = || {
            [group, kind]
                .into_iter()
                .chain(trace.names.iter().map(String::as_str))
        };
        let operators = candidates
            .iter()
            .filter(|one| is_free(one) && shares_a_word(one, ["operator"]));
        let operators: Vec<_> = operators.copied().collect();
        let because = |rest: &str| format!("it may create those objects, and {rest}");
        best(
            &candidates,
            &[
                (
                    because(&format!("write the status or finalizers of {resource}")),
                    &|one| {
                        is_given(
                            one,
                            &["update", "patch", "*"],
                            &[&status, &finalizers, "*/status"],
                        )
                    },
                ),
                (because(&format!("its role names {resource}")), &|one| {
                    is_given(one, &["watch", "update", "patch", "*"], &[&resource, "*"])
                }),
                (because("has a name like theirs"), &|one| {
                    is_free(one) && shares_a_word(one, names())
                }),
                (
                    because("is the only such account that is called an operator"),
                    &|one| operators == [one],
                ),
            ],
        )
    }
}
