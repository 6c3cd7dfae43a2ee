//! The command line.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::shared::arguments::command_first;
use crate::commands::shared::output::{self, Exit};
use crate::commands::{
    approve, audit, check, doctor, install, plan, scan, serve, step_in, suspend, test, who,
};
use crate::fields::text::printable;
use crate::web;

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
    Check(check::command::Check),
    Test(test::command::Test),
    Manifests(install::Manifests),
    Install(install::Install),
    Uninstall(install::Uninstall),
    Doctor(doctor::command::Doctor),
    Who(who::command::Who),
    Scan(scan::command::Scan),
    Plan(plan::command::Plan),
    Audit(Box<audit::Audit>),
    Ui(web::Ui),
    Approve(approve::Approve),
    Keep(step_in::command::Keep),
    Unlock(step_in::command::Unlock),
    Lock(step_in::command::Lock),
    HandOver(step_in::command::HandOver),
    Release(step_in::command::Release),
    Suspend(suspend::Suspend),
    Resume(suspend::Resume),
    /// Print a shell's completion script
    #[command(after_help = "Examples:\n  source <(tenure completion bash)")]
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn block_on(command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(command)
}

fn run() -> Result<Exit> {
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
        Command::Approve(approve) => block_on(approve.run()),
        Command::Keep(keep) => block_on(keep.run()),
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
            Ok(Exit::Fine)
        }
    }
}

/// Runs the `tenure` command with this process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    match run() {
        Ok(Exit::Fine) => ExitCode::SUCCESS,
        Ok(Exit::Conflict) => ExitCode::from(1),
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
