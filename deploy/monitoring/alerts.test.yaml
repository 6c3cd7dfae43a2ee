# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy server raises nothing
    interval: 1m
    input_series:
      - {series: 'tenure_policies{mode="Enforce"}', values: 1x90}
      - {series: 'tenure_reload_failing{source="policies"}', values: 0x90}
      - {series: tenure_certificate_expiry_timestamp_seconds, values: 31536000x90}
      - {series: tenure_audit_records_lost_total, values: 0x90}
      - {series: 'tenure_decisions_total{policy="p",mode="Warn",verdict="Deny",reason="Claimed"}', values: 0+1x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 90m, exp_samples: []}
  - name: every fault raises its alert
    interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="p.validate.tenure.dev"}', values: 0+1x90}
      - {series: 'tenure_reload_failing{source="policies"}', values: 1x90}
      - {series: tenure_certificate_expiry_timestamp_seconds, values: 86400x90}
      - {series: tenure_audit_records_lost_total, values: 0+1x90}
      - {series: tenure_watch_errors_total, values: 0+1x90}
      - {series: 'tenure_decisions_total{policy="p",mode="Enforce",verdict="Deny",reason="Undecided"}', values: 0+1x90}
      - {series: 'tenure_review_duration_seconds_bucket{le="1.6384"}', values: 0+1x90}
      - {series: 'tenure_review_duration_seconds_bucket{le="+Inf"}', values: 0+1x90}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: [{labels: "{}", value: 9}]
