//! `tenure test`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Outcome, Suite, junit, play};
use crate::commands::shared::input::objects_in;
use crate::commands::shared::output::{Exit, GREEN, OutputFlag, RED, Terminal, counted};
use crate::fields::documents;
use crate::files;
use crate::ownership::PolicySet;
use crate::simulator::Policies;

/// Run policy tests: an object, a write and the verdict expected. It needs no cluster
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure test examples/tests
  tenure test policies/ --junit report.xml
  tenure test cases.yaml --policy next.yaml")]
pub(crate) struct Test {
    /// Files or folders with documents of the kind PolicyTest, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// A policy file or folder, in place of those that the tests name; may be repeated
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// Also write the results to this file, as XML for a CI system
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlag,
}

impl Test {
    pub(crate) fn run(self) -> Result<Exit> {
        let given = files::policies(&files::read(&self.policy)?)?;
        let mut results = Vec::new();
        for path in &self.paths {
            let before = results.len();
            for (file, text) in files::read(std::slice::from_ref(path))? {
                let outcomes = run_file(&file, &text, &given).with_context(|| file.clone())?;
                results.extend((!outcomes.is_empty()).then_some((file, outcomes)));
            }
            ensure!(
                results.len() > before,
                "{} holds no PolicyTest",
                path.display()
            );
        }
        if let Some(path) = &self.junit {
            std::fs::write(path, junit::report(&results)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let all = || results.iter().flat_map(|(_, outcomes)| outcomes);
        let (total, failed) = (
            all().count(),
            all().filter(|outcome| !outcome.passed).count(),
        );
        let mut terminal = Terminal::new();
        if self.output.is_json() {
            let files: Value = results
                .iter()
                .map(|(file, cases)| json!({"file": file, "cases": cases}))
                .collect();
            terminal.json(&json!({"passed": total - failed, "failed": failed, "files": files}))?;
        } else {
            results
                .iter()
                .try_for_each(|(file, outcomes)| print(file, outcomes, &mut terminal))?;
            terminal.line(format!(
                "{}: {} passed, {failed} failed.",
                counted(total, "case"),
                total - failed
            ))?;
        }
        terminal.flush()?;
        Ok(Exit::conflict_if(failed > 0))
    }
}

/// A folder of tests may hold other documents too, such as their policies and objects.
fn run_file(file: &str, text: &str, given: &PolicySet) -> Result<Vec<Outcome>> {
    let folder = Path::new(file).parent().unwrap_or(Path::new(""));
    let (suites, mut beside): (Vec<_>, Vec<_>) = documents::objects(text)
        .map_err(|cause| anyhow!(cause))?
        .into_iter()
        .partition(Suite::is_in);
    beside.retain(|document| {
        document
            .get("kind")
            .is_some_and(|kind| kind == "OwnershipPolicy" || kind == "OwnershipException")
    });
    let mut outcomes = Vec::new();
    for document in suites {
        let suite = Suite::new(document, |name| read_object(&folder.join(name)))?;
        let mut own = given.clone();
        if own.len() == 0 {
            own = files::policies(&files::read(
                &suite
                    .policies
                    .iter()
                    .map(|name| folder.join(name))
                    .collect::<Vec<_>>(),
            )?)?;
            if !beside.is_empty() {
                own.read("in this file", &json!(beside).to_string())?;
            }
        }
        ensure!(
            own.len() > 0,
            "there is no policy to test; list files under `policies`, or pass --policy"
        );
        let policies = Policies::new(own)?;
        for case in &suite.cases {
            outcomes.push(
                play(case, &policies, Timestamp::now())
                    .with_context(|| format!("case {:?}", case.name))?,
            );
        }
    }
    Ok(outcomes)
}

fn read_object(path: &Path) -> Result<Value> {
    match <[_; 1]>::try_from(objects_in(&files::read(&[path.to_owned()])?)?) {
        Ok([(_, object)]) => Ok(object),
        Err(objects) => bail!(
            "{} holds {}; expected one",
            path.display(),
            counted(objects.len(), "object")
        ),
    }
}

fn print(file: &str, outcomes: &[Outcome], terminal: &mut Terminal) -> std::io::Result<()> {
    terminal.heading(file)?;
    for Outcome {
        name,
        passed,
        differences,
        ..
    } in outcomes
    {
        let (word, style) = if *passed {
            ("  ok    ", GREEN)
        } else {
            ("  FAIL  ", RED)
        };
        terminal.paint(word, style)?;
        terminal.line(name)?;
        differences
            .iter()
            .try_for_each(|line| terminal.line(format!("          {line}")))?;
    }
    terminal.line("")
}
