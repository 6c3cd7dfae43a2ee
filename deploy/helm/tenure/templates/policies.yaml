{{- /* Helm 3 lets the API server drop a misspelt key, which would leave another policy than the one that was meant. */}}
{{- define "tenure.refuseUnknownKeys" }}
  {{- if and (kindIs "map" .value) .schema.properties }}
    {{- range $key, $value := .value }}
      {{- $path := printf "%s.%s" $.path $key }}
      {{- if not (hasKey $.schema.properties $key) }}
        {{- fail (printf "%s is unknown; the keys there are %s" $path (keys $.schema.properties | sortAlpha | join ", ")) }}
      {{- end }}
      {{- include "tenure.refuseUnknownKeys" (dict "path" $path "value" $value "schema" (get $.schema.properties $key)) }}
    {{- end }}
  {{- else if and (kindIs "slice" .value) .schema.items }}
    {{- range $index, $value := .value }}
      {{- include "tenure.refuseUnknownKeys" (dict "path" (printf "%s[%d]" $.path $index) "value" $value "schema" $.schema.items) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $name, $spec := .Values.policies }}
{{- if not (kindIs "invalid" $spec) }}
{{- $schema := (first (first ($.Files.Get "files/crds.json" | fromJsonArray)).spec.versions).schema.openAPIV3Schema.properties.spec }}
{{- include "tenure.refuseUnknownKeys" (dict "path" (print "policies." $name) "value" $spec "schema" $schema) }}
{{- /*
Helm resolves every kind before it creates the CRD. A hook would get past that, but Helm would then never prune the
policy or roll it back. `helm template` sees no cluster, not even kube-system, and renders the policies.
*/}}
{{- if and (not ($.Capabilities.APIVersions.Has "tenure.dev/v1alpha1/OwnershipPolicy")) (lookup "v1" "Namespace" "" "kube-system") }}
{{- fail "policies need the OwnershipPolicy CRD, which this cluster does not have yet. Run `helm upgrade --install` once with `--set policies=null`, then again without it" }}
{{- end }}
---
apiVersion: tenure.dev/v1alpha1
kind: OwnershipPolicy
metadata:
  name: {{ quote $name }}
  labels: {{ include "tenure.labels" $ }}
  {{- /* Tenure lets no ServiceAccount delete such a policy, which would fail an uninstall from CI or Flux. */}}
  {{- if and (eq (dig "mode" "" $spec) "Enforce") (dig "protect" list (default dict $spec.deletions)) }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
spec: {{ toJson $spec }}
{{- end }}
{{- end }}
