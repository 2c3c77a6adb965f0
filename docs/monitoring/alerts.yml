# Prometheus alert rules for Ringfence boxes. They expect the scrape job to be called `ringfence`.
groups:
  - name: ringfence
    rules:
      - alert: RingfenceUnreachable
        expr: up{job="ringfence"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. It may still forward: check its neighbours' links."

      - alert: RingfenceNotForwarding
        expr: ringfence_forwarding == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not forward. Its /healthz says why."

      - alert: RingfenceWireDown
        expr: ringfence_wire_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Wire {{ $labels.wire }} of {{ $labels.instance }} is down."

      - alert: RingfenceBridgeDown
        expr: ringfence_bridge_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Bridge {{ $labels.bridge }} of {{ $labels.instance }} has fewer than two links."

      - alert: RingfencePortFailed
        expr: ringfence_failed_ports > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A port of {{ $labels.instance }} is absent, refused or dead. Its /healthz says which, and why."

      - alert: RingfenceDmaFault
        expr: increase(ringfence_iommu_faults_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "A device in {{ $labels.instance }} reached for memory that is not its own. The console's `iommu` names it."

      - alert: RingfenceConnectionsRefused
        expr: increase(ringfence_connections_refused_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} drops new connections, as its table is full. Raise `connections`."

      - alert: RingfenceConnectionsNearlyFull
        expr: ringfence_connections / ringfence_connections_capacity > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The connection table of {{ $labels.instance }} is over 90% full."

      - alert: RingfenceOverloaded
        expr: sum without (reason) (rate(ringfence_dropped_frames_total{reason=~"missed|no_buffer|queue_full"}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.instance }} cannot keep up, and loses frames."

      - alert: RingfenceCableErrors
        expr: rate(ringfence_dropped_frames_total{reason="crc_error"}[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Frames reach port {{ $labels.port }} of {{ $labels.instance }} damaged. Check the cable and the modules."

      - alert: RingfencePortResets
        expr: increase(ringfence_port_resets_total[30m]) > 2
        labels: { severity: warning }
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.instance }} is reset again and again."

      - alert: RingfenceNotRecording
        expr: ringfence_record_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not record. The console's `record` says why."

      - alert: RingfenceRecorderMissesFrames
        expr: rate(ringfence_record_missed_frames_total[2m]) > 0 and ringfence_record_up == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The drive of {{ $labels.instance }} cannot keep up, so its recording has gaps. Set `snap_length`, or record fewer frames."

      - alert: RingfenceRestarted
        expr: resets(ringfence_uptime_seconds[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has restarted, and runs its boot configuration."

      - alert: RingfencePolicyNotSaved
        expr: ringfence_policy_differs_from_boot == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The rules of {{ $labels.instance }} are not those that it booted with. Put them on its stick or its boot server."

      - alert: RingfencePoliciesDiffer
        expr: count by (job, group) (count by (job, group, hash) (ringfence_policy_info{group!=""})) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The boxes of group {{ $labels.group }} run different rules."

      - alert: RingfenceOperatorRefused
        expr: increase(ringfence_operator_refused_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} turns callers away from its operator's channel. Its log has their addresses."

      - alert: RingfenceIsolationWeakened
        expr: ringfence_iommu_weaknesses > 0
        for: 5m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} cannot confine its cards fully. Its status page lists the weaknesses."
