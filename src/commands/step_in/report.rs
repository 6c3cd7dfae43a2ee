//! What became of each object, as it happens and in sum.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{Change, NotHonoured};
use crate::commands::shared::output::{Exit, Terminal, counted, explain, note};
use crate::fields::text::printable;
use crate::verdict::Cause;

const MAX_FAILURES_NAMED: usize = 20;

#[derive(Default)]
pub(crate) struct Progress {
    is_json: bool,
    is_dry_run: bool,
    /// How many objects there are, if progress is to be shown.
    total: Option<usize>,
    results: Vec<Value>,
    /// Advice is given once, however many objects it is for.
    advised: BTreeSet<String>,
    refused: Vec<String>,
    failed: Vec<String>,
}

impl Progress {
    pub(crate) fn new(is_json: bool, is_dry_run: bool, total: Option<usize>) -> Self {
        Self {
            is_json,
            is_dry_run,
            total,
            ..Self::default()
        }
    }

    fn progress(&self) -> String {
        self.total.map_or(String::new(), |total| {
            format!("[{}/{total}] ", self.results.len() + 1)
        })
    }

    pub(crate) fn done(
        &mut self,
        name: &str,
        Change {
            outcome, advice, ..
        }: &Change,
    ) {
        if !self.is_json {
            let dry_run = if self.is_dry_run { " (dry run)" } else { "" };
            // A closed pipe must not leave half of the objects undone.
            let _ = writeln!(
                io::stdout(),
                "{}{name} {}{dry_run}",
                self.progress(),
                printable(outcome)
            );
            for line in advice
                .iter()
                .filter(|line| self.advised.insert((*line).clone()))
            {
                let _ = writeln!(io::stdout(), "  {}", printable(line));
            }
        }
        let advice = (!advice.is_empty()).then(|| advice.join("\n"));
        self.results.push(json!({"object": name, "outcome": outcome, "advice": advice, "dryRun": self.is_dry_run}));
    }

    pub(crate) fn not_done(&mut self, name: String, error: &anyhow::Error) {
        let explained = explain(error);
        let cause = explained.split(" help: ").next().unwrap_or_default();
        let causes = causes_of(error);
        let is_refusal = causes
            .iter()
            .any(|cause| matches!(cause, Cause::Verdict(_)));
        let hint = if causes.contains(&Cause::NotBreakGlass) {
            "; one of them can let you in with --for-user".to_owned()
        } else {
            // Of a refusal's two help lines, the second says whom to ask.
            let asking = explained.split(" help: ").nth(2);
            asking.map(|line| format!("; {line}")).unwrap_or_default()
        };
        note(format!("{}error: {name}: {cause}{hint}", self.progress()));
        self.results.push(json!({"object": name, "error": cause}));
        let names = if is_refusal || error.is::<NotHonoured>() {
            &mut self.refused
        } else {
            &mut self.failed
        };
        names.push(name);
    }

    pub(crate) fn finish(self) -> Result<Exit> {
        if self.is_json {
            let mut terminal = Terminal::new();
            terminal.json(&json!({"objects": self.results}))?;
            terminal.flush()?;
        }
        if self.total.is_some_and(|total| total > 0) {
            self.print_the_sum();
        }
        if !self.failed.is_empty() {
            bail!(
                "{} could not be changed",
                counted(self.failed.len(), "object")
            );
        }
        Ok(Exit::conflict_if(!self.refused.is_empty()))
    }

    fn print_the_sum(&self) {
        let refused = self.refused.len();
        let failed = self.failed.len();
        let done = self.results.len() - refused - failed;
        note(format!("{done} done, {refused} refused, {failed} failed."));
        print_the_first("refused", &self.refused);
        print_the_first("failed", &self.failed);
        if done < self.results.len() {
            note("It is safe to run this again once the causes are fixed.");
        }
    }
}

fn print_the_first(what: &str, names: &[String]) {
    for name in names.iter().take(MAX_FAILURES_NAMED) {
        note(format!("  {what}: {name}"));
    }
    let more = names.len().saturating_sub(MAX_FAILURES_NAMED);
    if more > 0 {
        note(format!("  and {more} more; -o json lists them all"));
    }
}

/// Why Tenure denied the write, if it did.
fn causes_of(error: &anyhow::Error) -> Vec<Cause> {
    match error.chain().find_map(|cause| cause.downcast_ref()) {
        Some(kube::Error::Api(status)) => Cause::all_in(status),
        _ => Vec::new(),
    }
}
