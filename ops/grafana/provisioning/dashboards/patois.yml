apiVersion: 1
providers:
  - name: patois
    type: file
    folder: Patois
    options:
      path: /var/lib/grafana/dashboards
