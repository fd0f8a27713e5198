# promtool test rules unbury.rules.test.yml
rule_files: [unbury.rules.yml]
evaluation_interval: 1m

tests:
  - name: a lasting leak fires, and a cache that levels off does not
    interval: 1m
    input_series:
      - series: 'unbury_finding_rate_bytes_per_second{instance="a:9723", program="shop", pid="7", id="5c1f0e7a", function="take_order", location="shop.cpp:20"}'
        values: 2048+0x60
      - series: 'unbury_finding_rate_bytes_per_second{instance="a:9723", program="shop", pid="7", id="00b53a11", function="warm_up", location="shop.cpp:9"}'
        values: 4096+0x20 stale
    alert_rule_test:
      - { eval_time: 20m, alertname: MemoryLeak }
      - eval_time: 31m
        alertname: MemoryLeak
        exp_alerts:
          - exp_labels:
              severity: warning
              instance: a:9723
              program: shop
              pid: "7"
              id: 5c1f0e7a
              function: take_order
              location: shop.cpp:20
            exp_annotations:
              summary: shop leaks 2kiB/s in take_order (shop.cpp:20)
              description: On a:9723, `unbury report 7` shows finding 5c1f0e7a.

  - name: only a near limit is critical
    interval: 1m
    input_series:
      - series: 'unbury_time_to_limit_seconds{instance="a:9723", program="shop", pid="7"}'
        values: 7800-60x20
      - series: 'unbury_time_to_limit_seconds{instance="b:9723", program="shop", pid="8"}'
        values: 900000-60x20
    alert_rule_test:
      - eval_time: 10m
        alertname: MemoryLeakNearLimit
        exp_alerts:
          - exp_labels: { severity: critical, instance: "a:9723", program: shop, pid: "7" }
            exp_annotations:
              summary: Leaks will fill the memory of shop in 2h 0m 0s
              description: On a:9723, run `unbury report 7` before it is killed.

  - name: each way of not seeing fires once, and a clean process does not
    interval: 1m
    input_series:
      - series: 'unbury_verdict{instance="a:9723", program="static", pid="1", verdict="inconclusive"}'
        values: 1+0x20
      - series: 'unbury_process_age_seconds{instance="a:9723", program="static", pid="1"}'
        values: 700+60x20
      - series: 'unbury_process_up{instance="a:9723", program="orphan", pid="2"}'
        values: 0+0x20
      - series: 'unbury_process_age_seconds{instance="a:9723", program="stopped", pid="3"}'
        values: 700+60x20
      - series: 'unbury_verdict{instance="a:9723", program="healthy", pid="4", verdict="inconclusive"}'
        values: 0+0x20
      - series: 'unbury_process_up{instance="a:9723", program="healthy", pid="4"}'
        values: 1+0x20
    alert_rule_test:
      - eval_time: 16m
        alertname: MemoryLeaksUnseen
        exp_alerts:
          - exp_labels: { severity: warning, instance: "a:9723", program: static, pid: "1" }
            exp_annotations:
              summary: unbury cannot tell whether static leaks
              description: On a:9723, `unbury report 1` gives the cause and the fix.
          - exp_labels: { severity: warning, instance: "a:9723", program: orphan, pid: "2" }
            exp_annotations:
              summary: unbury cannot tell whether orphan leaks
              description: On a:9723, `unbury report 2` gives the cause and the fix.
          - exp_labels: { severity: warning, instance: "a:9723", program: stopped, pid: "3" }
            exp_annotations:
              summary: unbury cannot tell whether stopped leaks
              description: On a:9723, `unbury report 3` gives the cause and the fix.
