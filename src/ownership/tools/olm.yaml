preset: OLM
description: The Operator Lifecycle Manager, version 0.
rank: 13
name: olm
accounts:
  - olm/olm-operator-serviceaccount
  - operator-lifecycle-manager/olm-operator-serviceaccount
  - openshift-operator-lifecycle-manager/olm-operator-serviceaccount
otherUsers: every account that an OperatorGroup names
# Its two binaries mostly send no field manager, so the API server names them after themselves.
fieldManagers: [olm, olm.install]
otherFieldManagers: [catalog]
ownGroups: [operators.coreos.com]
# The name of a ClusterServiceVersion has its version in it, so each upgrade changes the label olm.owner.
succeedsItself: true
claims:
  - marks:
      - {label: olm.owner, value: "{name}"}
      - {label: olm.owner.namespace, value: "{namespace}"}
      - {label: olm.owner.kind, value: "{kind}"}
    instance: "{kind}/{namespace}/{name}"
    companions:
      - label: olm.managed
      - label: olm.deployment-spec-hash
instanceForm: KIND/NS/NAME
instances:
  - spelling: "ClusterServiceVersion/{namespace}/{name}"
    changeIt: "change it in spec.config of the Subscription that installed {namespace}/{name}"
  - spelling: "{kind}/{namespace}/{name}"
    changeIt: "change {kind} {namespace}/{name}"
changeIt: change it in spec.config of the operator's Subscription
pauseIt: make the same change in the ClusterServiceVersion
examples: [ClusterServiceVersion/operators/etcd.v0.9.4]
