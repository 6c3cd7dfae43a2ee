//! The users whose writes keep a cluster alive. They are listed by name: `kube-system` also holds
//! other tools' accounts, and `system:masters` holds people.

use crate::policy::User;

pub(crate) const USERS: &[&str] = &[
    "system:apiserver",
    "system:kube-controller-manager",
    "system:kube-scheduler",
    "system:cloud-controller-manager",
    // k3s and RKE2.
    "system:k3s-controller",
    "system:k3s-supervisor",
    "k3s-cloud-controller-manager",
    "system:rke2-controller",
    "system:rke2-supervisor",
    "rke2-cloud-controller-manager",
    // EKS.
    "eks:addon-manager",
    "eks:authenticator",
    "eks:az-poller",
    "eks:certificate-controller",
    "eks:certificate-controller-approver",
    "eks:cloud-controller-manager",
    "eks:coredns-autoscaler",
    "eks:fargate-manager",
    "eks:k8s-metrics",
    "eks:network-policy-controller",
    "eks:node-manager",
    "eks:pod-identity-mutating-webhook",
    "eks:vpc-resource-controller",
    // GKE.
    "system:addon-manager",
    "system:cluster-autoscaler",
    "system:clustermetrics",
    "system:controller:glbc",
    "system:gcp-controller-manager",
    "system:gke-common-webhooks",
    "system:gke-volume-populator-controller",
    "system:l4-lb-controller",
    "system:l7-lb-controller",
    "system:l7-lb-controller-neg",
    "system:maintenance-controller",
    "system:managed-certificate-controller",
    "system:metrics-server-nanny",
    "system:pd-csi-controller",
    "system:pdcsi-controller",
    "system:snapshot-controller",
    "system:vpa-recommender",
    // AKS. `masterclient` is whoever has the administrator's kubeconfig.
    "acsService",
    "aksService",
    "hcpService",
    // OpenShift.
    "system:serviceaccount:openshift-infra:namespace-security-allocation-controller",
    "system:serviceaccount:openshift-infra:podsecurity-admission-label-syncer-controller",
    "system:serviceaccount:openshift-infra:privileged-namespaces-psa-label-syncer",
    "system:serviceaccount:openshift-infra:serviceaccount-pull-secrets-controller",
    "system:serviceaccount:openshift-service-ca:service-ca",
];

/// A controller manager without service account credentials runs it under its own name.
pub(crate) const GARBAGE_COLLECTORS: [&str; 2] = [
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:kube-controller-manager",
];

/// The field manager names that it writes under.
pub(crate) const FIELD_MANAGERS: [&str; 8] = [
    "api-priority-and-fairness-config-producer-v1",
    "clusterrole-aggregation-controller",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "k3s",
    "cloud-controller-manager",
];

pub(crate) const NODE_PREFIX: &str = "system:node:";
pub(crate) const NODE_GROUP: &str = "system:nodes";

/// Service accounts in `kube-system`, from the API server's bootstrap roles.
pub(crate) const CONTROLLERS: &[&str] = &[
    "attachdetach-controller",
    "bootstrap-signer",
    "certificate-controller",
    "cloud-controller-manager",
    "cloud-node-controller",
    "cloud-provider",
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemon-set-controller",
    "deployment-controller",
    "device-taint-eviction-controller",
    "disruption-controller",
    "endpoint-controller",
    "endpointslice-controller",
    "endpointslicemirroring-controller",
    "ephemeral-volume-controller",
    "expand-controller",
    "generic-garbage-collector",
    "horizontal-pod-autoscaler",
    "job-controller",
    "kube-apiserver-serving-clustertrustbundle-publisher",
    "legacy-service-account-token-cleaner",
    "namespace-controller",
    "node-controller",
    "persistent-volume-binder",
    "pod-garbage-collector",
    "podcertificaterequestcleaner",
    "pv-protection-controller",
    "pvc-protection-controller",
    "replicaset-controller",
    "replication-controller",
    "resource-claim-controller",
    "resourcequota-controller",
    "root-ca-cert-publisher",
    "route-controller",
    "selinux-warning-controller",
    "service-account-controller",
    "service-cidrs-controller",
    "service-controller",
    "statefulset-controller",
    "storage-version-garbage-collector",
    "storage-version-migrator-controller",
    "token-cleaner",
    "ttl-after-finished-controller",
    "ttl-controller",
    "validatingadmissionpolicy-status-controller",
    "volumeattributesclass-protection-controller",
];

pub(crate) fn collects_garbage(user: &User<'_>) -> bool {
    GARBAGE_COLLECTORS.contains(&&*user.name)
}

/// For a record, which has no groups.
pub(crate) fn includes_the_name(name: &str) -> bool {
    includes(&User {
        name: name.into(),
        groups: vec![NODE_GROUP.into()],
    })
}

pub(crate) fn includes(user: &User<'_>) -> bool {
    match user.service_account() {
        Some((namespace, name)) => namespace == "kube-system" && CONTROLLERS.contains(&name),
        None if user.name.starts_with(NODE_PREFIX) => {
            user.groups.iter().any(|group| group == NODE_GROUP)
        }
        None => USERS.contains(&&*user.name),
    }
}
