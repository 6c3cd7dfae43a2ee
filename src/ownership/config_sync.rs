//! Which of Config Sync's reconcilers may write to which object.
//!
//! ```
//! use tenure::ownership::config_sync::{ObjectId, ReconcilerAction, validate_manager};
//!
//! let id = ObjectId::new("apps", "Deployment", "shop", "web");
//! assert!(validate_manager("root-reconciler", "shop", &id, ReconcilerAction::Update).is_ok());
//! assert!(validate_manager("ns-reconciler-shop", ":root", &id, ReconcilerAction::Update).is_err());
//! ```

use std::fmt;

use serde_json::Value;

use super::{Mark, Object};
use crate::json::{Document, Json};
use crate::policy::is_dns_subdomain;

pub(crate) const MODE: Mark = Mark::annotation("configmanagement.gke.io/managed");
pub(crate) const RESOURCE_ID: Mark = Mark::annotation("configsync.gke.io/resource-id");
pub(crate) const MANAGER: Mark = Mark::annotation("configsync.gke.io/manager");
pub(crate) const MUTATION: Mark = Mark::annotation("client.lifecycle.config.k8s.io/mutation");
pub(crate) const INVENTORY_ID: Mark = Mark::label("cli-utils.sigs.k8s.io/inventory-id");

const ROOT_SCOPE: &str = ":root";
const ROOT_RECONCILER: &str = "root-reconciler";

/// What a reconciler wants to do to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReconcilerAction {
    /// Create it.
    Create,
    /// Change it.
    Update,
    /// Delete it.
    Delete,
    /// Look after it, by adopting it if need be.
    Manage,
}

impl fmt::Display for ReconcilerAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Manage => "MANAGE",
        })
    }
}

/// A RootSync or a RepoSync.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyncId {
    scope: String,
    name: String,
}

impl SyncId {
    /// `scope` is `:root` for a RootSync, and the namespace for a RepoSync.
    #[must_use]
    pub fn new(scope: &str, name: &str) -> Self {
        Self {
            scope: scope.to_owned(),
            name: name.to_owned(),
        }
    }

    /// The sync that a manager annotation names, if it is a valid one.
    #[must_use]
    pub fn from_manager(manager: &str) -> Option<Self> {
        let mut parts = manager.split('_');
        let scope = parts.next()?;
        if scope != ROOT_SCOPE && !is_dns_subdomain(scope) {
            return None;
        }
        let name = parts.next().unwrap_or(default_name(scope));
        Some(Self::new(scope, name))
    }

    /// The name of its reconciler, and of that reconciler's service account.
    #[must_use]
    pub fn reconciler(&self) -> String {
        let Self { scope, name } = self;
        match (self.is_root(), name == default_name(scope)) {
            (true, true) => ROOT_RECONCILER.to_owned(),
            (true, false) => format!("{ROOT_RECONCILER}-{name}"),
            (false, true) => format!("ns-reconciler-{scope}"),
            (false, false) => format!("ns-reconciler-{scope}-{name}-{}", name.len()),
        }
    }

    pub(crate) fn is_root(&self) -> bool {
        self.scope == ROOT_SCOPE
    }
}

fn default_name(scope: &str) -> &'static str {
    if scope == ROOT_SCOPE {
        "root-sync"
    } else {
        "repo-sync"
    }
}

impl fmt::Display for SyncId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() {
            write!(f, "RootSync {}", self.name)
        } else {
            write!(f, "RepoSync {}/{}", self.scope, self.name)
        }
    }
}

