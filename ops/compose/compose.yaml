# A whole cluster on one machine, with a worker on the CPU; compose.gpu.yaml gives it the GPUs. Run init.sh first.
name: patois

x-service: &service
  user: ${PATOIS_USER:?run init.sh first}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-coordinator: &coordinator
  <<: *service
  image: patois-coordinator
  # The etcd service builds it.
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  depends_on: [etcd]
  command:
    - coordinator
    - --root=/storage
    - --listen=0.0.0.0:7700
    - --http=0.0.0.0:7701
    - --credentials=/run/secrets/coordinator.json
    - --etcd=https://etcd:2379
    - --etcd-ca=/run/secrets/etcd.pem
    - --etcd-cert=/run/secrets/etcd.pem
    - --etcd-key=/run/secrets/etcd.key
  secrets: [coordinator.json, etcd.pem, etcd.key]
  volumes: [./state/storage:/storage]
  networks: [default, etcd]

services:
  etcd:
    <<: *service
    image: patois-coordinator
    build: { context: ../.., dockerfile: ops/Dockerfile, target: coordinator }
    pull_policy: build
    read_only: true
    entrypoint: [etcd]
    command:
      - --data-dir=/data/etcd
      - --listen-client-urls=https://0.0.0.0:2379
      - --advertise-client-urls=https://etcd:2379
      - --client-cert-auth
      - --trusted-ca-file=/run/secrets/etcd.pem
      - --cert-file=/run/secrets/etcd.pem
      - --key-file=/run/secrets/etcd.key
      - --enable-grpc-gateway=false
    secrets: [etcd.pem, etcd.key]
    volumes: [./state/etcd:/data]
    networks: [etcd]

  coordinator-1:
    <<: *coordinator
    ports: ["127.0.0.1:7700:7700", "127.0.0.1:7701:7701"]

  coordinator-2:
    <<: *coordinator
    ports: ["127.0.0.1:7710:7700", "127.0.0.1:7711:7701"]

  worker:
    <<: *service
    image: patois-worker
    build: { context: ../.., dockerfile: ops/Dockerfile, target: worker }
    pull_policy: build
    read_only: true
    tmpfs: [/tmp]
    command:
      - worker
      - --coordinator=coordinator-1:7700,coordinator-2:7700
      - --credentials=/run/secrets/worker.json
      - --name=worker
      - --advertise=worker
      - --http=0.0.0.0:7702
      - --cache=/tmp/cache
    secrets: [worker.json]
    volumes: [./state/storage:/storage]
    # A worker takes up to 23 s to save.
    stop_grace_period: 30s

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.4
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    secrets:
      - { source: ca.pem, target: /etc/patois/ca.pem }
      - { source: reader.token, target: /etc/patois/reader.token }
    # It asks for no password, so only Grafana reaches it.
    volumes: [../prometheus:/etc/prometheus:ro, ./state/prometheus:/prometheus]

  grafana:
    <<: *service
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana.password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    secrets: [grafana.password]
    volumes:
      - ./state/grafana:/var/lib/grafana
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
    ports: ["127.0.0.1:3000:3000"]

networks:
  etcd: { internal: true }

secrets:
  ca.pem: { file: state/secrets/ca.pem }
  coordinator.json: { file: state/secrets/coordinator.json }
  worker.json: { file: state/secrets/worker.json }
  reader.token: { file: state/secrets/reader.token }
  etcd.pem: { file: state/secrets/etcd.pem }
  etcd.key: { file: state/secrets/etcd.key }
  grafana.password: { file: state/secrets/grafana.password }
