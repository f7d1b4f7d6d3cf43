{{- $part := list . "etcd" }}
{{- $name := include "patois.name" $part }}
{{- $hosts := include "patois.hosts" $part | splitList "," | concat }}
{{- $host := printf "$(POD_NAME).%s.%s.svc" $name .Release.Namespace }}
{{- $peers := list }}
{{- range $index, $peer := $hosts }}
{{- $peers = append $peers (printf "%s-%d=https://%s:2380" $name $index $peer) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "patois.metadata" $part | nindent 2 }}
spec:
  replicas: {{ .Values.etcd.replicas }}
  serviceName: {{ $name }}
  # No member is ready before it has a quorum.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "patois.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "patois.selector" $part | nindent 8 }}
    spec:
      {{- include "patois.pod" $part | nindent 6 }}
      {{- include "patois.apart" $part | nindent 6 }}
      containers:
        - name: etcd
          {{- include "patois.container" (list . "coordinator") | nindent 10 }}
          command: [etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/data/etcd
            - --initial-cluster={{ join "," $peers }}
            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://{{ $host }}:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --initial-advertise-peer-urls=https://{{ $host }}:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --client-cert-auth
            - --trusted-ca-file=/secrets/etcd/etcd.pem
            - --cert-file=/secrets/etcd/etcd.pem
            - --key-file=/secrets/etcd/etcd.key
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/secrets/etcd/etcd.pem
            - --peer-cert-file=/secrets/etcd/etcd.pem
            - --peer-key-file=/secrets/etcd/etcd.key
            - --enable-grpc-gateway=false
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
          ports:
            - { name: client, containerPort: 2379 }
            - { name: peer, containerPort: 2380 }
            - { name: health, containerPort: 2381 }
          readinessProbe:
            httpGet: { path: /health, port: health }
            timeoutSeconds: 5
          resources: {{ toJson .Values.etcd.resources }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: etcd, mountPath: /secrets/etcd, readOnly: true }
      volumes:
        - { name: etcd, secret: { secretName: {{ include "patois.etcdSecret" . }} } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: {{ quote .Values.etcd.size }} } }
        {{- with .Values.etcd.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "patois.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "patois.selector" $part | nindent 4 }}
  ports:
    - { name: client, port: 2379 }
    - { name: peer, port: 2380 }
{{- if not .Values.etcd.secret }}
---
# The certificate is its own authority, and members and coordinators all show it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "patois.metadata" $part | nindent 2 }}
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $made := genSelfSignedCert "patois-etcd" nil $hosts 3650 }}
  etcd.pem: {{ b64enc $made.Cert }}
  etcd.key: {{ b64enc $made.Key }}
  {{- end }}
{{- end }}
