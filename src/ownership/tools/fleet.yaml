preset: Fleet
description: Rancher Fleet's agent.
rank: 12
name: fleet
# It deploys as fleet-default wherever that account exists.
accounts:
  - cattle-fleet-system/fleet-agent
  - cattle-fleet-system/fleet-default
  - cattle-fleet-local-system/fleet-agent
  - cattle-fleet-local-system/fleet-default
otherUsers: every account that a GitRepo or a HelmOp names
# It embeds Helm, which writes under the name of the binary that it is in.
fieldManagers: [fleetagent]
claims:
  # Every bundle is a Helm release. The rest of Rancher, and k3s, write the first key too.
  - marks:
      - {annotation: objectset.rio.cattle.io/id, value: "{set}"}
      - {annotation: meta.helm.sh/release-name, value: "{release}"}
      - {annotation: meta.helm.sh/release-namespace, value: "{namespace}"}
    sharesItsKeys: true
    # A re-import deletes the agent's own objects, as whichever user the cluster was registered with.
    unless:
      - {annotation: objectset.rio.cattle.io/id, startsWith: fleet-agent-bootstrap}
    instance: "{namespace}/{release}"
    companions:
      - label: objectset.rio.cattle.io/hash
      - label: app.kubernetes.io/managed-by
instanceForm: NS/RELEASE
instances:
  - spelling: "{namespace}/{release}"
    appliesIn: "{namespace}"
    changeIt: "change it in the source of the Fleet bundle whose release is {namespace}/{release}"
changeIt: change it in the source of its Fleet bundle
pauseIt: set spec.paused on its GitRepo, and turn correctDrift off
toAdopt: Fleet needs helm.takeOwnership in fleet.yaml
ifDeferred: &unforced >-
  From 0.15 Fleet applies without force, so it stops at a field that an autoscaler has changed, before Tenure is asked.
  Leave replicas out of such a chart.
caution: *unforced
toKeep: "put it back in Git with the annotation helm.sh/resource-policy: keep, and then remove it again"
keepWith: {helm.sh/resource-policy: keep}
optOuts:
  - annotation: helm.sh/resource-policy
  - label: objectset.rio.cattle.io/prune
# keepResources needs nothing here: with it, the agent does not uninstall the release.
keepsIf:
  - {key: helm.sh/resource-policy, says: keep}
examples: [shop/shop-web]
