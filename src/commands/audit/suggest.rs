//! `tenure audit --suggest`

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kube::api::ListParams;
use serde_json::{Value, json};

use super::gaps;
use super::remedies::{self, Refusals, Suggestion};
use super::reports::{AuditReport, Totals};
use crate::commands::shared::fleet::Member;
use crate::commands::shared::input::objects_in;
use crate::commands::shared::output::{Terminal, note};
use crate::files;
use crate::k8s::calls::untyped;
use crate::policy::OwnershipPolicy;
use crate::records::Record;

pub(crate) struct Suggesting {
    policies: Vec<Value>,
    refusals: Refusals,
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
        let policies = if let Some(file) = file {
            ensure!(
                file != Path::new("-") || !logs.contains(&file),
                "the log and the policy cannot both come from standard input"
            );
            policies_in_file(file)?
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
            refusals: Refusals::default(),
            is_json,
        })
    }
}

fn policies_in_file(file: PathBuf) -> Result<Vec<Value>> {
    let sources = files::read(&[file]).context("with --suggest, --policy names a file")?;
    // Only to refuse an invalid policy.
    files::policies(&sources)?;
    let objects = objects_in(&sources)?;
    Ok(objects.into_iter().map(|(_, policy)| policy).collect())
}

async fn policies_in_cluster(member: &Member) -> Result<Vec<Value>> {
    let client = member.kube.client().await?;
    let policies = untyped::<OwnershipPolicy>(&client, None)
        .list(&ListParams::default())
        .await
        .context("cannot list the cluster's policies, so pass --policy")?;
    Ok(policies.iter().map(|policy| json!(policy)).collect())
}

impl AuditReport for Suggesting {
    fn add(&mut self, record: &Record<'_>, _: &mut Terminal) -> io::Result<()> {
        self.refusals.add(record);
        Ok(())
    }

    fn finish(self: Box<Self>, input: Totals, terminal: &mut Terminal) -> Result<bool> {
        let Suggestion {
            proposals,
            warnings,
        } = remedies::suggest(self.refusals, self.policies)?;
        if input.records == 0 {
            note("no records were found");
        }
        gaps::lines(&input.covered).for_each(note);
        warnings.iter().for_each(note);
        terminal.proposals(&proposals, self.is_json)?;
        Ok(false)
    }
}
