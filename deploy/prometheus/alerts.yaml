# Alerts for readygate. The runbook has an entry for each.
# They rest on gauges: a timeout at boot comes before the first scrape, so
# increase() over a counter would never see it.
groups:
  # The daemon traces closed gates, held units and timeouts to their root causes,
  # and each raises one alert.
  - name: readygate
    rules:
      - alert: ReadygateWaitTimedOut
        expr: readygate_root_cause_timed_out == 1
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
        expr: readygate_root_cause_timed_out == 0 and ignoring (gate, check) readygate:unit_held:15m
        labels: {severity: critical}
        annotations:
          summary: >-
            Gate {{ $labels.gate }} has held {{ $labels.unit }} on {{ $labels.instance }} for 15 minutes
            {{- with $labels.check }}: its check {{ . }} fails{{ end }}.
          action: "readygate status {{ $labels.gate }}"
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateunitheldtoolong

      # It looks back, or a need that closes now and then would hide a gate that is closed for good.
      # It leaves a failing provider, an alarm of etcd and wrong data to their own alerts.
      - alert: ReadygateGateClosed
        expr: |
          readygate_gate_open == 0
          and ignoring (check, unit) (
            readygate_root_cause
            or sum without (check, unit) (count_over_time(readygate_root_cause[5m])) > count_over_time(readygate_gate_open[5m]) / 2
          )
          unless ignoring (unit) (readygate_gate_provider and ignoring (gate) readygate_unit_failures >= 3)
          unless ignoring (check, kind) (
            readygate_check_passing{kind=~"etcd|etcd_data"} == 0
            and ignoring (gate, check, kind, alarm) (readygate_cluster_alarm == 1 or readygate_etcd_on_wrong_data == 1)
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Gate {{ $labels.gate }} on {{ $labels.instance }} is closed, so its units could not restart."
          action: "readygate status {{ $labels.gate }}"
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygategateclosed

      # Failures count until a unit has stayed up, so an open gate that it provides is the first sign of a mend.
      # It has no "for", which would begin again whenever the unit worked between two crashes.
      - alert: ReadygateServiceFailing
        expr: |
          readygate_unit_failures >= 3 and readygate_unit_failures offset 2m >= 3
          unless ignoring (gate) (readygate_gate_provider and ignoring (unit) readygate_gate_open == 1)
          unless ignoring (gate) (readygate_unit_held == 1 and ignoring (unit) readygate_gate_open == 0)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.unit }} on {{ $labels.instance }} was released, and keeps failing."
          action: >-
            {{ if match "^pod/" $labels.unit }}tail -n 20 /var/log/pods/*_{{ reReplaceAll "^pod/" "" $labels.unit }}-*/*/*.log
            {{- else }}journalctl -b -u {{ $labels.unit }}{{ end }}
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateservicefailing

      - alert: ReadygateEtcdOnWrongData
        expr: readygate_etcd_on_wrong_data == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "etcd on {{ $labels.instance }} is not running on its own data. A restart may drop what it has written."
          action: readygate status
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateetcdonwrongdata

      - alert: ReadygateNextStartUnsafe
        expr: readygate_notes{kind="danger"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The next start of {{ $labels.unit }} on {{ $labels.instance }} will fail, or destroy something."
          action: readygate status
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatenextstartunsafe

      - alert: ReadygateRestartNeeded
        expr: readygate_restart_needed == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.unit }} on {{ $labels.instance }} still runs on a file that has since been replaced."
          action: "readygate guard {{ $labels.unit }} --restart"
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygaterestartneeded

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

  # These join the views of the masters that give the same id of etcd's cluster.
  - name: readygate-cluster
    interval: 10s
    rules:
      # A master that has never seen its cluster has no id.
      - record: readygate:master
        expr: readygate_cluster_info or ignoring (cluster_id) (readygate_cluster_voters >= bool 0)
      - record: readygate:cluster_has_quorum
        expr: readygate_cluster_has_quorum * ignoring (cluster_id) group_left (cluster_id) readygate:master
      - record: readygate:cluster_split
        expr: readygate_cluster_split * ignoring (cluster_id) group_left (cluster_id) readygate:master
      - record: readygate:cluster_alarm
        expr: readygate_cluster_alarm * ignoring (cluster_id, alarm) group_left (cluster_id) readygate:master
      - record: readygate:cluster_spare_members
        expr: readygate_cluster_spare_members * ignoring (cluster_id) group_left (cluster_id) readygate:master
      - record: readygate:cluster_ready_apiservers
        expr: readygate_cluster_ready_apiservers * ignoring (cluster_id) group_left (cluster_id) readygate:master

      # 1 for each cluster that has none of the three troubles which page.
      - record: readygate:cluster_works
        expr: |
          max without (instance) (readygate:cluster_has_quorum) == 1
          unless max without (instance) (readygate:cluster_split) == 1
          unless max without (instance, alarm) (readygate:cluster_alarm) == 1

      # Even with a scrape a minute, this fires within 2 minutes of the loss.
      # A master with no id may be about to join any cluster, so it pages only if no other has a quorum.
      - alert: ReadygateQuorumLost
        expr: |
          max without (instance) (readygate:cluster_has_quorum) == 0
          unless max without (instance) (readygate:cluster_split) == 1
          unless max without (instance) (readygate_cluster_has_quorum) == 1
        for: 20s
        labels: {severity: critical}
        annotations:
          summary: "No master finds a quorum of etcd{{ with $labels.cluster_id }} cluster {{ . }}{{ end }}."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatequorumlost

      - alert: ReadygateClusterSplit
        expr: max without (instance) (readygate:cluster_split) == 1
        for: 20s
        labels: {severity: critical}
        annotations:
          summary: "The members of etcd are not of one cluster with one leader."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateclustersplit

      - alert: ReadygateEtcdAlarm
        expr: max without (instance) (readygate:cluster_alarm) == 1
        for: 20s
        labels: {severity: critical}
        annotations:
          summary: >-
            etcd has the alarm {{ $labels.alarm }}:
            {{ if eq $labels.alarm "NOSPACE" }}its database is full{{ else }}the data of its members differs{{ end }}, and it refuses writes.
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateetcdalarm

      # A rolling reboot leaves none for a while, and one or two members never have one.
      - alert: ReadygateNoMemberToSpare
        expr: |
          min without (instance) (
            readygate:cluster_spare_members == 0 and readygate:cluster_has_quorum == 1 and ignoring (cluster_id) readygate_cluster_voters > 2
          ) and readygate:cluster_works
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "etcd has had no member to spare for 15 minutes. Restart no master."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatenomembertospare

      - alert: ReadygateLastAPIServer
        expr: |
          max without (instance) (readygate:cluster_ready_apiservers and ignoring (cluster_id) readygate_cluster_apiservers > 1) < 2
          and readygate:cluster_works
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 1.0 }}Only one{{ else }}No{{ end }} apiserver is ready. Restart no master."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatelastapiserver

      - alert: ReadygateOwnMemberDown
        expr: |
          (readygate:master and ignoring (cluster_id) readygate_cluster_own_member_up == 0)
          and ignoring (instance) max without (instance) (readygate:cluster_has_quorum) == 1
          unless ignoring (instance) max without (instance, alarm) (readygate:cluster_alarm) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The etcd member on {{ $labels.instance }} is down, cut off or removed."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateownmemberdown

      # The other masters report one that never comes back.
      - alert: ReadygateGuardExpired
        expr: |
          max without (instance) (
            (readygate_guard_overdue == 1 or time() - readygate_last_guard_expiry_timestamp_seconds < 900)
            * ignoring (cluster_id, target) group_left (cluster_id) readygate:master
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} did not come back in time from a guarded restart."
          action: readygate status --cluster
          runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateguardexpired
