# Alerts about onkube itself. List this file under rule_files, or make it the spec of a PrometheusRule.
groups:
  - name: onkube
    rules:
      - alert: OnkubeDeadLetters
        expr: onkube_dead_letters > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.function }} has given up on {{ $value }} events.'
          description: See why with "onkube dead-letters list", then replay or drop them.

      - alert: OnkubeWatchNotReady
        expr: onkube_watch_ready == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'The watch {{ $labels.watch }} is not in step with the cluster.'
          description: Its triggers see no changes. /health/readiness and the log say why.

      # A quiet watch still hears a bookmark about once a minute.
      - alert: OnkubeWatchStale
        expr: onkube_watch_silence_seconds > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'The watch {{ $labels.watch }} has heard nothing for {{ $value | humanizeDuration }}.'
          description: Check the connection to the API server. Missed changes are delivered once it is back.

      - alert: OnkubeLimitReached
        expr: onkube_limit_reached == 1
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.function }} has reached its limit, and further runs wait.'
          description: More is wrong than it is trusted to mend. Look at "onkube runs", and stop it with "onkube pause".

      - alert: OnkubeOperationStuck
        expr: onkube_operations_stuck > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} Operations have failed, or not moved for half an hour.'
          description: They keep their locks. Find them with "onkube ops list", then resume, cancel or roll back.

      - alert: OnkubeLoopStopped
        expr: increase(onkube_loops_stopped_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.function }} was stopped in a loop.'
          description: Its own writes or events keep setting it off. "onkube dead-letters list" has the stopped events.

      - alert: OnkubeAlertsTruncated
        expr: increase(onkube_alerts_truncated_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: Alertmanager left alerts out of a notification to onkube.
          description: Set max_alerts to 0 in the webhook's configuration.
