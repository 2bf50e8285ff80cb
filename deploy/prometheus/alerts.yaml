# Alerts for readygate. The runbook has an entry for each.
# They rest on gauges: a timeout at boot comes before the first scrape, so
# increase() over a counter would never see it.
groups:
  # The daemon traces closed gates, held units and timeouts to their root causes,
  # and each raises one alert. After each "or" stands the rule for an older daemon.
  - name: readygate
    rules:
      - alert: ReadygateWaitTimedOut
        expr: |
          readygate_root_cause_timed_out == 1
          or (readygate_gate_timed_out == 1 unless ignoring (gate, check, unit) readygate_root_cause)
        labels: {severity: critical}
        annotations:
          summary: >-
            A wait timed out on {{ $labels.instance }} because of gate {{ $labels.gate }}
            {{- with $labels.check }}, whose check {{ . }} fails{{ end }}.
            {{- with $labels.unit }} {{ . }} is held.{{ end }}
          action: readygate status --unmet
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatewaittimedout

      - record: readygate:unit_held:15m
        expr: min_over_time(readygate_unit_held[15m]) == 1 and readygate_unit_held == 1 and readygate_unit_held offset 15m == 1

      # It has no "for", which would begin again whenever another check became the cause.
      - alert: ReadygateUnitHeldTooLong
        expr: |
          (readygate_root_cause_timed_out == 0 and ignoring (gate, check) readygate:unit_held:15m)
          or (readygate:unit_held:15m unless ignoring (gate, check, unit) readygate_root_cause)
        labels: {severity: critical}
        annotations:
          summary: >-
            Gate {{ $labels.gate }} has held {{ $labels.unit }} on {{ $labels.instance }} for 15 minutes
            {{- with $labels.check }}: its check {{ . }} fails{{ end }}.
          action: "readygate status {{ $labels.gate }}"
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateunitheldtoolong

      # It looks back, or a need that closes now and then would hide a gate that is closed for good.
      - alert: ReadygateGateClosed
        expr: |
          (readygate_gate_open == 0 and ignoring (check, unit) max_over_time(readygate_root_cause[5m]))
          or (readygate_gate_open == 0 unless ignoring (gate, check, unit) readygate_root_cause)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Gate {{ $labels.gate }} on {{ $labels.instance }} is closed, so its units could not restart."
          action: "readygate status {{ $labels.gate }}"
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygategateclosed

      - alert: ReadygateServiceFailing
        expr: readygate_unit_failures >= 3
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.unit }} on {{ $labels.instance }} was released, and keeps failing."
          action: "journalctl -b -u {{ $labels.unit }}"
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateservicefailing

      - alert: ReadygateHoldNotInForce
        expr: readygate_hold_enforced == 0 unless ignoring (unit) readygate_gate_observed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.unit }} on {{ $labels.instance }} would start without waiting for gate {{ $labels.gate }}."
          action: readygate units sync
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateholdnotinforce

      - alert: ReadygateStartedUnheld
        expr: time() - readygate_last_unheld_start_timestamp_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.unit }} on {{ $labels.instance }} started in the last hour without waiting for its gates."
          action: readygate history
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatestartedunheld

      - alert: ReadygateBypassActive
        expr: readygate_gate_bypassed == 1
        labels: {severity: warning}
        annotations:
          summary: "Gate {{ $labels.gate }} on {{ $labels.instance }} is bypassed and holds nothing."
          action: "readygate status {{ $labels.gate }}"
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatebypassactive

      - alert: ReadygateCertificateExpiring
        expr: readygate_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} has expired or will within 30 days."
          action: Renew it.
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatecertificateexpiring

      - alert: ReadygateConfigReloadFailed
        expr: readygate_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The config on {{ $labels.instance }} is invalid and is not in use."
          action: readygate validate
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateconfigreloadfailed

      - alert: ReadygateFallbackTaken
        expr: time() - readygate_last_fallback_timestamp_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "readygate on {{ $labels.instance }} took the fallback {{ $labels.reason }} in the last hour."
          action: readygate history
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatefallbacktaken

      - alert: ReadygateDown
        expr: up{job="readygate"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "readygate on {{ $labels.instance }} cannot be scraped."
          action: systemctl status readygate
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatedown

  # These join the masters' views. If one Prometheus scrapes several clusters,
  # give each a label of its own, or a healthy one hides another's lost quorum.
  - name: readygate-cluster
    interval: 10s
    rules:
      # Even with a scrape a minute, this fires within 2 minutes of the loss.
      - alert: ReadygateQuorumLost
        expr: |
          max without (instance) (readygate_cluster_has_quorum) == 0
          unless max without (instance) (readygate_cluster_split) == 1
        for: 20s
        labels: {severity: critical}
        annotations:
          summary: "No master finds a quorum of etcd."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatequorumlost

      - alert: ReadygateClusterSplit
        expr: max without (instance) (readygate_cluster_split) == 1
        for: 20s
        labels: {severity: critical}
        annotations:
          summary: "The members of etcd are not of one cluster with one leader."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateclustersplit

      # A rolling reboot leaves none for a while, and one or two members never have one.
      - alert: ReadygateNoMemberToSpare
        expr: |
          min without (instance) (
            readygate_cluster_spare_members == 0 and readygate_cluster_voters > 2 and readygate_cluster_has_quorum == 1
          ) unless max without (instance) (readygate_cluster_split) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "etcd has had no member to spare for 15 minutes. Restart no master."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatenomembertospare

      - alert: ReadygateOwnMemberDown
        expr: |
          readygate_cluster_own_member_up == 0
          and ignoring (instance) max without (instance) (readygate_cluster_has_quorum) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The etcd member on {{ $labels.instance }} is down or cut off."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateownmemberdown
