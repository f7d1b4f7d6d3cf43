{{- if .Values.networkPolicy.enabled }}
{{- $etcd := list . "etcd" }}
{{- $worker := list . "worker" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "patois.metadata" $etcd | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "patois.selector" $etcd | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 2379 }]
      from:
        - podSelector:
            matchLabels:
              {{- include "patois.selector" (list . "coordinator") | nindent 14 }}
    - ports: [{ port: 2380 }]
      from:
        - podSelector:
            matchLabels:
              {{- include "patois.selector" $etcd | nindent 14 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "patois.metadata" $worker | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "patois.selector" $worker | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # Trainers take any free ports.
    - from:
        - podSelector:
            matchLabels:
              {{- include "patois.selector" $worker | nindent 14 }}
    - ports: [{ port: 7702 }]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote .Values.networkPolicy.monitoringNamespace }}
{{- end }}
