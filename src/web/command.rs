//! The command line of `tenure ui`.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use tokio::net::TcpListener;

use super::records::{MAX_RECORDS, Records};
use super::routes::AccessToken;
use super::site::Site;
use super::state::UiState;
use super::{routes, watch};
use crate::commands::audit::Collected;
use crate::commands::shared::fleet::FleetFlags;
use crate::commands::shared::output::{Exit, Terminal, note};

/// Look at holders, decisions and unlocks in a browser. It changes nothing, and runs on this machine
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure ui
  tenure ui --context prod-eu --context prod-us
  tenure ui examples/audit/decisions.jsonl")]
pub(crate) struct Ui {
    /// Audit logs, or folders of them, to show in place of a cluster
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Scan only this namespace, if your rights end there
    #[arg(short, long, value_name = "NS", conflicts_with = "files")]
    namespace: Option<String>,
    /// Start the clock at this time, to try what depends on the day
    #[arg(long, hide = true)]
    clock: Option<Timestamp>,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl Ui {
    pub(crate) fn run(self) -> Result<Exit> {
        let mut state = if self.files.is_empty() {
            let members = self.fleet.members()?.into_iter();
            UiState::of_clusters(members.map(|member| Site::new(member, self.namespace.clone())))
        } else {
            let collected = Collected::read(&self.files, MAX_RECORDS)?;
            UiState::of_files(Records::of_files(collected))
        };
        if let Some(clock) = self.clock {
            state.ahead = clock.duration_since(Timestamp::now());
        }
        tokio::runtime::Runtime::new()?.block_on(serve(self.port, Arc::new(state)))
    }
}

async fn serve(port: u16, state: Arc<UiState>) -> Result<Exit> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    let token = AccessToken::new()?;
    watch::start(&state)?;
    announce(&format!(
        "http://{}{}",
        listener.local_addr()?,
        token.path()
    ))?;
    axum::serve(listener, routes::router(token, state)).await?;
    Ok(Exit::Fine)
}

fn announce(address: &str) -> Result<()> {
    let mut terminal = Terminal::new();
    terminal.line(address)?;
    terminal.flush()?;
    drop(terminal);
    note(
        "Open that address in a browser. It shows what you may read, so keep it to yourself. \
         Ctrl-C stops it.",
    );
    Ok(())
}
