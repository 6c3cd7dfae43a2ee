preset: ConfigSync
description: Config Sync.
rank: 1
name: config-sync
builtIn: true
reconciles: true
forcesItsApplies: true
accounts: [config-management-system/*]
otherUsers: every reconciler's account
fieldManagers: [configsync.gke.io]
# It adds a finalizer to each sync, and fills in the zeros of its Go types.
seenAs: [configsync.gke.io/reconciler-manager]
reconcilerRules: true
declaredFields: configsync.gke.io/declared-fields
claims:
  - marks:
      - {annotation: configmanagement.gke.io/managed, value: enabled}
      - annotation: configsync.gke.io/resource-id
        value: "{object.group}_{object.lowerKind}_{object.namespace}_{object.name}"
        ifClusterScoped: "{object.group}_{object.lowerKind}_{object.name}"
      - {annotation: configsync.gke.io/manager, value: "{sync}", optional: true}
    instance: "{sync}"
    companions:
      - label: configmanagement.gke.io/
      - annotation: configmanagement.gke.io/
      - label: configsync.gke.io/
      - annotation: configsync.gke.io/
      - annotation: config.k8s.io/owning-inventory
      - label: app.kubernetes.io/managed-by
      - label: applyset.kubernetes.io/part-of
instanceForm: ":root, :root_NAME, NS or NS_NAME"
defaultInstance: ":root"
instances:
  - spelling: ":root"
    changeIt: change it in the source of RootSync root-sync
    source:
      is: &root {kind: RootSync, group: configsync.gke.io, version: v1beta1, resource: rootsyncs}
      namespace: config-management-system
      name: root-sync
      inventory: &inventory
        resourceGroup: {kind: ResourceGroup, group: kpt.dev, version: v1alpha1, resource: resourcegroups}
      teardown: &teardown
        happens:
          finalizers: [configsync.gke.io/reconciler]
          when:
            - {annotation: configsync.gke.io/deletion-propagation-policy, is: Foreground}
        keepsIf: &kept
          - {annotation: client.lifecycle.config.k8s.io/deletion, is: detach}
          - {annotation: cli-utils.sigs.k8s.io/on-remove, is: keep}
  - spelling: ":root_{name}"
    changeIt: "change it in the source of RootSync {name}"
    source: {is: *root, namespace: config-management-system, name: "{name}", inventory: *inventory, teardown: *teardown}
  - spelling: "{namespace}_{name}"
    changeIt: "change it in the source of RepoSync {namespace}/{name}"
    skipsObjectsWith: &owner {annotation: config.k8s.io/owning-inventory}
    source:
      is: &repo {kind: RepoSync, group: configsync.gke.io, version: v1beta1, resource: reposyncs}
      namespace: "{namespace}"
      name: "{name}"
      inventory: *inventory
      teardown: *teardown
  - spelling: "{namespace}"
    changeIt: "change it in the source of RepoSync {namespace}/repo-sync"
    skipsObjectsWith: *owner
    source: {is: *repo, namespace: "{namespace}", name: repo-sync, inventory: *inventory, teardown: *teardown}
changeIt: change it in the source that Config Sync applies
# It removes this annotation from a live object at once.
pauseIt: "give the object the annotation client.lifecycle.config.k8s.io/mutation: ignore in its source"
toForget: >-
  declare the object there once more, with the annotation configmanagement.gke.io/managed: disabled
toKeep: "give it the annotation client.lifecycle.config.k8s.io/deletion: detach in the source"
keepWith: {client.lifecycle.config.k8s.io/deletion: detach}
optOuts:
  - annotation: client.lifecycle.config.k8s.io/deletion
  - annotation: cli-utils.sigs.k8s.io/on-remove
  - annotation: client.lifecycle.config.k8s.io/mutation
holdsNoFieldIf:
  - {annotation: client.lifecycle.config.k8s.io/mutation, is: ignore}
skipsIf:
  - {annotation: configmanagement.gke.io/managed, is: disabled}
keepsIf: *kept
keepsNamespaces: [default, kube-system, kube-public, kube-node-lease, gatekeeper-system]
examples: [":root", ":root_platform", shop, shop_db]
