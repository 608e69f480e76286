# The least that Prometheus needs to watch oopswatch. Merge it into your own configuration.
rule_files:
  - rules.yml

scrape_configs:
  - job_name: oopswatch
    static_configs:
      - targets: ["127.0.0.1:9797"]
