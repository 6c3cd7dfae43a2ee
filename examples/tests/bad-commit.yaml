apiVersion: tenure.dev/v1alpha1
kind: PolicyTest
policies: [../policies/bad-commit.yaml]
defaults:
  object: web.yaml
  heldBy: argocd:shop
  write: {manager: argocd, delete: true}
cases:
  - name: an application prunes an object
    cluster:
      - &shop
        apiVersion: argoproj.io/v1alpha1
        kind: Application
        metadata: {name: shop, namespace: argocd}
        status:
          resources:
            - &web {group: apps, kind: Deployment, namespace: shop, name: web, requiresPruning: true}
    expect: {verdict: Allow, reason: Deleted}
  - name: one that is about to prune too many deletes none
    cluster:
      - {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}}
      - <<: *shop
        status:
          resources:
            - *web
            - {kind: Service, namespace: shop, name: web, requiresPruning: true}
            - {kind: ConfigMap, namespace: shop, name: settings, requiresPruning: true}
    expect: {verdict: Deny, reason: TooManyDeletions}
  - name: Flux does not show its plan, and is stopped at the limit
    heldBy: &apps flux:kustomization/flux-system/apps
    steps:
      - write: {manager: *apps, create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}}}
        expect: Allow
      - write: {manager: *apps, create: {apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: shop}}}
        expect: Allow
      - {write: {manager: *apps, to: ConfigMap/a, delete: true}, expect: Allow}
      - {write: {manager: *apps, to: ConfigMap/b, delete: true}, expect: Allow}
    write: {manager: *apps, delete: true}
    expect: {verdict: Deny, reason: TooManyDeletions}

  - name: an app-of-apps cannot prune a child
    object: &child {apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: shop, namespace: argocd}}
    heldBy: argocd:root
    expect: {verdict: Deny, reason: Protected}
  - name: until someone approves that
    object: *child
    heldBy: argocd:root
    steps:
      - {write: {manager: argocd, delete: true}, expect: Deny}
      - {write: {user: bob, groups: [system:masters], approve: true}, expect: Allow}
    expect: {verdict: Allow, reason: Unlocked}
  - name: or Git has marked the child deletable
    object: *child
    heldBy: argocd:root
    before: [{manager: argocd, apply: {metadata: {annotations: {tenure.dev/deletable: "true"}}}}]
    expect: {verdict: Allow, reason: Deleted}
  - name: an ApplicationSet cannot delete an application that it no longer generates
    object: &generated
      <<: *child
      metadata:
        name: shop
        namespace: argocd
        ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: teams, uid: "1", controller: true}]
    heldBy: null
    write: {user: "system:serviceaccount:argocd:argocd-applicationset-controller", delete: true}
    expect: {verdict: Deny, reason: Protected}
  - name: and its applications outlive it
    object: *generated
    heldBy: null
    write: {user: "system:serviceaccount:kube-system:generic-garbage-collector", delete: true}
    expect: {verdict: Deny, reason: Protected}
