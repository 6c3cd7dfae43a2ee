# What is meant to go, whichever tool made it.

# A PersistentVolumeClaim that one of these owns lasts only as long as the work does. Each is written as the first part of
# its apiVersion, and its kind.
jobs:
  - v1/Pod
  - batch/Job
  - tekton.dev/PipelineRun
  - tekton.dev/TaskRun
  - argoproj.io/Workflow

# The annotation with which a tool is told to delete a hook once it has run, and the value that says so.
passingHooks:
  - [{annotation: helm.sh/hook-delete-policy}, hook-succeeded]
  - [{annotation: argocd.argoproj.io/hook-delete-policy}, HookSucceeded]

# The keys by which a controller marks what it stamps into namespaces.
stamps:
  - label: generate.kyverno.io/policy-name
  - label: hnc.x-k8s.io/inherited-from
  - label: capsule.clastix.io/tenant
  - label: trust.cert-manager.io/bundle
  - label: olm.copiedFrom
  - label: istio.io/config
  - annotation: reflector.v1.k8s.emberstack.com/reflects
