{{- $part := list . "worker" }}
{{- $worker := .Values.worker }}
{{- $resources := deepCopy $worker.resources }}
{{- if $worker.gpus }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" $worker.gpus)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "patois.metadata" $part | nindent 2 }}
spec:
  replicas: {{ $worker.replicas }}
  # New pods need the old ones' GPUs. Gangs save as they stop, so no step is lost.
  strategy: { type: Recreate }
  selector:
    matchLabels:
      {{- include "patois.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "patois.selector" $part | nindent 8 }}
    spec:
      {{- include "patois.pod" $part | nindent 6 }}
      terminationGracePeriodSeconds: {{ $worker.terminationGracePeriodSeconds }}
      {{- with $worker.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: worker
          {{- include "patois.container" $part | nindent 10 }}
          args:
            - worker
            - --coordinator={{ include "patois.coordinators" . }}
            - --credentials=/secrets/patois/worker.json
            - --name=$(POD_NAME)
            - --advertise=$(POD_IP)
            - --http=0.0.0.0:7702
            # Named, so that a pod that cannot see its GPUs fails, and does not train on the CPU.
            - --devices={{ until (int $worker.gpus) | join "," | default "cpu" }}
            - --cache=/cache/storage
            - --cache-size={{ $worker.cacheSize }}
            - --log-format={{ .Values.logFormat }}
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            {{- range $name, $value := $worker.env }}
            - { name: {{ quote $name }}, value: {{ include "patois.text" $value }} }
            {{- end }}
          {{- with .Values.storage.secret }}
          envFrom: [{ secretRef: { name: {{ quote . }} } }]
          {{- end }}
          ports:
            - { name: metrics, containerPort: 7702 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          # Not /readyz: a gang trains on while there is no coordinator.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources: {{ toJson $resources }}
          volumeMounts:
            - { name: credentials, mountPath: /secrets/patois, readOnly: true }
            - { name: shared-memory, mountPath: /dev/shm }
            - { name: cache, mountPath: /cache }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.storage.claim }}
            - { name: storage, mountPath: /storage }
            {{- end }}
      volumes:
        - name: credentials
          secret:
            secretName: {{ quote .Values.credentialsSecret }}
            items: [{ key: worker.json, path: worker.json }]
        - { name: shared-memory, emptyDir: { medium: Memory, sizeLimit: {{ quote $worker.sharedMemory }} } }
        - { name: cache, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- with .Values.storage.claim }}
        - { name: storage, persistentVolumeClaim: { claimName: {{ quote . }} } }
        {{- end }}
