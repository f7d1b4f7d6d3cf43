{{- if .Values.monitoring.enabled }}
{{- $coordinator := list . "coordinator" }}
{{- $worker := list . "worker" }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "patois.monitored" $coordinator | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "patois.selector" $coordinator | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      # An ended job's last figures stay for 20 s.
      interval: 15s
      tlsConfig:
        serverName: patois
        ca: { secret: { name: {{ quote .Values.credentialsSecret }}, key: ca.pem } }
      authorization:
        credentials: { name: {{ quote .Values.credentialsSecret }}, key: reader.token }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "patois.metadata" $worker | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "patois.selector" $worker | nindent 4 }}
  ports:
    - { name: metrics, port: 7702 }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "patois.monitored" $worker | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "patois.selector" $worker | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 15s
      # As the coordinator's /discovery labels them.
      relabelings: [{ sourceLabels: [__meta_kubernetes_pod_name], targetLabel: worker }]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "patois.monitored" (list . "rules") | nindent 2 }}
spec:
  {{- .Files.Get "rules.yml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "patois.metadata" (list . "dashboards") | nindent 2 }}
    grafana_dashboard: "1"
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  patois-{{ base $path }}: {{ $.Files.Get $path | toJson }}
  {{- end }}
{{- end }}
