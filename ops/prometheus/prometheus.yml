# Scrapes a cluster that has credentials. Put in your coordinators' --http addresses, and the paths of ca.pem and
# reader.token from `patois credentials`. Without credentials, use http and drop `tls_config` and `authorization`.

global:
  # At most 15s: an ended job's last figures stay for 20 s.
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files: [rules.yml]

# Without an Alertmanager, alerts show only in Prometheus and on the cluster's dashboard.
# alerting:
#   alertmanagers:
#     - static_configs: [{ targets: ["alertmanager:9093"] }]

scrape_configs:
  # Standbys too, since any of them may lead next.
  - job_name: patois-coordinator
    scheme: https
    tls_config: &tls
      ca_file: /etc/patois/ca.pem
      # The certificate has this name whatever the address.
      server_name: patois
    authorization: &reader
      # Prometheus 2.42 has no default for this in discovery.
      type: Bearer
      credentials_file: /etc/patois/reader.token
    static_configs:
      - targets: ["coordinator-1:7701", "coordinator-2:7701"]

  # The leader lists the workers that have --http, and gives each the label `worker`. They serve plain HTTP.
  - job_name: patois-worker
    http_sd_configs:
      - url: https://coordinator-1:7701/discovery
        refresh_interval: 10s
        tls_config: *tls
        authorization: *reader
      - url: https://coordinator-2:7701/discovery
        refresh_interval: 10s
        tls_config: *tls
        authorization: *reader
