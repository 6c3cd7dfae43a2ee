//! `tenure check`

use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, bail};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::diagnostics as lint;
use super::diagnostics::Diagnostics;
use crate::commands::shared::kube::KubeFlags;
use crate::commands::shared::output::{BOLD, Exit, OutputFlag, Terminal, counted, note, style_of};
use crate::fields::documents;
use crate::files;
use crate::json::Document;
use crate::ownership::{Author, Policy, PolicySet};
use crate::policy::Mode;
use crate::records::Record;
use crate::simulator::{DEFAULT_NAMESPACE, admit, settled};
use crate::verdict::message;
use crate::verdict::{Answer, Context, LookedUp, Review, Verdict};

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
                "--kubeconfig and --context check a policy against a cluster; give --policy, and no review"
            );
        }
        let sources = files::read(&self.policy)?;
        let policies = if sources.is_empty() {
            PolicySet::built_in()?
        } else {
            files::policies(&sources)?
        };
        let (set, policies) = (&policies, policies.iter().collect::<Vec<_>>());
        let mut terminal = Terminal::new();
        let finding = if self.reviews.is_empty() {
            let diagnostics = lint::diagnostics(&policies, &sources, &self.kube).await?;
            self.describe(&policies, &diagnostics, &mut terminal)?;
            let are_accepted = self.describe_exceptions(set, &mut terminal)?;
            Exit::conflict_if(lint::has_errors(&diagnostics) || !are_accepted)
        } else {
            self.judge(set, &mut terminal)?
        };
        terminal.flush()?;
        Ok(finding)
    }

    fn describe(
        &self,
        policies: &[&Policy],
        diagnostics: &Diagnostics,
        terminal: &mut Terminal,
    ) -> Result<()> {
        if self.output.is_json() {
            let valid = policies.iter().map(|policy| json!({"name": policy.name, "mode": policy.mode, "valid": true, "remarks": diagnostics.get(&policy.name)}));
            terminal.json(&json!({"policies": valid.collect::<Value>()}))?;
            return Ok(());
        }
        for Policy {
            name,
            mode,
            managers,
            rules,
            ..
        } in policies
        {
            let (managers, rules) = (
                counted(managers.len(), "manager"),
                counted(
                    rules
                        .iter()
                        .filter(|rule| rule.author == Author::Policy)
                        .count(),
                    "field rule",
                ),
            );
            terminal.line(format!(
                "policy {name} is valid: {mode}, {managers}, {rules}"
            ))?;
            diagnostics
                .get(name)
                .into_iter()
                .flatten()
                .try_for_each(|diagnostic| lint::print(diagnostic, terminal))?;
        }
        Ok(())
    }

    /// Says whether some policy accepts each. Without any policy, they are only checked for mistakes.
    fn describe_exceptions(&self, set: &PolicySet, terminal: &mut Terminal) -> Result<bool> {
        let mut are_accepted = true;
        for exception in set.exceptions.all() {
            let matching = set
                .iter()
                .filter(|policy| policy.scope.has_namespace(Some(&exception.namespace)));
            let name = format!("exception {}/{}", exception.namespace, exception.name);
            let line = match exception.accepted_by(&matching.collect::<Vec<_>>()) {
                _ if set.len() == 0 => {
                    format!("{name} is valid; give the policies too, to see whether they accept it")
                }
                Ok(policies) => format!(
                    "{name} is accepted by {}",
                    policies
                        .iter()
                        .map(|policy| &*policy.name)
                        .collect::<Vec<_>>()
                        .join(", ")
                ),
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
        let (mut results, mut worst) = (Vec::new(), Verdict::Allow);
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

/// A review as the API server sent it is read as the server reads it, whatever its size and depth.
fn reviews_in(text: &str) -> Result<Vec<Document<'_>>> {
    if let Ok(document) = Document::parse(text)
        && document.root().get("request").exists()
    {
        return Ok(vec![document]);
    }
    let objects = documents::objects(text).map_err(|cause| anyhow!(cause))?;
    if objects.is_empty() {
        bail!("holds no AdmissionReview");
    }
    Ok(objects.iter().map(Document::of).collect::<Result<_, _>>()?)
}

/// What the server would answer to one review, if it had no cluster to ask.
#[derive(Serialize)]
struct Judged<'a> {
    file: &'a str,
    verdict: Verdict,
    allowed: bool,
    message: String,
    patch: Vec<Value>,
    decisions: Vec<Value>,
    /// The warnings, and what was allowed without one.
    #[serde(skip)]
    notes: Vec<String>,
}

impl<'a> Judged<'a> {
    fn new(
        file: &'a str,
        document: &Document<'_>,
        policies: &PolicySet,
        now: Timestamp,
    ) -> Result<Self> {
        let judge = |looked_up: &LookedUp| {
            let (message, patch, decisions, notes) = Default::default();
            let mut judged = Self {
                file,
                verdict: Verdict::Allow,
                allowed: true,
                message,
                patch,
                decisions,
                notes,
            };
            let context = Context {
                exceptions: &policies.exceptions,
                ..Context::new(now, DEFAULT_NAMESPACE, looked_up)
            };
            let all: Vec<_> = policies.iter().collect();
            settled(
                admit(document, &all, &context, |review, answer| {
                    judged.add(review, answer, now);
                })
                .map(|_| judged),
            )
        };
        LookedUp::offline(judge)
    }

    fn add(&mut self, review: &Review<'_>, answer: Answer<'_>, now: Timestamp) {
        self.patch
            .extend(serde_json::from_str::<Vec<_>>(&answer.patch.to_json()).unwrap_or_default());
        self.allowed &= answer.denial.is_none();
        self.message.extend(answer.denial);
        self.notes.extend(answer.warnings);
        for decision in &answer.decisions {
            let record = Record::new(decision, review, now);
            let Record {
                policy,
                verdict,
                reason,
                ..
            } = &record;
            match verdict {
                Verdict::Allow => self
                    .notes
                    .push(format!("policy {policy} allows it [{reason}]")),
                _ if record.mode == Mode::Audit => {
                    let summary = message::summary(decision, review);
                    self.notes.push(format!(
                        "policy {policy} only records it [{reason}]: {summary}"
                    ));
                }
                _ => {}
            }
            self.verdict = self.verdict.max(*verdict);
            self.decisions.push(json!(record));
        }
    }

    fn print(&self, terminal: &mut Terminal) -> std::io::Result<()> {
        terminal.paint(format!("{}: ", self.file), BOLD)?;
        terminal.paint(self.verdict, style_of(self.verdict))?;
        terminal.line(if self.decisions.is_empty() {
            " (no policy contests it)"
        } else {
            ""
        })?;
        let mut lines = self
            .message
            .lines()
            .chain(self.notes.iter().map(String::as_str));
        lines.try_for_each(|line| terminal.line(format!("  {line}")))
    }
}
