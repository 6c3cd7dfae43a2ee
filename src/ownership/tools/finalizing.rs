//! What a tool does when one of its own resources is deleted.

use serde::Deserialize;

use super::condition::Condition;
use super::kind::Kind;
use crate::json::Json;
use crate::ownership::Object;
use crate::policy::User;

/// When a controller acts on a deletion. It needs a finalizer to get the chance.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trigger {
    /// Any of these.
    finalizers: Vec<String>,
    /// Any of these too, if there are some.
    #[serde(default)]
    when: Vec<Condition>,
    #[serde(default)]
    unless: Vec<Condition>,
}

impl Trigger {
    /// Whether it can fire, for all that the object's metadata says.
    pub(crate) fn is_armed(&self, object: &Object<'_>) -> bool {
        let mut finalizers = object.metadata.get("finalizers").items();
        finalizers.any(|found| self.finalizers.iter().any(|name| *name == found.text()))
    }

    pub(crate) fn fires(&self, object: &Object<'_>) -> bool {
        self.is_armed(object)
            && (self.when.is_empty() || Condition::any_holds(&self.when, object, Json::ABSENT))
            && !Condition::any_holds(&self.unless, object, Json::ABSENT)
    }
}

/// What goes when a source is deleted.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Teardown {
    /// When the objects in its inventory go.
    pub(crate) happens: Trigger,
    /// Those that stay all the same.
    keeps_if: Vec<Condition>,
    /// Those for which the tool first asks a person.
    #[serde(default)]
    asks_if: Vec<Condition>,
}

impl Teardown {
    pub(crate) fn keeps(&self, object: &Object<'_>, source: Json<'_>) -> bool {
        Condition::any_holds(&self.keeps_if, object, source)
    }

    pub(crate) fn asks_about(&self, object: &Object<'_>, source: Json<'_>) -> bool {
        Condition::any_holds(&self.asks_if, object, source)
    }
}

/// A kind whose objects own sources, and make them from a template.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Generator {
    pub(crate) is: Kind,
    /// `NAMESPACE/NAME` of its controller's service account in a default install.
    account: String,
    /// When the controller takes its owner references away, so that the sources stay.
    pub(crate) orphans: Trigger,
}

impl Generator {
    /// Whether `user` is the controller that makes `source`. It runs in its usual namespace, or
    /// beside the source.
    pub(crate) fn is_behind(&self, source: &Object<'_>, user: &User<'_>) -> bool {
        let Some((namespace, name)) = user.service_account() else {
            return false;
        };
        let (usual_namespace, usual_name) = self.account.split_once('/').unwrap_or_default();
        let owner = source.controller().unwrap_or(Json::ABSENT);
        name == usual_name
            && (namespace == usual_namespace || namespace == source.namespace)
            && owner.get("kind").text() == self.is.kind
    }
}
