# Prometheus rules. Scrape each gateway and each consumer in a job named `chatledger`.
groups:
  - name: chatledger
    rules:
      - alert: ChatledgerProcessDown
        expr: up{job="chatledger"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its log."

      - alert: ChatledgerStoreUnreachable
        expr: chatledger_consumer_connected == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: NATS or the database does not answer. `chatledger status` says which.

      - alert: ChatledgerConversationQuarantined
        expr: max(chatledger_quarantined_conversations) > 0
        labels: { severity: critical }
        annotations:
          summary: A commit does not parse or does not chain. `chatledger verify` names it.

      - alert: ChatledgerJobFailing
        expr: max by (name) (chatledger_job_failing) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A maintenance job keeps failing. `chatledger status` gives its last error.

      - alert: ChatledgerViewBehind
        expr: max by (view) (chatledger_view_lag) > 10000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.view }} view is {{ $value }} commits behind. Add consumers.

      - alert: ChatledgerViewUnserved
        expr: min by (view) (chatledger_view_unserved_partitions) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No consumer serves {{ $value }} partitions of the {{ $labels.view }} view.

      - alert: ChatledgerLogFilling
        expr: >-
          max(chatledger_log_used_bytes / (chatledger_log_used_bytes + chatledger_log_free_bytes))
          > 0.8
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The log has used 80% of its room. Add storage, archive or erase.

      - alert: ChatledgerTurnsFailing
        expr: >-
          sum(rate(chatledger_turns_total{outcome="failed"}[5m]))
          / sum(rate(chatledger_turns_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: More than 5% of turns fail. The `reason` label says why.

      - alert: ChatledgerTurnsInterrupted
        expr: sum(rate(chatledger_turns_total{reason="interrupted"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Gateways keep dying or freezing in the middle of turns.

      - alert: ChatledgerAppendsSlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(chatledger_append_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Each delta waits for the log, which is slow. Check the NATS nodes' disks.

      - alert: ChatledgerFirstTokenSlow
        expr: >-
          histogram_quantile(0.95, sum by (le) (rate(chatledger_first_token_seconds_bucket[5m])))
          > 30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The model provider is slow to begin its answers.
