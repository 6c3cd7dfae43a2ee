# What Flux applies for the Kustomization flux-system/apps.
resources:
  - ../web
labels:
  - pairs:
      kustomize.toolkit.fluxcd.io/name: apps
      kustomize.toolkit.fluxcd.io/namespace: flux-system
