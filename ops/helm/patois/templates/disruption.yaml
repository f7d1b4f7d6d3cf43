{{- range $kind := list "coordinator" "etcd" }}
{{- $part := list $ $kind }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "patois.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "patois.selector" $part | nindent 6 }}
{{- end }}
