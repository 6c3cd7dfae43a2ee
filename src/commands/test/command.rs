//! `tenure test`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{CaseResult, Suite, junit, play};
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
        ensure!(
            self.policy.is_empty() || given.len() > 0,
            "--policy takes the place of the tests' policies, and holds no OwnershipPolicy"
        );
        let mut results = Vec::new();
        for path in &self.paths {
            let before = results.len();
            for (file, text) in files::read(std::slice::from_ref(path))? {
                let outcomes = run_file(&file, &text, &given).with_context(|| file.clone())?;
                if !outcomes.is_empty() {
                    results.push((file, outcomes));
                }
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
        let outcomes = results.iter().flat_map(|(_, outcomes)| outcomes);
        let total = outcomes.clone().count();
        let failed = outcomes.filter(|outcome| !outcome.passed).count();
        let passed = total - failed;
        let mut terminal = Terminal::new();
        if self.output.is_json() {
            let files: Value = results
                .iter()
                .map(|(file, cases)| json!({"file": file, "cases": cases}))
                .collect();
            terminal.json(&json!({"passed": passed, "failed": failed, "files": files}))?;
        } else {
            for (file, outcomes) in &results {
                print(file, outcomes, &mut terminal)?;
            }
            let cases = counted(total, "case");
            terminal.line(format!("{cases}: {passed} passed, {failed} failed."))?;
        }
        terminal.flush()?;
        Ok(Exit::conflict_if(failed > 0))
    }
}

/// A folder of tests may hold other documents too, such as their policies and objects.
fn run_file(file: &str, text: &str, given: &PolicySet) -> Result<Vec<CaseResult>> {
    let folder = Path::new(file).parent().unwrap_or(Path::new(""));
    let (suites, mut beside): (Vec<_>, Vec<_>) = documents::objects(text)
        .map_err(|cause| anyhow!(cause))?
        .into_iter()
        .partition(Suite::is_in);
    beside.retain(is_policy_or_exception);
    let mut outcomes = Vec::new();
    for document in suites {
        let suite = Suite::new(document, |name| read_object(&folder.join(name)))?;
        let under_test = if given.len() > 0 {
            given.clone()
        } else {
            policies_of(&suite, folder, &beside)?
        };
        ensure!(
            under_test.len() > 0,
            "there is no policy to test; list files under `policies`, or pass --policy"
        );
        let policies = Policies::new(under_test)?;
        for case in &suite.cases {
            let outcome = play(case, &policies, Timestamp::now())
                .with_context(|| format!("case {:?}", case.name))?;
            outcomes.push(outcome);
        }
    }
    Ok(outcomes)
}

fn is_policy_or_exception(document: &Value) -> bool {
    document
        .get("kind")
        .is_some_and(|kind| kind == "OwnershipPolicy" || kind == "OwnershipException")
}

/// Those in the files that the suite names, and those `beside` it in its own file.
fn policies_of(suite: &Suite, folder: &Path, beside: &[Value]) -> Result<PolicySet> {
    let paths: Vec<_> = suite
        .policies
        .iter()
        .map(|name| folder.join(name))
        .collect();
    let mut policies = files::policies(&files::read(&paths)?)?;
    if !beside.is_empty() {
        policies.read("in this file", &json!(beside).to_string())?;
    }
    Ok(policies)
}

fn read_object(path: &Path) -> Result<Value> {
    let objects = objects_in(&files::read(&[path.to_owned()])?)?;
    match <[_; 1]>::try_from(objects) {
        Ok([(_, object)]) => Ok(object),
        Err(objects) => bail!(
            "{} holds {}; expected one",
            path.display(),
            counted(objects.len(), "object")
        ),
    }
}

fn print(file: &str, outcomes: &[CaseResult], terminal: &mut Terminal) -> std::io::Result<()> {
    terminal.heading(file)?;
    for outcome in outcomes {
        if outcome.passed {
            terminal.paint("  ok    ", GREEN)?;
        } else {
            terminal.paint("  FAIL  ", RED)?;
        }
        terminal.line(&outcome.name)?;
        for difference in &outcome.differences {
            terminal.line(format!("          {difference}"))?;
        }
    }
    terminal.line("")
}
