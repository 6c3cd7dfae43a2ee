//! Config Sync's marks. Its rules are in [`crate::ownership::config_sync`].

use std::borrow::Cow;

use super::Tool;
use crate::ownership::config_sync::{MANAGER, MODE, MUTATION, ObjectId, RESOURCE_ID, SyncId, is_managed};
use crate::ownership::{Mark, Marking, Object};

static KEYS: [Mark; 3] = [MODE, RESOURCE_ID, MANAGER];

pub(super) static TOOL: Tool = Tool {
    usual_name: "config-sync",
    accounts: &[("config-management-system", "*")],
    field_managers: &["configsync.gke.io"],
    markings: &[Marking {
        keys: Cow::Borrowed(&KEYS),
        companions: &[
            Mark::label("configmanagement.gke.io/"),
            Mark::annotation("configmanagement.gke.io/"),
            Mark::label("configsync.gke.io/"),
            Mark::annotation("configsync.gke.io/"),
            Mark::annotation("config.k8s.io/owning-inventory"),
            Mark::label("app.kubernetes.io/managed-by"),
        ],
        names_itself: true,
        instance: |values, object| values.last().filter(|_| is_managed(object)).map(ToString::to_string),
        values: |manager, object| {
            Some(vec!["enabled".to_owned(), ObjectId::of(object).resource_id(), manager.to_owned()])
        },
    }],
    opt_outs: &[MUTATION],
    instance_form: ":root, :root_NAME, NS or NS_NAME",
    skips: |object| object.mark(&MODE).is_some_and(|mode| mode == "disabled"),
    keeps,
    change_it: |manager| match SyncId::from_manager(manager) {
        Some(sync) => format!("change it in the source of {sync}"),
        None => "change it in the source that Config Sync applies".to_owned(),
    },
    pause_it: |_| format!("annotate the object {}=ignore", MUTATION.key),
    other_users: "every reconciler's account",
};

fn keeps(object: &Object<'_>) -> bool {
    const NEVER_PRUNED: [&str; 5] = ["default", "kube-system", "kube-public", "kube-node-lease", "gatekeeper-system"];
    object.mark(&Mark::annotation("client.lifecycle.config.k8s.io/deletion")).is_some_and(|value| value == "detach")
        || (object.kind == "Namespace" && object.group().is_empty() && NEVER_PRUNED.contains(&&*object.name))
}
