apiVersion: tenure.dev/v1alpha1
kind: OwnershipPolicy
metadata: {name: fuzz}
spec:
  mode: Enforce
  match: {resources: ["*", secrets]}
  managers:
    - {name: flux, preset: Flux}
    - {name: argocd, preset: ArgoCD, precedence: 1, subjects: [{kind: User, name: argo}]}
    - {name: sync, preset: ConfigSync}
    - {name: hpa, preset: Autoscaler}
    - {name: ops, subjects: [{kind: User, name: ops}], fieldManagers: [ops]}
  fields:
    - {path: spec, onConflict: Defer}
    - {path: metadata, onConflict: Defer}
    - {path: stringData, onConflict: Defer, match: {resources: [secrets]}}
    - {path: "spec.l[*].w", owner: ops}
    - {path: spec.o, owner: ops}
