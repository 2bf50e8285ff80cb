# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 30s

tests:
  - name: a timeout fires on the very first scrape, and ends when it is met
    interval: 1m
    input_series:
      - {series: 'readygate_root_cause_timed_out{instance="m0",gate="certs"}', values: '_ 1x4 0x5'}
    alert_rule_test:
      - {alertname: ReadygateWaitTimedOut, eval_time: 0m, exp_alerts: []}
      - alertname: ReadygateWaitTimedOut
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: m0, gate: certs}
            exp_annotations:
              summary: "A wait timed out on m0 because of gate certs."
              action: readygate status --unmet
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatewaittimedout
      - {alertname: ReadygateWaitTimedOut, eval_time: 7m, exp_alerts: []}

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
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatebypassactive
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
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatecertificateexpiring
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
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateconfigreloadfailed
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
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatefallbacktaken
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
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatedown
      - {alertname: ReadygateDown, eval_time: 12m, exp_alerts: []}

  - name: one bad file is one critical alert, before and after its timeout, and its symptoms are quiet
    interval: 1m
    input_series:
      - {series: 'readygate_root_cause{instance="m0",gate="certs",check="file:/key",unit="etcd.service"}', values: '1x30'}
      - {series: 'readygate_root_cause_timed_out{instance="m0",gate="certs",check="file:/key",unit="etcd.service"}', values: '0x19 1x10'}
      - {series: 'readygate_gate_open{instance="m0",gate="certs"}', values: '0x30'}
      - {series: 'readygate_gate_open{instance="m0",gate="etcd"}', values: '0x30'}
      - {series: 'readygate_gate_timed_out{instance="m0",gate="etcd"}', values: '0x19 1x10'}
      - {series: 'readygate_unit_held{instance="m0",gate="certs",unit="etcd.service"}', values: '1x30'}
      - {series: 'readygate_unit_held{instance="m0",gate="etcd",unit="api.service"}', values: '1x30'}
    alert_rule_test:
      - {alertname: ReadygateUnitHeldTooLong, eval_time: 14m, exp_alerts: []}
      - alertname: ReadygateUnitHeldTooLong
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, instance: m0, gate: certs, check: "file:/key", unit: etcd.service}
            exp_annotations:
              summary: "Gate certs has held etcd.service on m0 for 15 minutes: its check file:/key fails."
              action: readygate status certs
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateunitheldtoolong
      - {alertname: ReadygateWaitTimedOut, eval_time: 16m, exp_alerts: []}
      - alertname: ReadygateWaitTimedOut
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical, instance: m0, gate: certs, check: "file:/key", unit: etcd.service}
            exp_annotations:
              summary: A wait timed out on m0 because of gate certs, whose check file:/key fails. etcd.service is held.
              action: readygate status --unmet
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatewaittimedout
      - {alertname: ReadygateUnitHeldTooLong, eval_time: 21m, exp_alerts: []}
      - alertname: ReadygateGateClosed
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, gate: certs}
            exp_annotations:
              summary: Gate certs on m0 is closed, so its units could not restart.
              action: readygate status certs
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygategateclosed

  - name: a long hold fires though its cause has changed
    interval: 1m
    input_series:
      - {series: 'readygate_root_cause{instance="m0",gate="certs",check="file:/crt",unit="etcd.service"}', values: '1x9 stale'}
      - {series: 'readygate_root_cause_timed_out{instance="m0",gate="certs",check="file:/crt",unit="etcd.service"}', values: '0x9 stale'}
      - {series: 'readygate_root_cause{instance="m0",gate="certs",check="file:/key",unit="etcd.service"}', values: '_x10 1x10'}
      - {series: 'readygate_root_cause_timed_out{instance="m0",gate="certs",check="file:/key",unit="etcd.service"}', values: '_x10 0x10'}
      - {series: 'readygate_unit_held{instance="m0",gate="certs",unit="etcd.service"}', values: '1x20'}
    alert_rule_test:
      - alertname: ReadygateUnitHeldTooLong
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, instance: m0, gate: certs, check: "file:/key", unit: etcd.service}
            exp_annotations:
              summary: "Gate certs has held etcd.service on m0 for 15 minutes: its check file:/key fails."
              action: readygate status certs
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateunitheldtoolong

  - name: a gate that is closed for good fires though its need flaps, and one that only closed first does not
    interval: 1m
    input_series:
      - {series: 'readygate_gate_open{instance="m0",gate="api"}', values: '0x12'}
      - {series: 'readygate_root_cause{instance="m0",gate="api",check="apiserver"}', values: '1x5 stale 1x5'}
      - {series: 'readygate_root_cause{instance="m0",gate="etcd",check="etcd"}', values: '_x6 1 stale'}
      - {series: 'readygate_gate_open{instance="m1",gate="api"}', values: '0x12'}
      - {series: 'readygate_root_cause{instance="m1",gate="api",check="apiserver"}', values: '1 stale'}
      - {series: 'readygate_root_cause{instance="m1",gate="etcd",check="etcd"}', values: '_ 1x11'}
    alert_rule_test:
      - alertname: ReadygateGateClosed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, gate: api}
            exp_annotations:
              summary: Gate api on m0 is closed, so its units could not restart.
              action: readygate status api
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygategateclosed

  - name: a service that keeps failing fires, and one that stumbles does not
    interval: 1m
    input_series:
      - {series: 'readygate_unit_failures{instance="m0",unit="etcd.service"}', values: '0+2x6 0'}
      - {series: 'readygate_unit_failures{instance="m1",unit="etcd.service"}', values: '0 1 2 3 0x4'}
    alert_rule_test:
      - alertname: ReadygateServiceFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, unit: etcd.service}
            exp_annotations:
              summary: etcd.service on m0 was released, and keeps failing.
              action: journalctl -b -u etcd.service
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateservicefailing
      - {alertname: ReadygateServiceFailing, eval_time: 7m, exp_alerts: []}

  - name: a missing hold fires, and one that is observed on purpose does not
    interval: 1m
    input_series:
      - {series: 'readygate_hold_enforced{instance="m0",gate="a",unit="a.service"}', values: '0x6 1'}
      - {series: 'readygate_hold_enforced{instance="m0",gate="b",unit="b.service"}', values: '0x7'}
      - {series: 'readygate_gate_observed{instance="m0",gate="a"}', values: '0x7'}
      - {series: 'readygate_gate_observed{instance="m0",gate="b"}', values: '1x7'}
    alert_rule_test:
      - alertname: ReadygateHoldNotInForce
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, gate: a, unit: a.service}
            exp_annotations:
              summary: a.service on m0 would start without waiting for gate a.
              action: readygate units sync
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateholdnotinforce
      - {alertname: ReadygateHoldNotInForce, eval_time: 7m, exp_alerts: []}

  - name: a pod that started unheld fires for an hour
    interval: 1m
    input_series:
      - {series: 'readygate_last_unheld_start_timestamp_seconds{instance="m0",unit="pod/etcd"}', values: '_x10 60x70'}
    alert_rule_test:
      - alertname: ReadygateStartedUnheld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, unit: pod/etcd}
            exp_annotations:
              summary: pod/etcd on m0 started in the last hour without waiting for its gates.
              action: readygate history
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatestartedunheld
      - {alertname: ReadygateStartedUnheld, eval_time: 62m, exp_alerts: []}

  - name: a lost quorum is one page, half a minute after the scrape, and another cluster does not hide it
    interval: 1m
    input_series:
      - {series: 'readygate_cluster_has_quorum{instance="m0",cluster="a"}', values: '1 0x9'}
      - {series: 'readygate_cluster_has_quorum{instance="m1",cluster="a"}', values: '1 0x9'}
      - {series: 'readygate_cluster_has_quorum{instance="m0",cluster="b"}', values: '1x10'}
      - {series: 'readygate_cluster_voters{instance="m0",cluster="b"}', values: '3x10'}
      - {series: 'readygate_cluster_own_member_up{instance="m0",cluster="a"}', values: '1 0x9'}
      - {series: 'readygate_cluster_spare_members{instance="m0",cluster="a"}', values: '1 0x9'}
      - {series: 'readygate_cluster_voters{instance="m0",cluster="a"}', values: '3x10'}
    alert_rule_test:
      - {alertname: ReadygateQuorumLost, eval_time: 1m, exp_alerts: []}
      - alertname: ReadygateQuorumLost
        eval_time: 1m30s
        exp_alerts:
          - exp_labels: {severity: critical, cluster: a}
            exp_annotations:
              summary: No master finds a quorum of etcd.
              action: readygate status --cluster
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatequorumlost
      - {alertname: ReadygateOwnMemberDown, eval_time: 9m, exp_alerts: []}

  - name: a master that is cut off has its member down, and leaves none to spare
    interval: 1m
    input_series:
      - {series: 'readygate_cluster_has_quorum{instance="m0",cluster="a"}', values: '0x20'}
      - {series: 'readygate_cluster_own_member_up{instance="m0",cluster="a"}', values: '0x20'}
      - {series: 'readygate_cluster_voters{instance="m0",cluster="a"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="m1",cluster="a"}', values: '1x20'}
      - {series: 'readygate_cluster_spare_members{instance="m1",cluster="a"}', values: '0x20'}
      - {series: 'readygate_cluster_voters{instance="m1",cluster="a"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="m2",cluster="a"}', values: '1x20'}
      - {series: 'readygate_cluster_spare_members{instance="m2",cluster="a"}', values: '0x20'}
      - {series: 'readygate_cluster_voters{instance="m2",cluster="a"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="lone",cluster="b"}', values: '1x20'}
      - {series: 'readygate_cluster_spare_members{instance="lone",cluster="b"}', values: '0x20'}
      - {series: 'readygate_cluster_voters{instance="lone",cluster="b"}', values: '1x20'}
    alert_rule_test:
      - {alertname: ReadygateQuorumLost, eval_time: 6m, exp_alerts: []}
      - alertname: ReadygateOwnMemberDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: a, instance: m0}
            exp_annotations:
              summary: The etcd member on m0 is down, cut off or removed.
              action: readygate status --cluster
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateownmemberdown
      - {alertname: ReadygateNoMemberToSpare, eval_time: 14m, exp_alerts: []}
      - alertname: ReadygateNoMemberToSpare
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: a}
            exp_annotations:
              summary: etcd has had no member to spare for 15 minutes. Restart no master.
              action: readygate status --cluster
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatenomembertospare

  - name: a split is one page
    interval: 1m
    input_series:
      - {series: 'readygate_cluster_split{instance="m0",cluster="a"}', values: '0 1x3'}
      - {series: 'readygate_cluster_split{instance="m1",cluster="a"}', values: '0 1x3'}
      - {series: 'readygate_cluster_voters{instance="m0",cluster="a"}', values: '3x4'}
      - {series: 'readygate_cluster_voters{instance="m1",cluster="a"}', values: '3x4'}
      - {series: 'readygate_cluster_has_quorum{instance="m0",cluster="a"}', values: '1 0x3'}
    alert_rule_test:
      - alertname: ReadygateClusterSplit
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: a}
            exp_annotations:
              summary: The members of etcd are not of one cluster with one leader.
              action: readygate status --cluster
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateclustersplit
      - {alertname: ReadygateQuorumLost, eval_time: 2m, exp_alerts: []}

  - name: two clusters with no label are judged apart, and a master that has yet to join pages no one
    interval: 1m
    input_series:
      - {series: 'readygate_cluster_info{instance="a0",cluster_id="aa"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="a0"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="a0"}', values: '1 0x19'}
      - {series: 'readygate_cluster_info{instance="a1",cluster_id="aa"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="a1"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="a1"}', values: '1 0x19'}
      - {series: 'readygate_cluster_info{instance="b0",cluster_id="bb"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="b0"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="b0"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="new"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="new"}', values: '0x20'}
    alert_rule_test:
      - alertname: ReadygateQuorumLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, cluster_id: aa}
            exp_annotations:
              summary: "No master finds a quorum of etcd cluster aa."
              action: readygate status --cluster
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatequorumlost
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 19m, exp_samples: [{labels: '{}', value: 1}]}

  - name: a full database is one alert
    interval: 1m
    input_series:
      - {series: 'readygate_cluster_info{instance="m0",cluster_id="aa"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="m0"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="m0"}', values: '1x20'}
      - {series: 'readygate_cluster_alarm{instance="m0",alarm="NOSPACE"}', values: '1x20'}
      - {series: 'readygate_cluster_spare_members{instance="m0"}', values: '0x20'}
      - {series: 'readygate_gate_open{instance="m0",gate="etcd"}', values: '0x20'}
      - {series: 'readygate_root_cause{instance="m0",gate="etcd",check="etcd"}', values: '1x20'}
      - {series: 'readygate_check_passing{instance="m0",gate="etcd",check="etcd",kind="etcd"}', values: '0x20'}
      - {series: 'readygate_cluster_info{instance="m1",cluster_id="aa"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="m1"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="m1"}', values: '1x20'}
      - {series: 'readygate_cluster_alarm{instance="m1",alarm="NOSPACE"}', values: '1x20'}
      - {series: 'readygate_cluster_spare_members{instance="m1"}', values: '0x20'}
      - {series: 'readygate_gate_open{instance="m1",gate="etcd"}', values: '0x20'}
      - {series: 'readygate_root_cause{instance="m1",gate="etcd",check="etcd"}', values: '1x20'}
      - {series: 'readygate_check_passing{instance="m1",gate="etcd",check="etcd",kind="etcd"}', values: '0x20'}
    alert_rule_test:
      - alertname: ReadygateEtcdAlarm
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, cluster_id: aa, alarm: NOSPACE}
            exp_annotations:
              summary: "etcd has the alarm NOSPACE: its database is full, and it refuses writes."
              action: readygate status --cluster
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateetcdalarm
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 19m, exp_samples: [{labels: '{}', value: 1}]}

  - name: a broken manifest is one alert, which ends with the mend
    interval: 1m
    input_series:
      - {series: 'readygate_unit_failures{instance="m0",unit="pod/kube-apiserver"}', values: '0 3+1x12 15x2 0'}
      - {series: 'readygate_gate_provider{instance="m0",gate="apiserver",unit="pod/kube-apiserver"}', values: '1x20'}
      - {series: 'readygate_gate_open{instance="m0",gate="apiserver"}', values: '1 0x12 1x6'}
      - {series: 'readygate_root_cause{instance="m0",gate="apiserver",check="apiserver"}', values: '_ 1x12 stale'}
      - {series: 'readygate_gate_open{instance="m0",gate="scheduler"}', values: '1 0x12 1x6'}
      - {series: 'readygate_root_cause{instance="m0",gate="scheduler",check="http"}', values: '_ 1 stale'}
    alert_rule_test:
      - alertname: ReadygateServiceFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, unit: pod/kube-apiserver}
            exp_annotations:
              summary: "pod/kube-apiserver on m0 was released, and keeps failing."
              action: tail -n 20 /var/log/pods/*_kube-apiserver-*/*/*.log
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateservicefailing
      - {alertname: ReadygateServiceFailing, eval_time: 14m, exp_alerts: []}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 4m, exp_samples: [{labels: '{}', value: 1}]}

  - name: the last ready apiserver is one alert, and a lone master has none
    interval: 1m
    input_series:
      - {series: 'readygate_cluster_info{instance="m0",cluster_id="aa"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="m0"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="m0"}', values: '1x20'}
      - {series: 'readygate_cluster_apiservers{instance="m0"}', values: '3x20'}
      - {series: 'readygate_cluster_ready_apiservers{instance="m0"}', values: '2x5 1x14'}
      - {series: 'readygate_cluster_info{instance="m1",cluster_id="aa"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="m1"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="m1"}', values: '1x20'}
      - {series: 'readygate_cluster_apiservers{instance="m1"}', values: '3x20'}
      - {series: 'readygate_cluster_ready_apiservers{instance="m1"}', values: '2x5 1x14'}
      - {series: 'readygate_cluster_info{instance="lone",cluster_id="bb"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="lone"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="lone"}', values: '1x20'}
      - {series: 'readygate_cluster_apiservers{instance="lone"}', values: '1x20'}
      - {series: 'readygate_cluster_ready_apiservers{instance="lone"}', values: '1x20'}
    alert_rule_test:
      - {alertname: ReadygateLastAPIServer, eval_time: 10m, exp_alerts: []}
      - alertname: ReadygateLastAPIServer
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, cluster_id: aa}
            exp_annotations:
              summary: "Only one apiserver is ready. Restart no master."
              action: readygate status --cluster
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatelastapiserver

  - name: a guarded master that never comes back is one alert from the others
    interval: 1m
    input_series:
      - {series: 'readygate_cluster_info{instance="m1",cluster_id="aa"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="m1"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="m1"}', values: '1x20'}
      - {series: 'readygate_guard_overdue{instance="m1",target="node"}', values: '0 1x17 0'}
      - {series: 'readygate_cluster_info{instance="m2",cluster_id="aa"}', values: '1x20'}
      - {series: 'readygate_cluster_voters{instance="m2"}', values: '3x20'}
      - {series: 'readygate_cluster_has_quorum{instance="m2"}', values: '1x20'}
      - {series: 'readygate_guard_overdue{instance="m2",target="node"}', values: '0 1x17 0'}
      - {series: 'readygate_last_guard_expiry_timestamp_seconds{instance="m2",target="node"}', values: '_ 60x19'}
    alert_rule_test:
      - alertname: ReadygateGuardExpired
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, cluster_id: aa, target: node}
            exp_annotations:
              summary: "node did not come back in time from a guarded restart."
              action: readygate status --cluster
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateguardexpired
      - {alertname: ReadygateGuardExpired, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 2m, exp_samples: [{labels: '{}', value: 1}]}

  - name: etcd on the wrong directory is one alert
    interval: 1m
    input_series:
      - {series: 'readygate_etcd_on_wrong_data{instance="m0"}', values: '1x20'}
      - {series: 'readygate_gate_open{instance="m0",gate="disk"}', values: '0x20'}
      - {series: 'readygate_root_cause{instance="m0",gate="disk",check="data"}', values: '1x20'}
      - {series: 'readygate_check_passing{instance="m0",gate="disk",check="data",kind="etcd_data"}', values: '0x20'}
    alert_rule_test:
      - alertname: ReadygateEtcdOnWrongData
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: m0}
            exp_annotations:
              summary: "etcd on m0 is not running on its own data. A restart may drop what it has written."
              action: readygate status
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygateetcdonwrongdata
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 15m, exp_samples: [{labels: '{}', value: 1}]}

  - name: a danger fires, and what cannot be told does not
    interval: 1m
    input_series:
      - {series: 'readygate_notes{instance="m0",kind="danger",unit="pod/etcd"}', values: '1x20'}
      - {series: 'readygate_notes{instance="m0",kind="cannot_tell",unit="kubelet.service"}', values: '2x20'}
    alert_rule_test:
      - alertname: ReadygateNextStartUnsafe
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, kind: danger, unit: pod/etcd}
            exp_annotations:
              summary: "The next start of pod/etcd on m0 will fail, or destroy something."
              action: readygate status
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygatenextstartunsafe

  - name: a program on an old certificate fires until it is restarted
    interval: 1m
    input_series:
      - {series: 'readygate_restart_needed{instance="m0",unit="pod/kube-scheduler"}', values: '1x65 0x5'}
    alert_rule_test:
      - {alertname: ReadygateRestartNeeded, eval_time: 59m, exp_alerts: []}
      - alertname: ReadygateRestartNeeded
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, instance: m0, unit: pod/kube-scheduler}
            exp_annotations:
              summary: "pod/kube-scheduler on m0 still runs on a file that has since been replaced."
              action: readygate guard pod/kube-scheduler --restart
              runbook_url: file:///usr/share/doc/readygate/runbook.md#readygaterestartneeded
      - {alertname: ReadygateRestartNeeded, eval_time: 67m, exp_alerts: []}
