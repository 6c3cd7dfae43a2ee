preset: Flux
description: Flux's kustomize-controller and helm-controller.
rank: 2
name: flux
builtIn: true
reconciles: true
forcesItsApplies: true
accounts: [flux-system/kustomize-controller, flux-system/helm-controller]
otherUsers: every account that Flux impersonates
impersonates:
  - {controller: kustomize-controller, resource: kustomizations.kustomize.toolkit.fluxcd.io}
  - {controller: helm-controller, resource: helmreleases.helm.toolkit.fluxcd.io}
fieldManagers: [kustomize-controller, helm-controller]
# `flux suspend` and `flux resume` write this.
anyoneMayChange:
  - {resources: ["*.toolkit.fluxcd.io"], paths: [spec.suspend]}
claims:
  - marks:
      - {label: kustomize.toolkit.fluxcd.io/name, value: "{name}"}
      - {label: kustomize.toolkit.fluxcd.io/namespace, value: "{namespace}"}
    instance: "kustomization/{namespace}/{name}"
  - marks:
      - {label: helm.toolkit.fluxcd.io/name, value: "{name}"}
      - {label: helm.toolkit.fluxcd.io/namespace, value: "{namespace}"}
    instance: "helmrelease/{namespace}/{name}"
    # Helm's marks on such an object describe the same owner, one layer down.
    companions:
      - annotation: meta.helm.sh/release-name
      - annotation: meta.helm.sh/release-namespace
      - label: app.kubernetes.io/managed-by
instanceForm: kustomization/NS/NAME or helmrelease/NS/NAME
instances:
  - spelling: "kustomization/{namespace}/{name}"
    changeIt: "change it in the source of Kustomization {namespace}/{name}"
    pauseIt: "flux suspend kustomization {name} -n {namespace}"
    source:
      is: {kind: Kustomization, group: kustomize.toolkit.fluxcd.io, version: v1, resource: kustomizations}
      namespace: "{namespace}"
      name: "{name}"
      inventory: flux
      teardown:
        happens:
          finalizers: [finalizers.fluxcd.io]
          when:
            - {field: spec.prune, equals: "true"}
            - {field: spec.deletionPolicy, equals: Delete}
            - {field: spec.deletionPolicy, equals: WaitForTermination}
          unless:
            - {field: spec.deletionPolicy, equals: Orphan}
            - {field: spec.suspend, equals: "true"}
        keepsIf:
          - {key: kustomize.toolkit.fluxcd.io/reconcile, says: disabled}
          - {key: kustomize.toolkit.fluxcd.io/ssa, says: Ignore}
          - {key: kustomize.toolkit.fluxcd.io/prune, says: disabled}
  - spelling: "helmrelease/{namespace}/{name}"
    changeIt: "change it in the values of HelmRelease {namespace}/{name}"
    pauseIt: "flux suspend helmrelease {name} -n {namespace}"
    source:
      is: {kind: HelmRelease, group: helm.toolkit.fluxcd.io, version: v2, resource: helmreleases}
      namespace: "{namespace}"
      name: "{name}"
      inventory: flux
      teardown:
        happens:
          finalizers: [finalizers.fluxcd.io]
          unless:
            - {field: spec.suspend, equals: "true"}
        keepsIf:
          - {key: helm.sh/resource-policy, says: keep}
          # The inventory also lists the CRDs from a chart's folder crds, which are not the release's.
          - {lacks: meta.helm.sh/release-name}
changeIt: change it in the source that Flux applies
pauseIt: flux suspend
toKeep: >-
  put it back in Git with the annotation kustomize.toolkit.fluxcd.io/prune: disabled (in a chart,
  helm.sh/resource-policy: keep), and then remove it again
keepWith: {kustomize.toolkit.fluxcd.io/prune: disabled, helm.sh/resource-policy: keep}
optOuts:
  - label: kustomize.toolkit.fluxcd.io/reconcile
  - annotation: kustomize.toolkit.fluxcd.io/reconcile
  - label: kustomize.toolkit.fluxcd.io/prune
  - annotation: kustomize.toolkit.fluxcd.io/prune
  - label: kustomize.toolkit.fluxcd.io/ssa
  - annotation: kustomize.toolkit.fluxcd.io/ssa
  - label: helm.toolkit.fluxcd.io/driftDetection
  - annotation: helm.toolkit.fluxcd.io/driftDetection
  - annotation: helm.sh/resource-policy
holdsNoFieldIf:
  - {key: kustomize.toolkit.fluxcd.io/reconcile, says: disabled}
  - {key: kustomize.toolkit.fluxcd.io/ssa, says: Ignore}
  - {key: kustomize.toolkit.fluxcd.io/ssa, says: IfNotPresent}
skipsIf:
  - {key: kustomize.toolkit.fluxcd.io/reconcile, says: disabled}
  - {key: kustomize.toolkit.fluxcd.io/ssa, says: Ignore}
keepsIf:
  - {key: kustomize.toolkit.fluxcd.io/reconcile, says: disabled}
  - {key: kustomize.toolkit.fluxcd.io/ssa, says: Ignore}
  - {key: kustomize.toolkit.fluxcd.io/prune, says: disabled}
  - {key: helm.sh/resource-policy, says: keep}
examples: [kustomization/flux-system/apps, helmrelease/shop/web]
