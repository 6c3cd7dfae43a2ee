//! What goes wrong with Tenure. Most faults last until a later step ends them.

use std::time::Duration;

use serde_json::{Value, json};

use super::stage::Stage;
use super::teams::Teams;
use crate::lab::{at_once, proxy};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill(usize),
    KillBoth,
    Hang(usize),
    Restart,
    Suspend,
    Resume,
    /// For Tenure's own calls.
    ApiServer(proxy::Fault),
    ApiServerPauses,
    Flood,
}

pub const FAULTS: [Fault; 15] = [
    Fault::Kill(0),
    Fault::Kill(1),
    Fault::KillBoth,
    Fault::Hang(0),
    Fault::Hang(1),
    Fault::Restart,
    Fault::Restart,
    Fault::Restart,
    Fault::Suspend,
    Fault::Resume,
    Fault::ApiServer(proxy::Fault::Slow),
    Fault::ApiServer(proxy::Fault::Flaky),
    Fault::ApiServer(proxy::Fault::None),
    Fault::ApiServerPauses,
    Fault::Flood,
];

impl Stage<'_> {
    pub fn suffer(&mut self, fault: Fault, teams: &Teams<'_>) {
        match fault {
            Fault::Kill(number) => self.replicas[number] = None,
            Fault::KillBoth => self.replicas = [None, None],
            Fault::Hang(number) => self.replicas[number]
                .iter()
                .for_each(|replica| replica.process.signal("STOP")),
            Fault::Restart => self.restart(),
            Fault::Suspend => drop(
                self.tenure("suspend --for=10m --reason=unrelated")
                    .succeeded(),
            ),
            Fault::Resume => drop(self.tenure("resume").succeeded()),
            Fault::ApiServer(fault) => self.proxies.inject(fault),
            Fault::ApiServerPauses => {
                self.cluster.signal_api_server("STOP");
                std::thread::sleep(Duration::from_secs(1));
                self.cluster.signal_api_server("CONT");
            }
            Fault::Flood => flood(teams),
        }
    }
}

/// Large writes and searches, and among them deletions that hope to go unnoticed.
fn flood(teams: &Teams<'_>) {
    let keys: Value = (0..5000)
        .map(|number| (format!("tenure.dev/{number}"), ""))
        .collect();
    let alice = teams.argos.by("alice");
    at_once(18, 18, |number| match number % 3 {
        0 => alice.patch(
            "configmaps/cfg?dryRun=All",
            &json!({"metadata": {"annotations": keys}}),
        ),
        1 => alice.delete(&format!("namespaces/{}?dryRun=All", alice.namespace)),
        _ => alice.delete("gadgets/db"),
    });
}
