image:
  # Required: where you pushed the two images of ops/Dockerfile, without a tag.
  coordinator: ""
  worker: ""
  # The chart's appVersion by default. Both images have it, since a coordinator refuses a worker of another version.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret with coordinator.json, worker.json, ca.pem and reader.token from `patois credentials`.
credentialsSecret: patois-credentials

# Required: either a bucket or a claim.
storage:
  # s3://BUCKET/PREFIX
  bucket: ""
  # A Secret whose keys become variables: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, AWS_ENDPOINT.
  secret: ""
  # A PersistentVolumeClaim with ReadWriteMany.
  claim: ""

# An existing one, for instance with a role that may use the bucket.
serviceAccountName: ""
logFormat: json

coordinator:
  replicas: 2
  maxUpload: 64GiB
  # Of the Service that each coordinator has. LoadBalancer or NodePort lets users in from outside, over TLS and by token.
  serviceType: ClusterIP
  resources:
    requests: { cpu: 500m, memory: 512Mi }
  nodeSelector: {}
  tolerations: []

worker:
  replicas: 2
  # For each pod, which has a trainer for each. A pod with all of a node's GPUs lets NCCL use their direct links.
  # With 0, a pod has one trainer on the CPU.
  gpus: 1
  # For NCCL. What is used of it counts as the pod's memory.
  sharedMemory: 8Gi
  # Copies of what lies in the bucket, on the node's disk.
  cacheSize: 100GiB
  # A worker takes up to 23 s to save.
  terminationGracePeriodSeconds: 60
  resources:
    requests: { cpu: "4", memory: 16Gi }
  # Variables, such as NCCL_DEBUG: INFO
  env: {}
  runtimeClassName: ""
  nodeSelector: {}
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }

etcd:
  # 1, 3 or 5. These three cannot be changed after installing.
  replicas: 3
  size: 4Gi
  storageClassName: ""
  # A Secret with etcd.pem and etcd.key from ops/etcd-certificate.sh. Without one, `helm install` makes it, and
  # `helm upgrade` keeps it; tools that use `helm template` would make a new one each time, and need this.
  secret: ""
  resources:
    requests: { cpu: 200m, memory: 512Mi }
  nodeSelector: {}
  tolerations: []

# Only coordinators reach etcd, and only workers reach the trainers, whose traffic has no password or encryption.
networkPolicy:
  enabled: true
  # Pods here may read the workers' metrics.
  monitoringNamespace: monitoring

# ServiceMonitors and a PrometheusRule for the Prometheus Operator, and dashboards for Grafana's sidecar.
monitoring:
  enabled: false
  # What your Prometheus selects them by, such as release: kube-prometheus-stack
  labels: {}
