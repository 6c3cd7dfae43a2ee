{{- if not (include "tenure.foreignCrd" .) }}
{{- /* A template, so that upgrades reach it. It is kept, so that an uninstall deletes no policy. */}}
{{- $crd := .Files.Get "files/crd.json" | fromJson }}
{{- $_ := set $crd.metadata "labels" (include "tenure.labels" . | fromYaml) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
{{- end }}
