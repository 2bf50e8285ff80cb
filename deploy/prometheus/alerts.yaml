# Alerts for readygate. docs/runbook.md has an entry for each.
# They rest on gauges: a timeout at boot comes before the first scrape, so
# increase() over a counter would never see it.
groups:
  - name: readygate
    rules:
      - alert: ReadygateWaitTimedOut
        expr: readygate_gate_timed_out == 1
        labels: {severity: critical}
        annotations:
          summary: "A wait for {{ $labels.gate }} timed out on {{ $labels.instance }} and is still unmet."
          action: readygate status --unmet

      - alert: ReadygateUnitHeldTooLong
        expr: readygate_unit_held == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Gate {{ $labels.gate }} has held {{ $labels.unit }} on {{ $labels.instance }} for 15 minutes."
          action: "readygate status {{ $labels.gate }}"

      - alert: ReadygateGateClosed
        expr: readygate_gate_open == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Gate {{ $labels.gate }} on {{ $labels.instance }} is closed, so its units could not restart."
          action: "readygate status {{ $labels.gate }}"

      - alert: ReadygateBypassActive
        expr: readygate_gate_bypassed == 1
        labels: {severity: warning}
        annotations:
          summary: "Gate {{ $labels.gate }} on {{ $labels.instance }} is bypassed and holds nothing."
          action: "readygate status {{ $labels.gate }}"

      - alert: ReadygateCertificateExpiring
        expr: readygate_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} has expired or will within 30 days."
          action: Renew it.

      - alert: ReadygateConfigReloadFailed
        expr: readygate_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The config on {{ $labels.instance }} is invalid and is not in use."
          action: readygate validate

      - alert: ReadygateFallbackTaken
        expr: time() - readygate_last_fallback_timestamp_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "readygate on {{ $labels.instance }} took the fallback {{ $labels.reason }} in the last hour."
          action: readygate history

      - alert: ReadygateDown
        expr: up{job="readygate"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "readygate on {{ $labels.instance }} cannot be scraped."
          action: systemctl status readygate
