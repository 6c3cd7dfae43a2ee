//! A manager of the suggested policy, with the comments that explain it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::accounts::{Accounts, Guess, shown};
use super::traces::Location;
use crate::commands::shared::proposal::Item;
use crate::commands::shared::wording::listed;
use crate::fields::documents;
use crate::ownership::Tool;
use crate::policy::{Subject, SubjectKind};

/// The CRD's limits.
pub(super) const MAX_MANAGERS: usize = 32;
pub(super) const MAX_FIELD_MANAGERS: usize = 8;
pub(super) const MAX_FIELD_MANAGER_LENGTH: usize = 128;
const MAX_SUBJECTS: usize = 256;

/// One entry of `managers`.
pub(super) struct DraftManager {
    pub(super) name: String,
    pub(super) tool: &'static Tool,
    pub(super) subjects: Vec<Subject>,
    pub(super) field_managers: Option<Vec<String>>,
    pub(super) claim: Option<Value>,
    pub(super) when_source_is_gone: Option<&'static str>,
    pub(super) comments: Vec<String>,
    /// Where an operator or another program has made objects.
    pub(super) made: BTreeSet<Location>,
}

impl DraftManager {
    pub(super) fn new(name: &str, tool: &'static Tool) -> Self {
        Self {
            name: name.to_owned(),
            tool,
            subjects: tool.subjects(),
            field_managers: None,
            claim: None,
            when_source_is_gone: None,
            comments: Vec::new(),
            made: BTreeSet::new(),
        }
    }

    pub(super) fn add_accounts(&mut self, accounts: Accounts, because: &str) {
        let accounts: Vec<_> = accounts
            .into_iter()
            .filter(|account| !self.subjects.contains(account))
            .collect();
        if !accounts.is_empty() {
            self.comments.push(format!(
                "{}: {because}.",
                listed(accounts.iter().map(shown))
            ));
        }
        self.subjects.extend(accounts);
        if self.subjects.len() > MAX_SUBJECTS {
            self.comments.push(format!(
                "Only {MAX_SUBJECTS} subjects fit. Cover the rest with a wildcard."
            ));
            self.subjects.truncate(MAX_SUBJECTS);
        }
    }

    /// A policy needs subjects, so where RBAC points to none, a group that nobody is in stands in.
    pub(super) fn add_guess(&mut self, guess: Guess) {
        let because = format!("a guess from RBAC, since {}", guess.because);
        self.add_accounts(guess.accounts, &because);
        if self.subjects.is_empty() {
            let group = format!("{}-users", self.name);
            self.comments.push(format!(
                "No service account was found for it. Replace the group {group}."
            ));
            self.subjects
                .push(Subject::named(SubjectKind::Group, &group));
        }
    }

    pub(super) fn claims_objects(&self) -> bool {
        self.claim.is_some() || !self.tool.claims.is_empty() || self.tool.claims_by_field_manager
    }

    pub(super) fn provisions_disks(&self) -> bool {
        self.made
            .iter()
            .any(|made| made.group.is_empty() && made.resource == "persistentvolumes")
    }

    pub(super) fn into_item(self) -> Item {
        let has_own_subjects = self.subjects != self.tool.subjects();
        let mut value = json!({
            "name": self.name,
            "preset": self.tool.preset,
            "fieldManagers": self.field_managers,
            "subjects": has_own_subjects.then_some(&self.subjects),
            "claim": self.claim,
            "whenOwnerIsGone": self.when_source_is_gone,
        });
        documents::drop_nulls(&mut value);
        Item::new(value, self.comments)
    }
}
