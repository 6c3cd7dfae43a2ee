//! The command line.

mod arguments;
mod audit;
mod check;
mod doctor;
mod fleet;
mod install;
mod kube;
mod lint;
mod manifests;
mod output;
mod plan;
mod replicas;
mod scan;
mod selection;
mod serve;
mod step_in;
mod survey;
mod suspend;
mod test;
mod ui;
mod who;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::arguments::{command_first, duration};
use self::output::Finding;
use crate::fields::text::printable;
use crate::inspect::DEFAULT_NAMESPACE;

/// Tenure makes ownership in a Kubernetes cluster binding.
#[derive(Parser)]
#[command(
    name = "tenure",
    version,
    max_term_width = 100,
    after_help = "\
Exit status: 0 fine, 1 a denial, conflict or failure was found, 2 the command could not do its job."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Serve>),
    Check(check::Check),
    Test(test::Test),
    Manifests(install::Manifests),
    Install(install::Install),
    Uninstall(install::Uninstall),
    Doctor(doctor::Doctor),
    Who(who::Who),
    Scan(scan::Scan),
    Plan(plan::Plan),
    Audit(Box<audit::Audit>),
    Ui(ui::Ui),
    Unlock(step_in::Unlock),
    Lock(step_in::Lock),
    HandOver(step_in::HandOver),
    Release(step_in::Release),
    Suspend(suspend::Suspend),
    Resume(suspend::Resume),
    /// Print a shell's completion script
    #[command(after_help = "Examples:\n  source <(tenure completion bash)")]
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn block_on(command: impl Future<Output = Result<Finding>>) -> Result<Finding> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(command)
}

fn run() -> Result<Finding> {
    match Arguments::parse_from(command_first(std::env::args_os().collect())).command {
        Command::Serve(serve) => serve.run(),
        Command::Check(check) => block_on(check.run()),
        Command::Test(test) => test.run(),
        Command::Manifests(manifests) => manifests.run(),
        Command::Install(install) => block_on(install.run()),
        Command::Uninstall(uninstall) => block_on(uninstall.run()),
        Command::Doctor(doctor) => block_on(doctor.run()),
        Command::Who(who) => block_on(who.run()),
        Command::Scan(scan) => block_on(scan.run()),
        Command::Plan(plan) => block_on(plan.run()),
        Command::Audit(audit) => block_on(audit.run()),
        Command::Ui(ui) => ui.run(),
        Command::Unlock(unlock) => block_on(unlock.run()),
        Command::Lock(lock) => block_on(lock.run()),
        Command::HandOver(hand_over) => block_on(hand_over.run()),
        Command::Release(release) => block_on(release.run()),
        Command::Suspend(suspend) => block_on(suspend.run()),
        Command::Resume(resume) => block_on(resume.run()),
        Command::Completion { shell } => {
            // Generated into memory, because the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tenure", &mut script);
            let mut terminal = output::Terminal::new();
            terminal.own_text(&script)?;
            terminal.flush()?;
            Ok(Finding::Fine)
        }
    }
}

/// Runs the `tenure` command with this process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    match run() {
        Ok(Finding::Fine) => ExitCode::SUCCESS,
        Ok(Finding::Conflict) => ExitCode::from(1),
        Err(error) => {
            let _ = writeln!(
                io::stderr(),
                "error: {}",
                printable(output::explain(&error))
            );
            ExitCode::from(2)
        }
    }
}
