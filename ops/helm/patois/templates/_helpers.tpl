{{/* Most of these take (list $ PART), where PART is coordinator, worker or etcd. */}}

{{/* Short enough for the suffixes that a StatefulSet adds. */}}
{{- define "patois.name" -}}
{{ (first .).Release.Name | trunc 38 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "patois.selector" -}}
app.kubernetes.io/name: patois
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "patois.metadata" -}}
name: {{ include "patois.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "patois.selector" . | nindent 2 }}
{{- end }}

{{- define "patois.monitored" -}}
{{ include "patois.metadata" . }}
{{- range $key, $value := (first .).Values.monitoring.labels }}
  {{ quote $key }}: {{ quote $value }}
{{- end }}
{{- end }}

{{/* A value as an argument or a variable, where Kubernetes would expand $(NAME). */}}
{{- define "patois.text" -}}
{{ toString . | replace "$" "$$" | quote }}
{{- end }}

{{/* The names of a StatefulSet's pods in DNS, with commas between them. */}}
{{- define "patois.hosts" -}}
{{- $root := first . }}
{{- $name := include "patois.name" . }}
{{- range $index := until (int (get $root.Values (last .)).replicas) }}
{{- if $index }},{{ end }}{{ $name }}-{{ $index }}.{{ $name }}.{{ $root.Release.Namespace }}.svc
{{- end }}
{{- end }}

{{- define "patois.coordinators" -}}
{{ include "patois.hosts" (list . "coordinator") | replace "," ":7700," }}:7700
{{- end }}

{{- define "patois.etcdSecret" -}}
{{ .Values.etcd.secret | default (include "patois.name" (list . "etcd")) | quote }}
{{- end }}

{{- define "patois.pod" -}}
{{- $values := (first .).Values -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson (get $values (last .)).nodeSelector }}
tolerations: {{ toJson (get $values (last .)).tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- if and $values.serviceAccountName (ne (last .) "etcd") }}
serviceAccountName: {{ quote $values.serviceAccountName }}
{{- end }}
{{- end }}

{{- define "patois.apart" -}}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "patois.selector" . | nindent 14 }}
{{- end }}

{{/* Here PART is the image's. */}}
{{- define "patois.container" -}}
{{- $image := (first .).Values.image }}
{{- $repository := get $image (last .) | required (printf "set image.%s to where you pushed that image" (last .)) -}}
image: {{ printf "%s:%v" $repository ($image.tag | default (first .).Chart.AppVersion) | quote }}
imagePullPolicy: {{ quote $image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "patois.root" -}}
{{- with .Values.storage }}
{{- if eq (empty .bucket) (empty .claim) }}{{ fail "set either storage.bucket or storage.claim" }}{{ end }}
{{- .bucket | default "/storage" }}
{{- end }}
{{- end }}
