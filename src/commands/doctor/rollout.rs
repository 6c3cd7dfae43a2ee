//! How far Tenure's pods have come, and what holds them up.

use k8s_openapi::api::apps::v1::DeploymentStatus;
use k8s_openapi::api::core::v1::{ContainerStatus, PodStatus};
use kube::ResourceExt;
use kube::api::{DynamicObject, NotUsed, Object};
use serde::Deserialize;

// Without a pod's spec, whose parser is large and lengthens every build.
type Deployment = Object<Replicas, DeploymentStatus>;
type Pod = Object<NotUsed, PodStatus>;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Replicas {
    replicas: Option<i32>,
}

/// Waiting does not fix these.
const HOPELESS: [&str; 5] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
];

#[derive(Debug, Default)]
pub(crate) struct Rollout {
    pub(crate) wanted: i32,
    /// Of any revision.
    pub(crate) ready: i32,
    /// Whether all the replicas are of the latest revision, and ready.
    pub(crate) is_complete: bool,
    /// Why the latest revision is not ready, as far as the cluster says.
    pub(crate) obstacle: Option<Obstacle>,
}

#[derive(Debug)]
pub(crate) struct Obstacle {
    pub(crate) text: String,
    pub(crate) is_hopeless: bool,
}

fn worded(subject: &str, reason: Option<&str>, message: Option<&str>) -> Obstacle {
    let parts = [Some(subject), reason, message.map(str::trim)]
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty());
    Obstacle {
        text: parts.collect::<Vec<_>>().join(": "),
        is_hopeless: reason.is_some_and(|reason| HOPELESS.contains(&reason)),
    }
}

fn of_container(pod: &str, container: &ContainerStatus) -> Option<Obstacle> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let ended = container
        .last_state
        .as_ref()
        .and_then(|state| state.terminated.as_ref());
    let ended = ended.map(|ended| {
        format!(
            "it last ended with {}, status {}",
            ended.reason.as_deref().unwrap_or("an error"),
            ended.exit_code
        )
    });
    Some(worded(
        pod,
        waiting.reason.as_deref(),
        ended.as_deref().or(waiting.message.as_deref()),
    ))
}

fn of_pod(pod: &Pod) -> Option<Obstacle> {
    let name = format!("pod/{}", pod.name_any());
    let status = pod.status.clone().unwrap_or_default();
    let conditions = status.conditions.unwrap_or_default();
    let condition = |name: &str| conditions.iter().find(|condition| condition.type_ == name);
    if condition("Ready").is_some_and(|ready| ready.status == "True") {
        return None;
    }
    let mut containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten();
    if let Some(obstacle) = containers.find_map(|container| of_container(&name, container)) {
        return Some(obstacle);
    }
    let unmet = ["PodScheduled", "Ready"]
        .into_iter()
        .filter_map(condition)
        .find(|found| found.status != "True");
    Some(match unmet {
        Some(unmet) => worded(&name, unmet.reason.as_deref(), unmet.message.as_deref()),
        None => worded(&name, status.phase.as_deref(), status.message.as_deref()),
    })
}

fn of_deployment(status: &DeploymentStatus) -> Option<Obstacle> {
    let conditions = status.conditions.as_ref()?;
    let failure = conditions
        .iter()
        .find(|condition| condition.type_ == "ReplicaFailure")?;
    Some(worded(
        "no pod can be made",
        failure.reason.as_deref(),
        failure.message.as_deref(),
    ))
}

fn is_current_pod_of(set: &DynamicObject, pod: &Pod) -> bool {
    const HASH: &str = "pod-template-hash";
    pod.metadata.deletion_timestamp.is_none() && set.labels().get(HASH) == pod.labels().get(HASH)
}

impl Rollout {
    /// The broken pods of an earlier revision are no obstacle: this may be the upgrade that fixes
    /// them.
    pub(crate) fn of(deployment: &Deployment, sets: &[DynamicObject], pods: &[Pod]) -> Self {
        const REVISION: &str = "deployment.kubernetes.io/revision";
        let status = deployment.status.clone().unwrap_or_default();
        let wanted = deployment.spec.replicas.unwrap_or(1);
        let ready = status.ready_replicas.unwrap_or_default();
        if status.observed_generation < deployment.metadata.generation {
            return Self {
                wanted,
                ready,
                ..Self::default()
            };
        }
        let latest = sets
            .iter()
            .find(|set| set.annotations().get(REVISION) == deployment.annotations().get(REVISION));
        let latest_pods = pods
            .iter()
            .filter(|pod| latest.is_some_and(|set| is_current_pod_of(set, pod)));
        let obstacles = latest_pods.filter_map(of_pod).chain(of_deployment(&status));
        let counts = [
            status.replicas,
            status.updated_replicas,
            status.available_replicas,
        ];
        Self {
            wanted,
            ready,
            is_complete: counts
                .iter()
                .all(|count| count.unwrap_or_default() == wanted),
            obstacle: obstacles.max_by_key(|obstacle| obstacle.is_hopeless),
        }
    }
}

impl std::fmt::Display for Rollout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} replicas ready", self.ready, self.wanted)?;
        match &self.obstacle {
            _ if self.is_complete => Ok(()),
            Some(obstacle) => write!(f, "; {}", obstacle.text),
            None => f.write_str("; the rollout is not complete"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_latest_revisions_pods_give_the_reason() {
        let waiting = |reason| json!({"containerStatuses": [{"state": {"waiting": {"reason": reason, "message": "m"}}}]});
        let mut killed = waiting("CrashLoopBackOff");
        killed["containerStatuses"][0]["lastState"] =
            json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}});
        let unplaced = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
        for (hash, status, expected, is_hopeless) in [
            (
                "new",
                waiting("ImagePullBackOff"),
                "pod/p: ImagePullBackOff: m",
                true,
            ),
            (
                "new",
                waiting("ContainerCreating"),
                "pod/p: ContainerCreating: m",
                false,
            ),
            (
                "new",
                killed,
                "pod/p: CrashLoopBackOff: it last ended with OOMKilled, status 137",
                true,
            ),
            ("new", unplaced, "pod/p: Unschedulable", false),
            ("new", json!({"phase": "Pending"}), "pod/p: Pending", false),
            (
                "old",
                waiting("ImagePullBackOff"),
                "the rollout is not complete",
                false,
            ),
        ] {
            let metadata = |revision, hash| {
                json!({"name": "p", "labels": {"pod-template-hash": hash},
                    "annotations": {"deployment.kubernetes.io/revision": revision}})
            };
            let deployment =
                from_value(json!({"metadata": metadata("2", ""), "spec": {}})).unwrap();
            let sets = [("1", "old"), ("2", "new")]
                .map(|(n, hash)| from_value(json!({"metadata": metadata(n, hash)})).unwrap());
            let pod =
                from_value(json!({"metadata": metadata("", hash), "spec": {}, "status": status}))
                    .unwrap();
            let rollout = Rollout::of(&deployment, &sets, &[pod]);
            assert_eq!(
                rollout.to_string(),
                format!("0 of 1 replicas ready; {expected}")
            );
            assert_eq!(
                rollout
                    .obstacle
                    .is_some_and(|obstacle| obstacle.is_hopeless),
                is_hopeless,
                "{expected}"
            );
        }
    }
}
