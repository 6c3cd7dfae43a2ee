//! Judging AdmissionReview files with no cluster.

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::commands::shared::output::{BOLD, Terminal, style_of};
use crate::fields::documents;
use crate::json::Document;
use crate::ownership::PolicySet;
use crate::policy::Mode;
use crate::records::Record;
use crate::simulator::{DEFAULT_NAMESPACE, admit, settled};
use crate::verdict::{Answer, Context, LookedUp, Review, Verdict, message};

/// A review as the API server sent it is read as the server reads it, whatever its size and depth.
pub(super) fn reviews_in(text: &str) -> Result<Vec<Document<'_>>> {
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
pub(super) struct Judged<'a> {
    file: &'a str,
    pub(super) verdict: Verdict,
    allowed: bool,
    message: String,
    patch: Vec<Value>,
    decisions: Vec<Value>,
    /// The warnings, and what was allowed without one.
    #[serde(skip)]
    notes: Vec<String>,
}

impl<'a> Judged<'a> {
    pub(super) fn new(
        file: &'a str,
        document: &Document<'_>,
        policies: &PolicySet,
        now: Timestamp,
    ) -> Result<Self> {
        let exceptions = &policies.exceptions;
        let policies: Vec<_> = policies.iter().collect();
        LookedUp::offline(|looked_up| {
            let context = Context {
                exceptions,
                ..Context::new(now, DEFAULT_NAMESPACE, looked_up)
            };
            let mut judged = Self::uncontested(file);
            let admitted = admit(document, &policies, &context, |review, answer| {
                judged.add(review, answer, now);
            });
            settled(admitted.map(|_| judged))
        })
    }

    fn uncontested(file: &'a str) -> Self {
        Self {
            file,
            verdict: Verdict::Allow,
            allowed: true,
            message: String::new(),
            patch: Vec::new(),
            decisions: Vec::new(),
            notes: Vec::new(),
        }
    }

    fn add(&mut self, review: &Review<'_>, answer: Answer<'_>, now: Timestamp) {
        self.patch
            .extend(serde_json::from_str::<Vec<_>>(&answer.patch.to_json()).unwrap_or_default());
        self.allowed &= answer.denial.is_none();
        self.message
            .extend(answer.denial.map(|denial| denial.message));
        self.notes.extend(answer.warnings);
        for decision in &answer.decisions {
            let record = Record::new(decision, review, now);
            let Record {
                policy,
                verdict,
                reason,
                ..
            } = &record;
            if *verdict == Verdict::Allow {
                self.notes
                    .push(format!("policy {policy} allows it [{reason}]"));
            } else if record.mode == Mode::Audit {
                let summary = message::summary(decision, review);
                self.notes.push(format!(
                    "policy {policy} only records it [{reason}]: {summary}"
                ));
            }
            self.verdict = self.verdict.max(*verdict);
            self.decisions.push(json!(record));
        }
    }

    pub(super) fn print(&self, terminal: &mut Terminal) -> std::io::Result<()> {
        terminal.paint(format!("{}: ", self.file), BOLD)?;
        terminal.paint(self.verdict, style_of(self.verdict))?;
        terminal.line(if self.decisions.is_empty() {
            " (no policy contests it)"
        } else {
            ""
        })?;
        let notes = self.notes.iter().map(String::as_str);
        for line in self.message.lines().chain(notes) {
            terminal.line(format!("  {line}"))?;
        }
        Ok(())
    }
}
