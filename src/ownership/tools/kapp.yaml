preset: Kapp
description: Carvel's kapp, from the command line or from kapp-controller.
rank: 10
name: kapp
alsoCalled: [carvel]
otherUsers: everyone who may run kapp here, and the account that each App or PackageInstall names
# It sends no field manager, so the API server names it after its binary.
fieldManagers: [kapp]
replacesObjects: true
acceptsTheDifferenceIn: {annotation: kapp.k14s.io/original-diff-md5}
claims:
  # The label's value is the time at which the app was made, and `kapp rename` keeps it. Pods get the label too,
  # but only what kapp itself has written has an identity that names it.
  - marks:
      - {label: kapp.k14s.io/app, value: "{app}"}
      - annotation: kapp.k14s.io/identity
        value: "v1;{object.namespace}/{object.group}/{object.kind}/{object.name};{version}"
    instance: "{app}"
    companions:
      - label: kapp.k14s.io/association
      - annotation: kapp.k14s.io/original
      - annotation: kapp.k14s.io/original-diff-md5
  # Its record of an app. Without that it makes up a new label, and no longer knows the app's objects.
  - marks:
      - {label: kapp.k14s.io/is-app, value: ""}
    instance: ""
alsoLabels:
  - /spec/selector
  - /spec/selector/matchLabels
  - /spec/template/metadata/labels
  - /spec/jobTemplate/spec/template/metadata/labels
  - /spec/volumeClaimTemplates/0/metadata/labels
  - /spec/volumeClaimTemplates/1/metadata/labels
  - /spec/volumeClaimTemplates/2/metadata/labels
instanceForm: the value of the label kapp.k14s.io/app
instances:
  - spelling: "{app}"
    changeIt: "change it in the files of the kapp app with the label kapp.k14s.io/app={app}, and deploy"
changeIt: change it in the files of its kapp app, and deploy
pauseIt: hold back `kapp deploy`, or pause the App
toAdopt: kapp needs --dangerous-override-ownership-of-existing-resources
toKeep: "give it the annotation kapp.k14s.io/delete-strategy: orphan, and deploy before you remove it"
keepWith: {kapp.k14s.io/delete-strategy: orphan}
optOuts:
  - annotation: kapp.k14s.io/delete-strategy
  - annotation: kapp.k14s.io/update-strategy
holdsNoFieldIf:
  - {annotation: kapp.k14s.io/update-strategy, is: skip}
keepsIf:
  - {annotation: kapp.k14s.io/delete-strategy, is: orphan}
keepsNamespaces: [default, kube-system, kube-public, kube-node-lease]
examples: ["1767225600000000000"]
