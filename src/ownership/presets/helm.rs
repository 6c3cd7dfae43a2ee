//! The Helm command line, which has no identity of its own.

use std::borrow::Cow;

use super::{Tool, says};
use crate::ownership::mark::{Mark, Marking, qualified, unqualified};

pub(super) const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

const NAME: Mark = Mark::annotation("meta.helm.sh/release-name");
const NAMESPACE: Mark = Mark::annotation("meta.helm.sh/release-namespace");

static RELEASE: [Mark; 2] = [NAME, NAMESPACE];
pub(super) static MARKS: [Mark; 3] = [NAME, NAMESPACE, Mark::label("app.kubernetes.io/managed-by")];

pub(super) static TOOL: Tool = Tool {
    usual_name: "helm",
    accounts: &[],
    field_managers: &["helm"],
    markings: &[Marking {
        keys: Cow::Borrowed(&RELEASE),
        companions: &MARKS,
        names_itself: false,
        instance: |values, _| qualified(values),
        values: |instance, _| unqualified(instance),
    }],
    opt_outs: &[Mark::annotation(RESOURCE_POLICY)],
    instance_form: "NS/RELEASE",
    skips: |object| says(object, "helm.sh/hook", "test"),
    keeps: |object| says(object, RESOURCE_POLICY, "keep"),
    change_it: |release| format!("change it in the chart or the values of Helm release {release}, and upgrade"),
    pause_it: |release| format!("hold back `helm upgrade` of {release}"),
    other_users: "everyone who may run Helm here",
};
