//! `tenure check`

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::diagnostics::{self, Diagnostics};
use super::reviews::{Judged, reviews_in};
use crate::commands::shared::kube::KubeFlags;
use crate::commands::shared::output::{Exit, OutputFlag, Terminal, counted, note};
use crate::files;
use crate::ownership::{Author, Policy, PolicySet};
use crate::verdict::Verdict;

/// Judge AdmissionReview files offline, or check a policy. With --kubeconfig or --context, also check its
/// resources and paths against that cluster
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure check --policy policy.yaml
  tenure check --policy policy.yaml --kubeconfig ~/.kube/config
  tenure check --policy policies/ review.json
  tenure check examples/reviews/hand-edit.json -o json")]
pub(crate) struct Check {
    /// A policy file or folder; may be repeated [default: the built-in policy]
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// Judge as of this time (RFC 3339), to replay an unlock
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    #[command(flatten)]
    output: OutputFlag,
    /// AdmissionReview files or folders, or - for standard input
    #[arg(value_name = "REVIEW")]
    reviews: Vec<PathBuf>,
    #[command(flatten)]
    kube: KubeFlags,
}

impl Check {
    pub(crate) async fn run(self) -> Result<Exit> {
        if self.kube.is_explicit() && (self.policy.is_empty() || !self.reviews.is_empty()) {
            bail!(
                "--kubeconfig and --context check a policy against a cluster; \
                 give --policy, and no review"
            );
        }
        let sources = files::read(&self.policy)?;
        let set = if sources.is_empty() {
            PolicySet::built_in()?
        } else {
            files::policies(&sources)?
        };
        let mut terminal = Terminal::new();
        let exit = if self.reviews.is_empty() {
            let policies: Vec<_> = set.iter().collect();
            let found = diagnostics::diagnostics(&policies, &sources, &self.kube).await?;
            self.describe(&policies, &found, &mut terminal)?;
            let are_accepted = self.describe_exceptions(&set, &mut terminal)?;
            Exit::conflict_if(diagnostics::has_errors(&found) || !are_accepted)
        } else {
            self.judge(&set, &mut terminal)?
        };
        terminal.flush()?;
        Ok(exit)
    }

    fn describe(
        &self,
        policies: &[&Policy],
        diagnostics: &Diagnostics,
        terminal: &mut Terminal,
    ) -> Result<()> {
        if self.output.is_json() {
            let mut described = Vec::new();
            for policy in policies {
                described.push(json!({
                    "name": policy.name,
                    "mode": policy.mode,
                    "valid": true,
                    "remarks": diagnostics.get(&policy.name),
                }));
            }
            terminal.json(&json!({"policies": described}))?;
            return Ok(());
        }
        for policy in policies {
            let Policy { name, mode, .. } = policy;
            let managers = counted(policy.managers.len(), "manager");
            let own_rules = policy
                .rules
                .iter()
                .filter(|rule| rule.author == Author::Policy);
            let rules = counted(own_rules.count(), "field rule");
            terminal.line(format!(
                "policy {name} is valid: {mode}, {managers}, {rules}"
            ))?;
            for diagnostic in diagnostics.get(name).into_iter().flatten() {
                diagnostics::print(diagnostic, terminal)?;
            }
        }
        Ok(())
    }

    /// Says whether some policy accepts each. Without any policy, they are only checked for mistakes.
    fn describe_exceptions(&self, set: &PolicySet, terminal: &mut Terminal) -> Result<bool> {
        let mut are_accepted = true;
        for exception in set.exceptions.all() {
            let matching: Vec<_> = set
                .iter()
                .filter(|policy| policy.scope.has_namespace(Some(&exception.namespace)))
                .collect();
            let name = format!("exception {}/{}", exception.namespace, exception.name);
            let line = match exception.accepted_by(&matching) {
                _ if set.len() == 0 => {
                    format!("{name} is valid; give the policies too, to see whether they accept it")
                }
                Ok(policies) => {
                    let names: Vec<_> = policies.iter().map(|policy| &*policy.name).collect();
                    format!("{name} is accepted by {}", names.join(", "))
                }
                Err(cause) => {
                    are_accepted = false;
                    note(format!("error: {name}: {cause}"));
                    continue;
                }
            };
            if !self.output.is_json() {
                terminal.line(line)?;
            }
        }
        Ok(are_accepted)
    }

    fn judge(&self, policies: &PolicySet, terminal: &mut Terminal) -> Result<Exit> {
        let now = self.at.unwrap_or_else(Timestamp::now);
        let mut results = Vec::new();
        let mut worst = Verdict::Allow;
        for (file, text) in files::read(&self.reviews)? {
            for document in reviews_in(&text).with_context(|| file.clone())? {
                let judged =
                    Judged::new(&file, &document, policies, now).with_context(|| file.clone())?;
                worst = worst.max(judged.verdict);
                if self.output.is_json() {
                    results.push(json!(judged));
                } else {
                    judged.print(terminal)?;
                }
            }
        }
        if self.output.is_json() {
            terminal.json(&json!({"reviews": results}))?;
        }
        Ok(Exit::conflict_if(worst != Verdict::Allow))
    }
}