/// An object's identity, in any version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ObjectId {
    /// Empty for the core group.
    pub group: String,
    /// The kind, such as `Deployment`.
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl ObjectId {
    /// An identity from its parts.
    #[must_use]
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            group: group.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub(crate) fn of(object: &Object<'_>) -> Self {
        Self::new(
            object.group(),
            &object.kind,
            &object.namespace,
            &object.name,
        )
    }

    pub(crate) fn resource_id(&self) -> String {
        let Self {
            group,
            kind,
            namespace,
            name,
        } = self;
        let separator = if namespace.is_empty() { "" } else { "_" };
        format!(
            "{group}_{}{separator}{namespace}_{name}",
            kind.to_lowercase()
        )
    }

    fn as_sync(&self) -> Option<SyncId> {
        match (self.group.as_str(), self.kind.as_str()) {
            ("configsync.gke.io", "RootSync") => Some(SyncId::new(ROOT_SCOPE, &self.name)),
            ("configsync.gke.io", "RepoSync") => Some(SyncId::new(&self.namespace, &self.name)),
            _ => None,
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(
            f,
            "{}{dot}{}, {}/{}",
            self.kind, self.group, self.namespace, self.name
        )
    }
}

/// A reconciler's write to an object that is not its own.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reconciler} may not {operation} {object}, which belongs to {owner}")]
pub struct ManagerConflict {
    reconciler: String,
    operation: ReconcilerAction,
    object: String,
    owner: String,
}

/// Whether `reconciler` may act on the object `id`, whose manager annotation is `manager`. An
/// empty or invalid annotation leaves the object open to every reconciler.
///
/// # Errors
///
/// The object is another reconciler's, or is the sync that this reconciler serves and the
/// operation is no update.
pub fn validate_manager(
    reconciler: &str,
    manager: &str,
    id: &ObjectId,
    operation: ReconcilerAction,
) -> Result<(), ManagerConflict> {
    let Some(owner) = SyncId::from_manager(manager) else {
        return Ok(());
    };
    let is_update = operation == ReconcilerAction::Update;
    let allowed = match id.as_sync() {
        // reconciler-manager maintains the finalizers of every sync.
        Some(_) if reconciler == "reconciler-manager" && is_update => true,
        Some(sync) if sync.reconciler() == reconciler => is_update,
        _ => {
            let may_adopt = is_root_reconciler(reconciler)
                && !owner.is_root()
                && operation != ReconcilerAction::Delete;
            may_adopt || owner.reconciler() == reconciler
        }
    };
    if allowed {
        return Ok(());
    }
    Err(ManagerConflict {
        reconciler: reconciler.to_owned(),
        operation,
        object: id.to_string(),
        owner: owner.reconciler(),
    })
}

fn is_root_reconciler(reconciler: &str) -> bool {
    reconciler
        .strip_prefix(ROOT_RECONCILER)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

/// Whether `sync` may act on `object`. Any sync may on one whose management is not enabled.
#[must_use]
pub fn can_manage(sync: &SyncId, object: &Value, operation: ReconcilerAction) -> bool {
    with_object(object, |object| may(sync, object, operation))
}

/// Whether `object` is managed, and by `sync`.
#[must_use]
pub fn is_manager(sync: &SyncId, object: &Value) -> bool {
    with_object(object, |object| manages(sync, object))
}

pub(crate) fn with_object<T>(value: &Value, read: impl FnOnce(&Object<'_>) -> T) -> T {
    let document = Document::of(value).ok();
    let json = document.as_ref().map_or(Json::ABSENT, Document::root);
    read(&Object::new(json))
}

/// [`can_manage`], on an object that is already parsed.
pub(crate) fn may(sync: &SyncId, object: &Object<'_>, operation: ReconcilerAction) -> bool {
    if !is_enabled(object) {
        return true;
    }
    let manager = object.mark(&MANAGER).unwrap_or_default();
    let id = ObjectId::of(object);
    validate_manager(&sync.reconciler(), &manager, &id, operation).is_ok()
}

/// [`is_manager`], on an object that is already parsed.
pub(crate) fn manages(sync: &SyncId, object: &Object<'_>) -> bool {
    if !is_managed(object) {
        return false;
    }
    let Some(manager) = object.mark(&MANAGER) else {
        return false;
    };
    SyncId::from_manager(&manager).as_ref() == Some(sync)
}

fn is_enabled(object: &Object<'_>) -> bool {
    object.mark(&MODE).is_some_and(|mode| mode == "enabled")
}

/// The id keeps out objects that only inherited the annotations from a parent.
pub(crate) fn is_managed(object: &Object<'_>) -> bool {
    is_enabled(object)
        && object
            .mark(&RESOURCE_ID)
            .is_some_and(|id| id == ObjectId::of(object).resource_id())
}

pub(crate) fn ignores_mutation(object: &Object<'_>) -> bool {
    object
        .mark(&MUTATION)
        .is_some_and(|value| value == "ignore")
}

/// Whether this is the ResourceGroup in which a sync lists what it has applied.
pub(crate) fn is_inventory(object: &Object<'_>) -> bool {
    object.kind == "ResourceGroup"
        && object.group() == "kpt.dev"
        && object
            .mark(&INVENTORY_ID)
            .is_some_and(|id| id == format!("{}_{}", object.namespace, object.name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ReconcilerAction::{Create, Delete, Manage, Update};
    use super::*;

    #[test]
    fn reconcilers_keep_to_their_own_objects() {
        let map = ObjectId::new("", "ConfigMap", "shop", "cfg");
        let sync = ObjectId::new("configsync.gke.io", "RepoSync", "shop", "repo-sync");
        for (reconciler, manager, id, operation, allowed) in [
            ("anyone", "", &map, Delete, true),
            ("anyone", "Not A Scope", &map, Delete, true),
            ("ns-reconciler-shop-db-2", "shop_db", &map, Delete, true),
            ("ns-reconciler-shop", "shop_db", &map, Update, false),
            ("ns-reconciler-shop", ":root", &map, Update, false),
            ("root-reconciler-a", "shop", &map, Manage, true),
            ("root-reconciler-a", "shop", &map, Delete, false),
            ("root-reconcilerx", "shop", &map, Update, false),
            ("root-reconciler-a", ":root_b", &map, Create, false),
            ("reconciler-manager", ":root", &sync, Update, true),
            ("reconciler-manager", ":root", &sync, Delete, false),
            ("ns-reconciler-shop", ":root", &sync, Update, true),
            ("ns-reconciler-shop", "shop", &sync, Delete, false),
        ] {
            let result = validate_manager(reconciler, manager, id, operation);
            assert_eq!(
                result.is_ok(),
                allowed,
                "{reconciler} {operation} of {manager}"
            );
        }
    }

    #[test]
    fn only_is_manager_checks_the_resource_id() {
        let object = |id: &str| {
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "annotations": {
                MODE.key: "enabled", MANAGER.key: "shop_root-sync", RESOURCE_ID.key: id}}})
        };
        let own = SyncId::new("shop", "root-sync");
        let other = SyncId::new("shop", "repo-sync");
        assert!(is_manager(&own, &object("_namespace_shop")));
        assert!(!is_manager(&other, &object("_namespace_shop")));
        assert!(!is_manager(&own, &object("copied")));
        assert!(!can_manage(&other, &object("copied"), Update));
        assert!(can_manage(&other, &json!({"kind": "Namespace"}), Update));
    }
}
