preset: Helm
description: The Helm command line.
rank: 4
name: helm
otherUsers: everyone who may run Helm here
fieldManagers: [helm]
embedded: true
releaseSecretType: helm.sh/release.v1
claims:
  - marks:
      - {annotation: meta.helm.sh/release-name, value: "{release}"}
      - {annotation: meta.helm.sh/release-namespace, value: "{namespace}"}
    instance: "{namespace}/{release}"
    companions:
      - label: app.kubernetes.io/managed-by
instanceForm: NS/RELEASE
instances:
  - spelling: "{namespace}/{release}"
    appliesIn: "{namespace}"
    changeIt: "change it in the chart or the values of Helm release {namespace}/{release}, and upgrade"
    pauseIt: "hold back `helm upgrade` of {namespace}/{release}"
changeIt: change it in the chart or the values of its Helm release, and upgrade
pauseIt: hold back `helm upgrade`
toAdopt: Helm needs --take-ownership
ifDeferred: Helm 4 stops at such a field, before Tenure is asked, unless it is given --force-conflicts
toKeep: "give it the annotation helm.sh/resource-policy: keep in the chart, and upgrade before you remove it"
keepWith: {helm.sh/resource-policy: keep}
optOuts:
  - annotation: helm.sh/resource-policy
skipsIf:
  - {key: helm.sh/hook, says: test}
keepsIf:
  - {key: helm.sh/resource-policy, says: keep}
examples: [shop/web]
