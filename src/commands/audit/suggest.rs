//! `tenure audit --suggest`

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kube::api::ListParams;
use serde_json::{Value, json};

use super::gaps;
use super::remedies::{self, Comments, Refusals, Suggestion};
use super::reports::{AuditReport, Totals};
use crate::commands::shared::fleet::Member;
use crate::commands::shared::input::objects_in;
use crate::commands::shared::output::{Terminal, note};
use crate::files::{self, InputFile};
use crate::k8s::calls::untyped;
use crate::ownership::PolicySet;
use crate::policy::OwnershipPolicy;
use crate::records::{Fights, Record, Unfolder};

pub(crate) struct Suggesting {
    policies: Vec<Value>,
    /// If so, all of them are printed, since the output replaces the file.
    are_from_a_file: bool,
    /// The author's, by the policy's name.
    comments: BTreeMap<String, Comments>,
    refusals: Refusals,
    fights: Fights,
    unfolder: Unfolder,
    is_json: bool,
}

impl Suggesting {
    /// Reads the policies first, so that a mistake in them does not wait for a long log.
    pub(crate) async fn new(
        file: Option<PathBuf>,
        logs: &[PathBuf],
        members: &[Member],
        is_json: bool,
    ) -> Result<Self> {
        let mut comments = BTreeMap::new();
        let are_from_a_file = file.is_some();
        let policies = if let Some(file) = file {
            ensure!(
                file != Path::new("-") || !logs.contains(&file),
                "the log and the policy cannot both come from standard input"
            );
            let sources = files::read(&[file]).context("with --suggest, --policy names a file")?;
            let policies = policies_in_files(&sources)?;
            if !is_json {
                comments.extend(
                    sources
                        .iter()
                        .flat_map(|(_, text)| Comments::by_policy(text)),
                );
            }
            policies
        } else {
            match members {
                [] => Vec::new(),
                [member] => policies_in_cluster(member).await?,
                _ => {
                    bail!("each cluster has its own policies; name one --context, or pass --policy")
                }
            }
        };
        Ok(Self {
            policies,
            are_from_a_file,
            comments,
            refusals: Refusals::default(),
            fights: Fights::default(),
            unfolder: Unfolder::default(),
            is_json,
        })
    }
}

fn policies_in_files(sources: &[InputFile]) -> Result<Vec<Value>> {
    let mut checked = PolicySet::default();
    let mut policies = Vec::new();
    for source @ (file, _) in sources {
        let found = objects_in(std::slice::from_ref(source))?;
        let objects: Vec<_> = found.into_iter().map(|(_, object)| object).collect();
        // Only to refuse an invalid policy.
        checked.read(file, &json!(objects).to_string())?;
        policies.extend(
            objects
                .into_iter()
                .filter(|object| is_a("OwnershipPolicy", object)),
        );
    }
    Ok(policies)
}

fn is_a(kind: &str, object: &Value) -> bool {
    object.get("kind").is_some_and(|found| found == kind)
}

async fn policies_in_cluster(member: &Member) -> Result<Vec<Value>> {
    let client = member.kube.client().await?;
    let policies = untyped::<OwnershipPolicy>(&client, None)
        .list(&ListParams::default())
        .await
        .context("cannot list the cluster's policies, so pass --policy")?;
    Ok(policies.iter().map(|policy| json!(policy)).collect())
}

impl AuditReport<'_> for Suggesting {
    fn add(&mut self, record: &Record<'_>, _: &mut Terminal) -> io::Result<()> {
        self.refusals.add(record);
        for timed in self.unfolder.unfold(record) {
            self.fights.add(&timed);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, input: Totals, terminal: &mut Terminal) -> Result<bool> {
        for fight in self.fights.found() {
            self.refusals.add_fight(&fight);
        }
        let is_concerned = |policy: &Value| self.refusals.concern(policy);
        if !self.are_from_a_file && self.policies.iter().any(is_concerned) {
            self.policies.retain(is_concerned);
        }
        let Suggestion {
            proposals,
            warnings,
        } = remedies::suggest(self.refusals, self.policies, self.comments)?;
        if input.records == 0 {
            note("no records were found");
        }
        gaps::lines(&input.covered).for_each(note);
        warnings.iter().for_each(note);
        terminal.proposals(&proposals, self.is_json)?;
        Ok(false)
    }
}
