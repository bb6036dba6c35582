# SPDX-License-Identifier: GPL-2.0
# Prometheus's alert rules for "perf-prof watch". Name this file under rule_files.
groups:
  - name: perf-prof
    rules:
      # A full cache that only turns over has no growth. One that is still filling has.
      - alert: PerfProfLeak
        expr: perf_prof_owner_growth_bytes_per_second * 3600 > 1048576
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.target }} on {{ $labels.instance }} keeps growing in {{ $labels.owner }}"
          description: "It gains {{ humanize1024 $value }}B an hour. The stacks are at http://{{ $labels.instance }}/."

      - alert: PerfProfUntracedGrowth
        expr: perf_prof_untraced_growth_bytes > 64 * 1048576
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.target }} on {{ $labels.instance }} keeps growing in no stack"
          description: "It has gained {{ humanize1024 $value }}B, most of it in the part {{ $labels.part }}."

      # This is for a kernel that cannot be sampled: its lowest level has risen in two days running.
      - alert: PerfProfKernelGrowth
        expr: |
          min_over_time(perf_prof_kernel_memory_bytes{part=~"slab_unreclaimable|vmalloc|percpu|drivers"}[6h])
            - min_over_time(perf_prof_kernel_memory_bytes[6h] offset 1d) > 128 * 1048576
          and
          min_over_time(perf_prof_kernel_memory_bytes[6h] offset 1d)
            - min_over_time(perf_prof_kernel_memory_bytes[6h] offset 2d) > 128 * 1048576
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The kernel of {{ $labels.instance }} keeps growing in {{ $labels.part }}"
          description: "It has gained {{ humanize1024 $value }}B in a day. Run perf-prof census --kernel."

      - alert: PerfProfNearLimit
        expr: perf_prof_target_memory_used_bytes / perf_prof_target_memory_limit_bytes > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.target }} on {{ $labels.instance }} is near its memory limit"
          description: "Its cgroup uses {{ humanizePercentage $value }} of it, beyond what can be reclaimed."

      - alert: PerfProfOomKilled
        expr: increase(perf_prof_target_oom_kills_total[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: "The OOM killer has struck {{ $labels.target }} on {{ $labels.instance }}"
          description: "The report of that end is at http://{{ $labels.instance }}/, and its snapshot is in the state folder."

      - alert: PerfProfStale
        expr: |
          time() - perf_prof_target_update_timestamp_seconds > 300
          and ignoring (state) perf_prof_target_state{state=~"traced|account"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The figures of {{ $labels.target }} on {{ $labels.instance }} are stale"
          description: "They are {{ humanizeDuration $value }} old, so a leak would go unseen."

      - alert: PerfProfNotTraced
        expr: sum without (state) (perf_prof_target_state{state=~"starting|declined|failed"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.target }} runs on {{ $labels.instance }}, and is not traced"
          description: "The reason is at http://{{ $labels.instance }}/."

      - alert: PerfProfIncomplete
        expr: perf_prof_incomplete == 1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.target }} on {{ $labels.instance }} is traced only in part"
          description: "A leak may go unseen. The reason is in its report at http://{{ $labels.instance }}/."

      - alert: PerfProfSnapshotsFail
        expr: increase(perf_prof_target_snapshot_failures_total[2h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Snapshots of {{ $labels.target }} on {{ $labels.instance }} cannot be written"
          description: "An OOM kill would leave nothing on disk. See whether that is full."

      # This rule needs the scrape job to have this name.
      - alert: PerfProfDown
        expr: up{job="perf-prof"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "perf-prof watch on {{ $labels.instance }} does not answer"
          description: "None of its targets has figures."
