preset: ArgoCD
description: Argo CD's application controller.
rank: 3
name: argocd
builtIn: true
reconciles: true
forcesItsApplies: true
prunesUnchecked: true
showsItsPrunes: true
# argocd-server is left out on purpose: an edit in its web page is a hand edit.
accounts: [argocd/argocd-application-controller, kube-system/argocd-manager]
otherUsers: every account that Argo CD impersonates
fieldManagers: [argocd-controller]
# With Replace=true, and for RBAC objects, it sends no name and is named after its program.
otherFieldManagers: [argocd-application-controller]
# From 3.5, its web page can write as the account that it impersonates for the application.
peopleWriteAs: [argocd-server]
# The Sync button writes this on an application, which may be another's child.
anyoneMayChange:
  - {resources: [applications.argoproj.io], paths: [operation]}
claims:
  - marks:
      - annotation: argocd.argoproj.io/tracking-id
        value: "{application}:{object.group}/{object.kind}:{object.namespace}/{object.name}"
        ifClusterScoped: "{application}:{object.group}/{object.kind}:{destination}/{object.name}"
    instance: "{application}"
    companions:
      - annotation: argocd.argoproj.io/installation-id
unmarkedKinds: [CustomResourceDefinition]
installationKey: {annotation: argocd.argoproj.io/installation-id}
# What it tracked objects by before version 3, and still can.
claimLabel: app.kubernetes.io/instance
instanceForm: APPLICATION
instances:
  # An application outside Argo CD's own namespace.
  - spelling: "{namespace}_{name}"
    changeIt: "change it in the source of Argo CD application {namespace}_{name}"
    pauseIt: "argocd app set {namespace}/{name} --sync-policy none"
    source:
      is: &application {kind: Application, group: argoproj.io, version: v1alpha1, resource: applications}
      namespace: "{namespace}"
      name: "{name}"
      inventory: application
      teardown: &teardown
        happens:
          finalizers:
            - resources-finalizer.argocd.argoproj.io
            - resources-finalizer.argocd.argoproj.io/foreground
            - resources-finalizer.argocd.argoproj.io/background
        # Prune=false keeps nothing here.
        keepsIf:
          - {annotation: &options argocd.argoproj.io/sync-options, lists: Delete=false, orElse: [spec.syncPolicy.syncOptions]}
          - {annotation: helm.sh/resource-policy, is: keep}
          - {kind: CustomResourceDefinition}
        asksIf:
          - {annotation: *options, lists: Delete=confirm, orElse: [spec.syncPolicy.syncOptions]}
          - {annotation: *options, lists: Prune=confirm, orElse: [spec.syncPolicy.syncOptions]}
  - spelling: "{name}"
    changeIt: "change it in the source of Argo CD application {name}"
    pauseIt: "argocd app set {name} --sync-policy none"
    source: {is: *application, name: "{name}", inventory: application, teardown: *teardown}
changeIt: change it in the source that Argo CD applies
pauseIt: argocd app set APPLICATION --sync-policy none
ifDeferred: >-
  the application stays OutOfSync until its spec.ignoreDifferences has an entry with
  group: "{object.group}", kind: {object.kind}, jsonPointers: [{pointers}]
toKeep: >-
  put it back in Git with the annotation argocd.argoproj.io/sync-options: Prune=false,Delete=false, and then remove it again
keepWith: {argocd.argoproj.io/sync-options: "Prune=false,Delete=false"}
optOuts:
  - annotation: argocd.argoproj.io/sync-options
  - annotation: argocd.argoproj.io/compare-options
  - annotation: argocd.argoproj.io/skip-reconcile
keepsIf:
  - {annotation: *options, lists: Prune=false, orElse: [operation.sync.syncOptions]}
asksIf:
  - {annotation: *options, lists: Prune=confirm, orElse: [operation.sync.syncOptions]}
# preserveResourcesOnDeletion needs nothing here: it leaves the finalizer off the Applications.
generators:
  - is: {kind: ApplicationSet, group: argoproj.io, version: v1alpha1, resource: applicationsets}
    account: argocd/argocd-applicationset-controller
    orphans:
      finalizers: [resources-finalizer.argocd.argoproj.io]
      when:
        - {field: spec.syncPolicy.applicationsSync, equals: create-only}
        - {field: spec.syncPolicy.applicationsSync, equals: create-update}
examples: [shop, team_shop]
