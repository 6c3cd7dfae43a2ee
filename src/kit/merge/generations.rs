//! Noticing that someone else edited an object.

use kube::{Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The generation at which a manager last left one object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Generation {
    /// The object's API group.
    pub group: String,
    /// Its resource, such as `deployments`.
    pub resource: String,
    /// Its namespace, if it has one.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its `metadata.generation` after the manager's last write.
    pub last_generation: i64,
    /// For the manager's own use, such as a hash of a kind that has no generation.
    pub hash: String,
}

impl Generation {
    /// The generation that `object` is at.
    pub fn of<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        Self {
            group: K::group(&()).into_owned(),
            resource: K::plural(&()).into_owned(),
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            last_generation: object.meta().generation.unwrap_or_default(),
            hash: String::new(),
        }
    }

    fn key(&self) -> [&str; 4] {
        [&self.group, &self.resource, &self.namespace, &self.name]
    }
}

/// Recorded generations, to be kept in the status of a manager's own resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Generations(Vec<Generation>);

impl Generations {
    /// What is recorded for `object`.
    pub fn get<K: Resource<DynamicType = ()>>(&self, object: &K) -> Option<&Generation> {
        let wanted = Generation::of(object);
        self.0.iter().find(|known| known.key() == wanted.key())
    }

    /// Records a generation, and says whether that changed anything.
    pub fn record(&mut self, generation: Generation) -> bool {
        if let Some(known) = self
            .0
            .iter_mut()
            .find(|known| known.key() == generation.key())
        {
            return super::set(known, generation);
        }
        self.0.push(generation);
        true
    }

    /// Whether `object` is at the recorded generation. If not, it is new or someone else edited it.
    pub fn is_as_recorded<K: Resource<DynamicType = ()>>(&self, object: &K) -> bool {
        self.get(object)
            .is_some_and(|known| Some(known.last_generation) == object.meta().generation)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};

    use super::*;

    #[test]
    fn an_edit_shows_as_another_generation() {
        let mut web = Deployment::default();
        (web.metadata.name, web.metadata.generation) = (Some("web".to_owned()), Some(3));
        let mut generations = Generations::default();
        assert!(!generations.is_as_recorded(&web));
        assert!(generations.record(Generation::of(&web)));
        assert!(!generations.record(Generation::of(&web)));
        assert!(generations.is_as_recorded(&web));
        assert_eq!(
            generations.get(&DaemonSet {
                metadata: web.metadata.clone(),
                ..DaemonSet::default()
            }),
            None
        );
        web.metadata.generation = Some(4);
        assert!(!generations.is_as_recorded(&web));
    }
}
