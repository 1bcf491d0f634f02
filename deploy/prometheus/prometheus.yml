# For compose.yaml. The rules and the dashboard take each job to be the replicas of one worker.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: streamnb
    dns_sd_configs:
      - { names: [worker], type: A, port: 9464 }
