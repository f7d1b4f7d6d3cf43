{{- $part := list . "coordinator" }}
{{- $name := include "patois.name" $part }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "patois.metadata" $part | nindent 2 }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  serviceName: {{ $name }}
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
        - name: coordinator
          {{- include "patois.container" $part | nindent 10 }}
          args:
            - coordinator
            - {{ include "patois.text" (print "--root=" (include "patois.root" .)) }}
            - --listen=0.0.0.0:7700
            - --http=0.0.0.0:7701
            - --credentials=/secrets/patois/coordinator.json
            - --etcd=https://{{ include "patois.hosts" (list . "etcd") | replace "," ":2379,https://" }}:2379
            - --etcd-ca=/secrets/etcd/etcd.pem
            - --etcd-cert=/secrets/etcd/etcd.pem
            - --etcd-key=/secrets/etcd/etcd.key
            - --max-upload={{ .Values.coordinator.maxUpload }}
            - --log-format={{ .Values.logFormat }}
          {{- with .Values.storage.secret }}
          envFrom: [{ secretRef: { name: {{ quote . }} } }]
          {{- end }}
          ports:
            - { name: grpc, containerPort: 7700 }
            - { name: https, containerPort: 7701 }
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          # A standby is ready too, or an update would wait for it for ever.
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          resources: {{ toJson .Values.coordinator.resources }}
          volumeMounts:
            - { name: credentials, mountPath: /secrets/patois, readOnly: true }
            - { name: etcd, mountPath: /secrets/etcd, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.storage.claim }}
            - { name: storage, mountPath: /storage }
            {{- end }}
      volumes:
        - name: credentials
          secret:
            secretName: {{ quote .Values.credentialsSecret }}
            items: [{ key: coordinator.json, path: coordinator.json }]
        - { name: etcd, secret: { secretName: {{ include "patois.etcdSecret" . }} } }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.storage.claim }}
        - { name: storage, persistentVolumeClaim: { claimName: {{ quote . }} } }
        {{- end }}
---
# Workers and clients try every coordinator by name, and stay with the one that leads. So nothing balances over them.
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
    - { name: grpc, port: 7700 }
    - { name: https, port: 7701 }
{{- range $index := until (int .Values.coordinator.replicas) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "patois.metadata" (list $ (print "coordinator-" $index)) | nindent 2 }}
spec:
  type: {{ $.Values.coordinator.serviceType }}
  selector:
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ $index }}
  ports:
    - { name: grpc, port: 7700 }
    - { name: https, port: 7701 }
{{- end }}
