//! The refused writes that nobody has approved, and which of them are deletions that are still
//! being tried.

use std::cmp::Reverse;

use futures::StreamExt;
use jiff::Timestamp;
use kube::Client;

use super::kube::Cluster;
use super::output::note;
use super::wording::counted;
use crate::json::{Document, Json};
use crate::k8s::has_code;
use crate::ownership::{Object, Tool};
use crate::state::ledger;
use crate::verdict::{Ledger, RefusedWrite, Request, advice, control_plane, message};

const READS_AT_ONCE: usize = 16;
const MAX_NAMED: usize = 20;

pub(crate) struct Waiting<'l> {
    /// Its request's.
    pub(crate) id: &'l str,
    pub(crate) write: &'l RefusedWrite,
    /// Whether it is a deletion that goes through by itself once nothing refuses it.
    pub(crate) is_still_tried: bool,
}

impl Waiting<'_> {
    pub(crate) fn command(&self) -> String {
        advice::approve(self.id, self.write.object.target().home())
    }
}

/// `2 minutes ago`
pub(crate) fn ago(time: Timestamp, now: Timestamp) -> String {
    match now.duration_since(time).as_mins() {
        ..1 => "just now".to_owned(),
        minutes @ ..120 => format!("{} ago", counted(minutes, "minute")),
        minutes => format!("{} ago", counted(minutes / 60, "hour")),
    }
}

/// In one namespace or in all: the latest request first, with its writes together. A deletion is
/// left out once its object is gone or kept.
pub(crate) async fn list<'l>(
    cluster: &Cluster,
    ledger: &'l Ledger,
    namespace: Option<&str>,
) -> Vec<Waiting<'l>> {
    let now = Timestamp::now();
    let wanted = ledger
        .waiting(now)
        .filter(|(_, write)| namespace.is_none() || write.object.target().home() == namespace);
    let checked = futures::stream::iter(wanted).map(async |(id, write)| {
        let is_still_tried = write.is_a_waiting_deletion(now);
        let is_over = is_still_tried && has_ended(cluster, write).await;
        (!is_over).then_some(Waiting {
            id,
            write,
            is_still_tried,
        })
    });
    let checked: Vec<_> = checked.buffered(READS_AT_ONCE).collect().await;
    let mut all: Vec<_> = checked.into_iter().flatten().collect();
    all.sort_by_cached_key(|one| {
        let last = ledger.requests.get(one.id).map(Request::last);
        (Reverse(last), one.id, &one.write.object)
    });
    all
}

/// A line for each deletion that is still being tried. There are none if that cannot be read.
pub(crate) async fn deletions_in_words(client: &Client, own_namespace: &str) -> Vec<String> {
    let now = Timestamp::now();
    let ledger = ledger::read(client, own_namespace)
        .await
        .unwrap_or_default();
    if !ledger
        .waiting(now)
        .any(|(_, write)| write.is_a_waiting_deletion(now))
    {
        return Vec::new();
    }
    let Ok(cluster) = Cluster::discover(client.clone()).await else {
        return Vec::new();
    };
    let mut all = list(&cluster, &ledger, None).await;
    all.retain(|waiting| waiting.is_still_tried);
    let mut lines = Vec::new();
    for Waiting { write, .. } in all.iter().take(MAX_NAMED) {
        let object = message::object_arguments(&write.object.target());
        lines.push(match write.destroys.len() + write.more {
            0 => format!("{object}, by {}", write.user),
            more => format!(
                "{object} with {}, by {}",
                counted(more, "object"),
                write.user
            ),
        });
    }
    if all.len() > MAX_NAMED {
        lines.push(format!(
            "and {} more; `tenure approve` lists them",
            all.len() - MAX_NAMED
        ));
    }
    lines
}

/// For a command that would set them off.
pub(crate) async fn warn_of_deletions(client: &Client, own_namespace: &str) {
    let lines = deletions_in_words(client, own_namespace).await;
    if lines.is_empty() {
        return;
    }
    note(
        "These refused deletions are still being tried, and will go through. `tenure keep` cancels one:",
    );
    for line in lines {
        note(format!("  {line}"));
    }
}

/// False if the object cannot be read.
async fn has_ended(cluster: &Cluster, write: &RefusedWrite) -> bool {
    let target = write.object.target();
    let Some(served) = cluster.catalog.resolve(&target.resource_name()) else {
        return false;
    };
    let api = served.api(&cluster.client, Some(&target.namespace));
    let metadata = match api.get_metadata(&target.name).await {
        Ok(metadata) => served.typed(&metadata),
        Err(error) => return has_code(&error, 404),
    };
    let Ok(document) = Document::of(&metadata) else {
        return false;
    };
    let object = Object::new(document.root());
    if control_plane::GARBAGE_COLLECTORS.contains(&&*write.user) {
        return object.is_terminating() || object.owner_references().next().is_none();
    }
    let mut marking = Tool::all()
        .iter()
        .filter(|tool| tool.claims.iter().any(|scheme| scheme.is_on(&object)));
    object.is_terminating() || marking.any(|tool| tool.keeps(&object, Json::ABSENT))
}
