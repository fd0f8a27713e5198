# Alerts on the metrics of `unbury serve`. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: unbury
    rules:
      # The wait lets a cache that is still filling level off. A one-off loss has no rate.
      - alert: MemoryLeak
        expr: unbury_finding_rate_bytes_per_second > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.program }} leaks {{ $value | humanize1024 }}B/s in {{ $labels.function }} ({{ $labels.location }})"
          description: "On {{ $labels.instance }}, `unbury report {{ $labels.pid }}` shows finding {{ $labels.id }}."

      - alert: MemoryLeakNearLimit
        expr: unbury_time_to_limit_seconds < 6 * 3600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Leaks will fill the memory of {{ $labels.program }} in {{ $value | humanizeDuration }}"
          description: "On {{ $labels.instance }}, run `unbury report {{ $labels.pid }}` before it is killed."

      # Without this, a process that cannot be seen would pass for a healthy one.
      - alert: MemoryLeaksUnseen
        expr: |
          max without (verdict) (unbury_verdict{verdict="inconclusive"}) == 1
          or unbury_process_up == 0
          or unbury_process_age_seconds > 600
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "unbury cannot tell whether {{ $labels.program }} leaks"
          description: "On {{ $labels.instance }}, `unbury report {{ $labels.pid }}` gives the cause and the fix."
