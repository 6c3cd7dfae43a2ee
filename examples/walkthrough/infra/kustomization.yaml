# What Flux applies for the Kustomization flux-system/infra.
resources:
  - ../web
labels:
  - pairs:
      kustomize.toolkit.fluxcd.io/name: infra
      kustomize.toolkit.fluxcd.io/namespace: flux-system
