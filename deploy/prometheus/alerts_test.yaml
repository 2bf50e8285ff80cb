# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a timeout fires on the very first scrape, and ends when it is met
    interval: 1m
    input_series:
      - {series: 'readygate_gate_timed_out{instance="m0",gate="certs"}', values: '_ 1x4 0x5'}
      - {series: 'readygate_gate_timed_out{instance="m0",gate="etcd"}', values: '_ 0x10'}
    alert_rule_test:
      - {alertname: ReadygateWaitTimedOut, eval_time: 0m, exp_alerts: []}
      - alertname: ReadygateWaitTimedOut
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: m0, gate: certs}
            exp_annotations:
              summary: A wait for certs timed out on m0 and is still unmet.
              action: readygate status --unmet
      - {alertname: ReadygateWaitTimedOut, eval_time: 7m, exp_alerts: []}

  - name: a long hold fires, and a slow boot does not
    interval: 1m
    input_series:
      - {series: 'readygate_unit_held{instance="m0",gate="certs",unit="etcd.service"}', values: '1x20 0x5'}
      - {series: 'readygate_unit_held{instance="m1",gate="certs",unit="etcd.service"}', values: '1x10 0x15'}
    alert_rule_test:
      - {alertname: ReadygateUnitHeldTooLong, eval_time: 14m, exp_alerts: []}
      - alertname: ReadygateUnitHeldTooLong
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, instance: m0, gate: certs, unit: etcd.service}
            exp_annotations:
              summary: Gate certs has held etcd.service on m0 for 15 minutes.
              action: readygate status certs
      - {alertname: ReadygateUnitHeldTooLong, eval_time: 22m, exp_alerts: []}

  - name: a gate that stays closed fires, and one that closes briefly does not
    interval: 1m
    input_series:
      - {series: 'readygate_gate_open{instance="m0",gate="etcd"}', values: '0x15 1x5'}
      - {series: 'readygate_gate_open{instance="m1",gate="etcd"}', values: '0x5 1 0x5 1x8'}
    alert_rule_test:
      - {alertname: ReadygateGateClosed, eval_time: 9m, exp_alerts: []}
      - alertname: ReadygateGateClosed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, gate: etcd}
            exp_annotations:
              summary: Gate etcd on m0 is closed, so its units could not restart.
              action: readygate status etcd
      - {alertname: ReadygateGateClosed, eval_time: 17m, exp_alerts: []}

  - name: a bypass fires for as long as it lasts
    interval: 1m
    input_series:
      - {series: 'readygate_gate_bypassed{instance="m0",gate="etcd"}', values: '0 1x3 0x3'}
    alert_rule_test:
      - {alertname: ReadygateBypassActive, eval_time: 0m, exp_alerts: []}
      - alertname: ReadygateBypassActive
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, gate: etcd}
            exp_annotations:
              summary: Gate etcd on m0 is bypassed and holds nothing.
              action: readygate status etcd
      - {alertname: ReadygateBypassActive, eval_time: 6m, exp_alerts: []}

  - name: a certificate that has 30 days left at minute 10 fires until it is renewed
    interval: 1m
    input_series:
      - {series: 'readygate_certificate_expiry_timestamp_seconds{instance="m0",path="/pki/etcd.crt"}', values: '2592600x30 31536000x5'}
      - {series: 'readygate_certificate_expiry_timestamp_seconds{instance="m0",path="/pki/ca.crt"}', values: '315360000x36'}
    alert_rule_test:
      - {alertname: ReadygateCertificateExpiring, eval_time: 24m, exp_alerts: []}
      - alertname: ReadygateCertificateExpiring
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, path: /pki/etcd.crt}
            exp_annotations:
              summary: /pki/etcd.crt on m0 has expired or will within 30 days.
              action: Renew it.
      - {alertname: ReadygateCertificateExpiring, eval_time: 32m, exp_alerts: []}

  - name: a bad config fires, and a slip that is mended at once does not
    interval: 1m
    input_series:
      - {series: 'readygate_config_last_reload_successful{instance="m0"}', values: '0x10 1x3'}
      - {series: 'readygate_config_last_reload_successful{instance="m1"}', values: '1 0x2 1x10'}
    alert_rule_test:
      - {alertname: ReadygateConfigReloadFailed, eval_time: 4m, exp_alerts: []}
      - alertname: ReadygateConfigReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0}
            exp_annotations:
              summary: The config on m0 is invalid and is not in use.
              action: readygate validate
      - {alertname: ReadygateConfigReloadFailed, eval_time: 12m, exp_alerts: []}

  - name: a fallback from before the first scrape fires for an hour
    interval: 1m
    input_series:
      - {series: 'readygate_last_fallback_timestamp_seconds{instance="m0",reason="no_daemon"}', values: '_x10 60x70'}
    alert_rule_test:
      - {alertname: ReadygateFallbackTaken, eval_time: 9m, exp_alerts: []}
      - alertname: ReadygateFallbackTaken
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, reason: no_daemon}
            exp_annotations:
              summary: readygate on m0 took the fallback no_daemon in the last hour.
              action: readygate history
      - {alertname: ReadygateFallbackTaken, eval_time: 62m, exp_alerts: []}

  - name: only readygate's own job counts as down
    interval: 1m
    input_series:
      - {series: 'up{instance="m0",job="readygate"}', values: '0x10 1x3'}
      - {series: 'up{instance="m0",job="other"}', values: '0x14'}
    alert_rule_test:
      - {alertname: ReadygateDown, eval_time: 4m, exp_alerts: []}
      - alertname: ReadygateDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, job: readygate}
            exp_annotations:
              summary: readygate on m0 cannot be scraped.
              action: systemctl status readygate
      - {alertname: ReadygateDown, eval_time: 12m, exp_alerts: []}
