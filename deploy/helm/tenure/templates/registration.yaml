{{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "tenure" }}
{{- $injected := dig "metadata" "annotations" "cert-manager.io/inject-ca-from" "" $live }}
{{- if and (dig "metadata" "labels" "" $live) (ne (empty $injected) (empty .Values.certManager.issuer.name)) }}
{{- fail "calls would fail during a move between cert-manager and Tenure's own CA; uninstall first, which keeps the policies" }}
{{- end }}
{{- /* Tenure fills these in. They are shipped empty, so that an uninstall removes them. */}}
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: tenure
  labels: {{ include "tenure.labels" $ }}
  {{- if $.Values.certManager.issuer.name }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/tenure
  {{- end }}
{{- end }}
{{- if .Values.certManager.issuer.name }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{ include "tenure.metadata" . }}
spec:
  secretName: tenure-cert-manager
  dnsNames: [tenure.{{ .Release.Namespace }}.svc]
  issuerRef: {{ toJson .Values.certManager.issuer }}
{{- end }}
