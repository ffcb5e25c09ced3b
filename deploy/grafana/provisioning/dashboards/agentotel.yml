apiVersion: 1
providers:
  - name: agentotel
    type: file
    options:
      path: /etc/agentotel/dashboards
