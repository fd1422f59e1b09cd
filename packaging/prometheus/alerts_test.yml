# For "promtool test rules". Each alert is first silent, and then fires.
rule_files: [alerts.yml]
tests:
  - name: one member without a leader is not the whole cluster
    interval: 1m
    input_series:
      - {series: 'muster_has_leader{job="muster",instance="a"}', values: 0x10}
      - {series: 'muster_has_leader{job="muster",instance="b"}', values: 1x4 0x5}
    alert_rule_test:
      - {alertname: MusterNoLeader, eval_time: 5m}
      - alertname: MusterNoLeader
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: muster, severity: critical}
            exp_annotations: {summary: 'No agent knows a leader. "muster status" says why.'}

  - name: a member that has not joined yet is no second cluster
    interval: 1m
    input_series:
      - {series: 'muster_cluster_info{job="muster",instance="a",id="1"}', values: 1x10}
      - {series: 'muster_cluster_info{job="muster",instance="b",id=""}', values: 1x4 stale}
      - {series: 'muster_cluster_info{job="muster",instance="b",id="2"}', values: _x5 1x5}
    alert_rule_test:
      - {alertname: MusterTwoClusters, eval_time: 4m}
      - alertname: MusterTwoClusters
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: muster, severity: critical}
            exp_annotations: {summary: 'These agents belong to different clusters, each with its own leader.'}

  - name: one slow write is let pass
    interval: 1m
    input_series:
      - {series: 'muster_problems{job="muster",instance="a",code="disk-stuck"}', values: 1 stale _x3 1x5}
    alert_rule_test:
      - {alertname: MusterDiskFailing, eval_time: 2m}
      - alertname: MusterDiskFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: muster, severity: critical, instance: a, code: disk-stuck}
            exp_annotations: {summary: 'a cannot write to its data directory, so it does not vote.'}

  - name: one scrape of a stuck agent is enough
    interval: 1m
    input_series:
      - {series: 'muster_problems{job="muster",instance="a",code="agent-stuck"}', values: _x3 1 stale}
    alert_rule_test:
      - {alertname: MusterAgentStuck, eval_time: 2m}
      - alertname: MusterAgentStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: muster, severity: critical, instance: a, code: agent-stuck}
            exp_annotations: {summary: 'a is stuck, so it neither leads nor votes. Run "muster status" there.'}

  - name: a panic of raft's fires at once
    interval: 1m
    input_series:
      - {series: 'muster_problems{job="muster",instance="a",code="raft-panic"}', values: _x3 1x5}
    alert_rule_test:
      - {alertname: MusterRaftPanic, eval_time: 2m}
      - alertname: MusterRaftPanic
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: muster, severity: critical, instance: a, code: raft-panic}
            exp_annotations: {summary: 'Raft panicked on a. Run "muster status" there.'}

  - name: a slow disk is not a failing one
    interval: 1m
    input_series:
      - {series: 'muster_problems{job="muster",instance="a",code="disk-slow"}', values: 1x20}
    alert_rule_test:
      - {alertname: MusterDiskFailing, eval_time: 16m}
      - {alertname: MusterDiskSlow, eval_time: 10m}
      - alertname: MusterDiskSlow
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning, instance: a, code: disk-slow}
            exp_annotations: {summary: 'a writes slowly, which delays elections and new locks.'}

  - name: a drain and a cluster of one are let pass
    interval: 1m
    input_series:
      - {series: 'muster_failure_tolerance{job="muster",instance="a"}', values: 0x30}
      - {series: 'muster_is_leader{job="muster",instance="a"}', values: 1x30}
      - {series: 'muster_quorum{job="muster",instance="a"}', values: 2x30}
      - {series: 'muster_failure_tolerance{job="muster-one",instance="b"}', values: 0x30}
      - {series: 'muster_is_leader{job="muster-one",instance="b"}', values: 1x30}
      - {series: 'muster_quorum{job="muster-one",instance="b"}', values: 1x30}
    alert_rule_test:
      - {alertname: MusterNoFailureTolerance, eval_time: 16m}
      - alertname: MusterNoFailureTolerance
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning}
            exp_annotations: {summary: 'The next voter to fail takes the leader with it.'}

  - name: only the leader's word on a voter counts
    interval: 1m
    input_series:
      - {series: 'muster_problems{job="muster",instance="a",code="voter-down"}', values: 1x20}
      - {series: 'muster_is_leader{job="muster",instance="a"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: MusterVoterDown, eval_time: 9m}
      - alertname: MusterVoterDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning}
            exp_annotations: {summary: 'A voter is down or behind, and has not been replaced. See "muster status".'}

  - name: a rolling restart of five voters is not flapping
    interval: 1m
    input_series:
      - {series: 'muster_leader_changes_total{job="muster",instance="a"}', values: 1+1x5 6x20 8+2x10}
    alert_rule_test:
      - {alertname: MusterLeaderFlapping, eval_time: 14m}
      - alertname: MusterLeaderFlapping
        eval_time: 36m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning}
            exp_annotations: {summary: 'The leader keeps changing. "muster why" lists the causes.'}

  - name: a member that is cut off does not speak for the rest
    interval: 1m
    input_series:
      - {series: 'muster_members{job="muster",instance="a",status="failed"}', values: 2x30}
      - {series: 'muster_members{job="muster",instance="b",status="failed"}', values: 0x14 1x15}
    alert_rule_test:
      - {alertname: MusterMembersFailed, eval_time: 14m}
      - alertname: MusterMembersFailed
        eval_time: 26m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning}
            exp_annotations: {summary: 'Members have failed. "muster members --status failed" lists them.'}

  - name: a cluster with no leader does not also fire for each member
    interval: 1m
    input_series:
      - {series: 'muster_caught_up{job="muster",instance="a"}', values: 0x20}
      - {series: 'muster_has_leader{job="muster",instance="b"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: MusterMemberCutOff, eval_time: 9m}
      - alertname: MusterMemberCutOff
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning, instance: a}
            exp_annotations: {summary: 'a is not in step with its cluster. Run "muster status" there.'}

  - name: lasting trouble with the network
    interval: 1m
    input_series:
      - {series: 'muster_problems{job="muster",instance="a",code="udp-blocked"}', values: 1x20}
      - {series: 'muster_problems{job="muster",instance="a",code="voter-drained"}', values: 1x20}
    alert_rule_test:
      - {alertname: MusterNetworkTrouble, eval_time: 10m}
      - alertname: MusterNetworkTrouble
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning, instance: a, code: udp-blocked}
            exp_annotations: {summary: 'a reports udp-blocked. Run "muster status" there.'}

  - name: an address that stays lost
    interval: 1m
    input_series:
      - {series: 'muster_problems{job="muster",instance="a",code="address-lost"}', values: 1x20}
    alert_rule_test:
      - {alertname: MusterNetworkTrouble, eval_time: 10m}
      - alertname: MusterNetworkTrouble
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning, instance: a, code: address-lost}
            exp_annotations: {summary: 'a reports address-lost. Run "muster status" there.'}

  - name: other jobs are left alone
    interval: 1m
    input_series:
      - {series: 'up{job="muster",instance="a"}', values: 0x10}
      - {series: 'up{job="node",instance="b"}', values: 0x10}
    alert_rule_test:
      - {alertname: MusterAgentDown, eval_time: 3m}
      - alertname: MusterAgentDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning, instance: a}
            exp_annotations: {summary: 'a cannot be scraped.'}

  - name: a failed job alerts across a change of leader, until it is retried
    interval: 1m
    input_series:
      - {series: 'muster_lock_last_run_failed{job="muster",instance="a",lock="nightly"}', values: 0 0 1 1 stale}
      - {series: 'muster_lock_held{job="muster",instance="a",lock="nightly"}', values: 0 1 0 0 stale}
      - {series: 'muster_lock_last_run_failed{job="muster",instance="b",lock="nightly"}', values: _x4 1 1 1 0}
      - {series: 'muster_lock_held{job="muster",instance="b",lock="nightly"}', values: _x4 0 0 1 0}
      - {series: 'muster_lock_last_run_failed{job="muster",instance="b",lock="vip-192.0.2.9"}', values: 1x7}
      - {series: 'muster_lock_held{job="muster",instance="b",lock="vip-192.0.2.9"}', values: 0x7}
      - {series: 'muster_lock_last_run_failed{job="muster",instance="b",lock="vip-2001:db8::9"}', values: 1x7}
      - {series: 'muster_lock_held{job="muster",instance="b",lock="vip-2001:db8::9"}', values: 0x7}
      - {series: 'muster_lock_last_run_failed{job="muster",instance="b",lock="vip-2026"}', values: 0x7 1}
      - {series: 'muster_lock_held{job="muster",instance="b",lock="vip-2026"}', values: 0x8}
    alert_rule_test:
      - {alertname: MusterJobFailed, eval_time: 1m}
      - alertname: MusterJobFailed
        eval_time: 2m
        exp_alerts: &failed
          - exp_labels: {job: muster, severity: warning, lock: nightly}
            exp_annotations: {summary: 'A run of nightly has failed. See "muster locks nightly".'}
      - {alertname: MusterJobFailed, eval_time: 5m, exp_alerts: *failed}
      - {alertname: MusterJobFailed, eval_time: 6m}
      - {alertname: MusterJobFailed, eval_time: 7m}
      - alertname: MusterJobFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning, lock: vip-2026}
            exp_annotations: {summary: 'A run of vip-2026 has failed. See "muster locks vip-2026".'}

  - name: a job is overdue from its time until its next run
    interval: 1m
    input_series:
      - {series: 'muster_lock_due_timestamp_seconds{job="muster",instance="a",lock="nightly"}', values: 200x5 900x3}
    alert_rule_test:
      - {alertname: MusterJobOverdue, eval_time: 3m}
      - alertname: MusterJobOverdue
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning, lock: nightly}
            exp_annotations: {summary: 'No run of nightly has ended in time. See "muster locks nightly".'}
      - {alertname: MusterJobOverdue, eval_time: 7m}

  - name: a handover is let pass, and so is a lock that nobody wants
    interval: 1m
    input_series:
      - {series: 'muster_lock_held{job="muster",instance="a",lock="jobs"}', values: 1 0 1 0x4}
      - {series: 'muster_lock_wanted{job="muster",instance="a",lock="jobs"}', values: 1x7}
      - {series: 'muster_lock_held{job="muster",instance="a",lock="vip-192.0.2.9"}', values: 1 0 1 0x4}
      - {series: 'muster_lock_wanted{job="muster",instance="a",lock="vip-192.0.2.9"}', values: 1x7}
      - {series: 'muster_lock_held{job="muster",instance="a",lock="idle"}', values: 0x7}
      - {series: 'muster_lock_wanted{job="muster",instance="a",lock="idle"}', values: 0x7}
    alert_rule_test:
      - {alertname: MusterLockUnheld, eval_time: 1m}
      - {alertname: MusterAddressUnheld, eval_time: 1m}
      - alertname: MusterLockUnheld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: muster, severity: critical, lock: jobs}
            exp_annotations: {summary: 'The lock jobs is wanted, and has no holder. "muster locks" says why.'}
      - alertname: MusterAddressUnheld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: muster, severity: critical, lock: vip-192.0.2.9}
            exp_annotations: {summary: 'No host has the address of vip-192.0.2.9. "muster locks" says why.'}

  - name: one agent that sees no instance does not make a service down
    interval: 1m
    input_series:
      - {series: 'muster_service_instances{job="muster",instance="a",service="web",health="healthy"}', values: 0x10}
      - {series: 'muster_service_instances{job="muster",instance="b",service="web",health="healthy"}', values: 1x4 0x5}
      - {series: 'muster_service_instances{job="muster",instance="b",service="web",health="unhealthy"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: MusterServiceDown, eval_time: 4m}
      - alertname: MusterServiceDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: muster, severity: critical, service: web}
            exp_annotations: {summary: 'No instance of web is healthy. See "muster services web".'}

  - name: the store is nearly full by any one of its limits
    interval: 1m
    input_series:
      - {series: 'muster_store_used{job="muster",instance="a",resource="keys"}', values: 16000x6 18000x6}
      - {series: 'muster_store_limit{job="muster",instance="a",resource="keys"}', values: 20000x13}
      - {series: 'muster_store_used{job="muster",instance="a",resource="bytes"}', values: 100x13}
      - {series: 'muster_store_limit{job="muster",instance="a",resource="bytes"}', values: 16777216x13}
    alert_rule_test:
      - {alertname: MusterStoreNearlyFull, eval_time: 6m}
      - alertname: MusterStoreNearlyFull
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: muster, severity: warning, resource: keys}
            exp_annotations: {summary: 'The store has used 90% of its keys. When it is full, it takes only deletions.'}
