//! The command line.

mod check;
mod output;
mod serve;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::fields::text::printable;

/// Tenure's own namespace, unless it is told another.
const DEFAULT_NAMESPACE: &str = "tenure-system";

/// Tenure makes ownership in a Kubernetes cluster binding.
#[derive(Parser)]
#[command(
    name = "tenure",
    version,
    max_term_width = 100,
    after_help = "\
Exit status: 0 fine, 1 a denial or conflict was found, 2 the command could not do its job."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Serve>),
    Check(check::Check),
}

/// How a command that did its job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Finding {
    Fine,
    Conflict,
}

impl Finding {
    fn conflict_if(found: bool) -> Self {
        if found { Self::Conflict } else { Self::Fine }
    }
}

fn run() -> Result<Finding> {
    match Arguments::parse().command {
        Command::Serve(serve) => serve.run(),
        Command::Check(check) => check.run(),
    }
}

/// Runs the `tenure` command with this process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    let is_closed_pipe = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    match run() {
        Ok(Finding::Fine) => ExitCode::SUCCESS,
        Ok(Finding::Conflict) => ExitCode::from(1),
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", printable(&output::explain(&error)));
            ExitCode::from(2)
        }
    }
}
