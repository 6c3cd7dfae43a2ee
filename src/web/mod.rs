//! `tenure ui`

mod advice;
mod filters;
mod frame;
pub(crate) mod html;
mod inventory;
mod pages;
pub(crate) mod readiness;
mod records;
mod routes;
mod site;
mod state;
mod watch;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use tokio::net::TcpListener;

use self::records::{MAX_RECORDS, Records};
use self::routes::Door;
use self::site::Site;
use self::state::State;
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
    #[command(flatten)]
    fleet: FleetFlags,
}

impl Ui {
    pub(crate) fn run(self) -> Result<Exit> {
        let state = Arc::new(if self.files.is_empty() {
            State::of_clusters(
                self.fleet
                    .members()?
                    .into_iter()
                    .map(|member| Site::new(member, self.namespace.clone())),
            )
        } else {
            State::of_files(Records::of_files(Collected::read(
                &self.files,
                MAX_RECORDS,
            )?))
        });
        tokio::runtime::Runtime::new()?.block_on(async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
            let listener = listener.with_context(|| format!("cannot listen on port {}", self.port))?;
            let door = Door::new()?;
            watch::start(&state)?;
            let mut terminal = Terminal::new();
            terminal.line(format!("http://{}{}", listener.local_addr()?, door.path()))?;
            terminal.flush()?;
            drop(terminal);
            note(
                "Open that address in a browser. It shows what you may read, so keep it to yourself. Ctrl-C stops it.",
            );
            axum::serve(listener, routes::router(door, state)).await?;
            Ok(Exit::Fine)
        })
    }
}
