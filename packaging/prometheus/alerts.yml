# Alert rules for muster. Scrape each cluster as a job of its own whose name
# starts with "muster". A fact about the whole cluster fires once for its job.
groups:
  - name: muster
    rules:
      - alert: MusterNoLeader
        expr: max by (job) (muster_has_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No agent knows a leader. "muster status" says why.

      # Two leaders in one scrape prove nothing, since agents are scraped at
      # different moments. Two cluster IDs do.
      - alert: MusterTwoClusters
        expr: count by (job) (count by (job, id) (muster_cluster_info{id!=""})) > 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: These agents belong to different clusters, each with its own leader.

      - alert: MusterDiskFailing
        expr: muster_problems{code=~"disk-stuck|disk-failed"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its data directory, so it does not vote."

      # This cannot wait, since systemd's watchdog restarts the agent within a minute.
      - alert: MusterAgentStuck
        expr: muster_problems{code="agent-stuck"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is stuck, so it neither leads nor votes. Run \"muster status\" there."

      # The problem stays for an hour. The counter would miss a panic that came
      # before the agent's first scrape, which is when a restored disk causes one.
      - alert: MusterRaftPanic
        expr: muster_problems{code="raft-panic"} > 0
        labels: {severity: critical}
        annotations:
          summary: "Raft panicked on {{ $labels.instance }}. Run \"muster status\" there."

      - alert: MusterDiskSlow
        expr: muster_problems{code="disk-slow"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} writes slowly, which delays elections and new locks."

      # One voter never has any to spare. A drain is over in 15 minutes by default.
      - alert: MusterNoFailureTolerance
        expr: max by (job) (muster_failure_tolerance == 0 and muster_is_leader == 1 and muster_quorum > 1)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The next voter to fail takes the leader with it.

      - alert: MusterVoterDown
        expr: max by (job) (muster_problems{code=~"voter-down|voter-behind"} > 0 and on (job, instance) muster_is_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A voter is down or behind, and has not been replaced. See "muster status".

      - alert: MusterLeaderFlapping
        expr: min by (job) (increase(muster_leader_changes_total[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: The leader keeps changing. "muster why" lists the causes.

      - alert: MusterMembersFailed
        expr: min by (job) (muster_members{status="failed"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Members have failed. "muster members --status failed" lists them.

      - alert: MusterMemberCutOff
        expr: (muster_caught_up == 0 or muster_converged == 0) and on (job) max by (job) (muster_has_leader) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not in step with its cluster. Run \"muster status\" there."

      - alert: MusterNetworkTrouble
        expr: muster_problems{code=~"udp-blocked|packet-loss|voter-relayed|address-lost|address-unreachable"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reports {{ $labels.code }}. Run \"muster status\" there."

      - alert: MusterAgentDown
        expr: up{job=~"muster.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      # Only the leader reports locks. One that is held again is being retried, or has failed over.
      - alert: MusterJobFailed
        expr: max by (job, lock) (muster_lock_last_run_failed{lock!~"vip-(([0-9]+[.]){3}[0-9]+|[0-9a-f]*:[0-9a-f:.]+)"} == 1 and muster_lock_held == 0)
        labels: {severity: warning}
        annotations:
          summary: 'A run of {{ $labels.lock }} has failed. See "muster locks {{ $labels.lock }}".'

      - alert: MusterJobOverdue
        expr: time() - max by (job, lock) (muster_lock_due_timestamp_seconds) > 0
        labels: {severity: warning}
        annotations:
          summary: 'No run of {{ $labels.lock }} has ended in time. See "muster locks {{ $labels.lock }}".'

      - alert: MusterLockUnheld
        expr: max by (job, lock) (muster_lock_wanted{lock!~"vip-(([0-9]+[.]){3}[0-9]+|[0-9a-f]*:[0-9a-f:.]+)"} == 1 and muster_lock_held == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'The lock {{ $labels.lock }} is wanted, and has no holder. "muster locks" says why.'

      - alert: MusterAddressUnheld
        expr: max by (job, lock) (muster_lock_wanted{lock=~"vip-(([0-9]+[.]){3}[0-9]+|[0-9a-f]*:[0-9a-f:.]+)"} == 1 and muster_lock_held == 0)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: 'No host has the address of {{ $labels.lock }}. "muster locks" says why.'

      - alert: MusterServiceDown
        expr: max by (job, service) (muster_service_instances{health="healthy"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'No instance of {{ $labels.service }} is healthy. See "muster services {{ $labels.service }}".'

      - alert: MusterStoreNearlyFull
        expr: max by (job, resource) (muster_store_used / muster_store_limit) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The store has used {{ $value | humanizePercentage }} of its {{ $labels.resource }}. When it is full, it takes only deletions.'
