apiVersion: v1
kind: ServiceAccount
metadata: {{ include "tenure.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenure, labels: {{ include "tenure.labels" . }}}
rules:
  - {apiGroups: [tenure.dev], resources: [ownershippolicies], verbs: [get, list, watch]}
  - {apiGroups: [tenure.dev], resources: [ownershippolicies/status], verbs: [patch]}
  - {apiGroups: [tenure.dev], resources: [unlocks], verbs: [get, list, watch, delete]}
  - {apiGroups: [tenure.dev], resources: [ownershipexceptions], verbs: [list, watch]}
  - {apiGroups: [tenure.dev], resources: [ownershipexceptions/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [tenure]
    verbs: [get, list, watch, create, patch]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [tenure], verbs: [get]}
  - {apiGroups: [argoproj.io], resources: [applications, applicationsets], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [configsync.gke.io], resources: [reposyncs, rootsyncs], verbs: [list, watch]}
  - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
  - {apiGroups: [kpt.dev], resources: [resourcegroups], verbs: [list, watch]}
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenure-parents, labels: {{ include "tenure.labels" . }}}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {tenure.dev/aggregate-to-parents: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-viewer
  labels: {{ include "tenure.labels" . | fromYaml | merge (dict "rbac.authorization.k8s.io/aggregate-to-view" "true") | toJson }}
rules:
  - {apiGroups: [tenure.dev], resources: [ownershipexceptions, ownershippolicies, unlocks], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-exceptions
  labels: {{ include "tenure.labels" . | fromYaml | merge (dict "rbac.authorization.k8s.io/aggregate-to-admin" "true") | toJson }}
rules:
  - {apiGroups: [tenure.dev], resources: [ownershipexceptions], verbs: [create, update, patch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-approver
  labels: {{ include "tenure.labels" . | fromYaml | toJson }}
rules:
  - {apiGroups: [tenure.dev], resources: [unlocks], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [tenure.dev], resources: [ownershippolicies], verbs: [get, list]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [tenure], verbs: [get]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [tenure-ledger{{ range untilStep 1 32 1 }}, tenure-ledger-{{ . }}{{ end }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ include "tenure.metadata" . }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [tenure-tls], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [tenure], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tenure-auditor, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "tenure.labels" . }}}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list]}
{{- range $name, $role := dict "tenure" "tenure" "tenure-parents" "tenure-parents" "tenure-view" "view" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, labels: {{ include "tenure.labels" $ }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ $.Release.Namespace | quote }}, name: tenure}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ include "tenure.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenure}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: tenure}
