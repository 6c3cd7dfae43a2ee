preset: Kyverno
description: What Kyverno's policies generate.
rank: 14
name: kyverno
# Only the background controller generates, but all of its programs write under one name.
accounts: [kyverno/kyverno-*]
# The first is from its User-Agent, and the second is for useServerSideApply.
fieldManagers: [Kyverno, kyverno-generate]
# Releases that set no User-Agent are named after the binary.
otherFieldManagers: [background-controller]
# A renamed policy generates the same objects, and Tenure cannot see whether the old one is gone.
succeedsItself: true
caution: >-
  It also holds what a rule without synchronize has generated. If teams are meant to edit that, add an Override rule.
claims:
  - marks:
      - {label: generate.kyverno.io/policy-name, value: "{policy}"}
    instance: "{policy}"
    # Its own work items have the label too, and people delete those that are stuck.
    unless:
      - {kind: UpdateRequest}
    companions:
      - label: generate.kyverno.io/
      - label: app.kubernetes.io/managed-by
instanceForm: POLICY
instances:
  - spelling: "{policy}"
    changeIt: "change it in Kyverno policy {policy}, or in the object that the policy clones"
    pauseIt: "set synchronize: false in Kyverno policy {policy}"
changeIt: change it in the Kyverno policy that generates it
pauseIt: "set synchronize: false in the Kyverno policy"
toKeep: "set orphanDownstreamOnPolicyDelete: true in the rule before you remove it"
examples: [default-deny]
