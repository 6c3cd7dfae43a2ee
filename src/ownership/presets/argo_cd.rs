//! Argo CD. `argocd-server` is left out on purpose: an edit in its web page is a hand edit.

use std::borrow::Cow;

use super::Tool;
use crate::ownership::{Mark, Marking, Object};

const SYNC_OPTIONS: Mark = Mark::annotation("argocd.argoproj.io/sync-options");

static TRACKING_ID: [Mark; 1] = [Mark::annotation("argocd.argoproj.io/tracking-id")];

pub(super) static TOOL: Tool = Tool {
    usual_name: "argocd",
    accounts: &[("argocd", "argocd-application-controller"), ("kube-system", "argocd-manager")],
    field_managers: &["argocd-controller"],
    markings: &[Marking {
        keys: Cow::Borrowed(&TRACKING_ID),
        companions: &[Mark::annotation("argocd.argoproj.io/installation-id")],
        names_itself: true,
        instance: |values, object| application(values.first()?, object).map(str::to_owned),
        values: |app, object| {
            Some(vec![format!("{app}:{}/{}:{}/{}", object.group(), object.kind, object.namespace, object.name)])
        },
    }],
    opt_outs: &[
        SYNC_OPTIONS,
        Mark::annotation("argocd.argoproj.io/compare-options"),
        Mark::annotation("argocd.argoproj.io/skip-reconcile"),
    ],
    instance_form: "APPLICATION",
    skips: |_| false,
    keeps: |object| {
        object
            .mark(&SYNC_OPTIONS)
            .is_some_and(|options| options.split(',').any(|option| option.trim() == "Prune=false"))
    },
    change_it: |app| format!("change it in the source of Argo CD application {app}"),
    // An application outside Argo CD's own namespace is tracked as NS_NAME and addressed as NS/NAME.
    pause_it: |app| format!("argocd app set {} --sync-policy none", app.replacen('_', "/", 1)),
    other_users: "every account that Argo CD impersonates",
};

/// The application in `APP:GROUP/KIND:NS/NAME`, if the rest names `object`. Names may hold colons,
/// and a cluster-scoped object's id carries the application's destination namespace.
fn application<'a>(id: &'a str, object: &Object<'_>) -> Option<&'a str> {
    let (application, rest) = id.split_once(':')?;
    let (kind, name) = rest.split_once(':')?;
    let (namespace, name) = name.split_once('/')?;
    let is_this = kind.split_once('/')? == (object.group(), &object.kind)
        && name == object.name
        && (object.namespace.is_empty() || namespace == object.namespace);
    is_this.then_some(application)
}
