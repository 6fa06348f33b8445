# prometheus --config.file=deploy/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  # A finished run waits for one more scrape, so a short interval also lets it exit sooner.
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # evaluator run JOB --metrics-port 9464. The driver is the only target, however many nodes there are.
  - job_name: evaluator
    static_configs:
      - targets: ["127.0.0.1:9464"]  # for rayjob.yaml, evaluator-metrics.NAMESPACE.svc:9464

  # evaluator run JOB --metrics-push http://127.0.0.1:9091
  - job_name: pushgateway
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9091"]
