//! What a verdict may need to know about the cluster. It does no I/O itself: it gives each
//! [`Lookup`] back, the caller adds the results to [`LookedUp`], and asks for the verdict again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::json::{Document, Json};

/// The label of a ClusterRole that lets Tenure read further kinds.
pub(crate) const AGGREGATE_TO_PARENTS: &str = "tenure.dev/aggregate-to-parents";
const NO_CLUSTER: &str = "no cluster is connected";

/// Why something is looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    /// The object behind a `Scale` or an `Eviction`, and its CRD.
    Parent,
    /// What stands behind a hold: an Application, a Kustomization, an autoscaler. These are lists,
    /// of the objects with the name or else of all.
    Source,
    /// An Unlock for which there is a grant.
    Unlock,
    /// Nothing but that this replica's copy of the ledger is up to date, and has room for the
    /// namespace's disputes.
    Ledger,
    /// The same without the room, and without waiting for what other replicas could not store.
    Notes,
    /// A Namespace for which the watch's word is not enough. This is a list too.
    Namespace,
    /// The ConfigMap of `tenure suspend`.
    Suspension,
    /// The metadata of all that is in a namespace, or else of all objects of a resource. The answer
    /// has `lists`, each with `apiVersion`, `kind`, `resource` and `list.items`. An item that only
    /// an inventory shows has `listedBy`, with a `tool` and an `instance`. Under `unlisted` is each
    /// `group` and `resource` that could not be listed: for want of the right to, unless it has an
    /// `outage`. The resource is empty where only the group is known.
    Contents {
        /// Secrets are listed only for a policy that protects them.
        with_secrets: bool,
    },
    /// The same for one kind, which stands in the place of the resource, and for one name if there
    /// is one. What is `unlisted` has a `namespace` unless it is cluster-scoped.
    Listed { with_secrets: bool },
    /// The objects that have one of the owners whose uids stand in the place of the name, with
    /// spaces between them. The answer is an array of `group`, `kind`, `namespace`, `name` and
    /// `owner`.
    Dependents,
    /// What the sources of the tool with this name list of the kinds that it does not mark. The answer
    /// has the instance for each `KIND/NAME`.
    Unmarked,
}

impl Topic {
    /// As the metrics have it.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Parent => "parent",
            Self::Source | Self::Unmarked => "owner",
            Self::Unlock => "unlock",
            Self::Ledger | Self::Notes => "ledger",
            Self::Namespace => "namespace",
            Self::Suspension => "suspension",
            Self::Contents { .. } | Self::Listed { .. } | Self::Dependents => "contents",
        }
    }
}

/// One read of the API server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Lookup {
    pub(crate) topic: Topic,
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) resource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// The version of the object that the write saw, if known. An answer for another version is of
    /// no use.
    pub(crate) as_of: String,
}

impl Lookup {
    pub(crate) fn new(
        topic: Topic,
        [group, version, resource]: [&str; 3],
        namespace: &str,
        name: &str,
    ) -> Self {
        let [group, version, resource, namespace, name] =
            [group, version, resource, namespace, name].map(str::to_owned);
        Self {
            topic,
            group,
            version,
            resource,
            namespace,
            name,
            as_of: String::new(),
        }
    }
}

/// What a lookup came to.
#[derive(Clone, Debug)]
pub(crate) enum Found {
    Json(Arc<Document<'static>>),
    /// The API server answered 404.
    Missing,
    /// There is no answer. The text says why, in words for the writer.
    Unknown(String),
}

impl From<Document<'static>> for Found {
    fn from(document: Document<'static>) -> Self {
        Self::Json(Arc::new(document))
    }
}

/// A [`Found`], as the verdict reads it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fetched<'l> {
    Found(Json<'l>),
    Missing,
    Unknown(&'l str),
}

/// A result, or the lookups that it takes first.
pub(crate) type Needs<T> = Result<T, Vec<Lookup>>;

/// All of the results, or all the lookups that they take, so that those are fetched together and the
/// verdict starts again once, not once for each.
pub(crate) fn together<T>(results: impl IntoIterator<Item = Needs<T>>) -> Needs<Vec<T>> {
    let mut values = Vec::new();
    let mut wanted = HashSet::new();
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(lookups) => wanted.extend(lookups),
        }
    }
    if wanted.is_empty() {
        Ok(values)
    } else {
        Err(wanted.into_iter().collect())
    }
}

/// The lookups made so far for one write.
#[derive(Debug, Default)]
pub(crate) struct LookedUp {
    results: HashMap<Lookup, Found>,
    /// No answer will come, so the verdict goes on at once and need not be reached twice.
    is_offline: bool,
}

impl LookedUp {
    pub(crate) fn add(&mut self, lookup: Lookup, found: Found) {
        self.results.insert(lookup, found);
    }

    pub(crate) fn forget(&mut self, lookup: &Lookup) {
        self.results.remove(lookup);
    }

    /// The resources of the lookups that got no answer.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = &str> {
        self.results
            .iter()
            .filter(|(_, found)| matches!(found, Found::Unknown(_)))
            .map(|(lookup, _)| {
                if lookup.resource.is_empty() {
                    "what is in a namespace"
                } else {
                    &*lookup.resource
                }
            })
    }

    pub(crate) fn get(&self, lookup: Lookup) -> Needs<Fetched<'_>> {
        match self.results.get(&lookup) {
            Some(Found::Json(document)) => Ok(Fetched::Found(document.root())),
            Some(Found::Missing) => Ok(Fetched::Missing),
            Some(Found::Unknown(cause)) => Ok(Fetched::Unknown(cause)),
            None if self.is_offline => Ok(Fetched::Unknown(NO_CLUSTER)),
            None => Err(vec![lookup]),
        }
    }

    pub(crate) fn without_a_cluster() -> Self {
        Self {
            is_offline: true,
            ..Self::default()
        }
    }

    pub(crate) fn is_offline(&self) -> bool {
        self.is_offline
    }

    /// Runs `ask` with no cluster, so that every lookup goes unanswered.
    pub(crate) fn offline<T>(mut ask: impl FnMut(&Self) -> Needs<T>) -> T {
        let mut looked_up = Self::without_a_cluster();
        loop {
            match ask(&looked_up) {
                Ok(result) => return result,
                Err(lookups) => {
                    for lookup in lookups {
                        looked_up.add(lookup, Found::Unknown(NO_CLUSTER.to_owned()));
                    }
                }
            }
        }
    }
}
