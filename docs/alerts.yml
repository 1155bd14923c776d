# Suggested alerts for Prometheus: add this file to its rule_files. They take
# each cluster to be scraped as one job. docs/monitoring.md describes the metrics.
groups:
  - name: onehop
    rules:
      - alert: OnehopRangesUnavailable
        expr: max by (job) (onehop_ranges{condition="stranded"}) > 0
        for: 30s
        labels: {severity: page}
        annotations:
          summary: Some rows have no copy on a node that is up. Restart one, or see `demo-node recover`.

      - alert: OnehopNoSteward
        expr: max by (job) (onehop_steward) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: The voters have no majority, so nothing can fail over. Restart the nodes that are down.

      - alert: OnehopRequestsRefused
        expr: >
          sum by (job) (rate(onehop_requests_total{status=~"busy|in_doubt|full"}[5m]))
          / sum by (job) (rate(onehop_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 1% of requests are turned away. Look for overload, a slow disk or a full memory store.

      - alert: OnehopCopiesMissing
        expr: max by (job) (onehop_ranges{condition=~"short|waiting"}) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Ranges lack a copy, or wait for an operator. `demo-node status` says which.

      - alert: OnehopNodeNotReady
        expr: onehop_ready == 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: A node is not catching up. Its /readyz says why.

      - alert: OnehopSlowRequests
        expr: >
          histogram_quantile(0.99, sum by (job, instance, le)
          (rate(onehop_request_duration_seconds_bucket{op!~"call|scan|query"}[5m]))) > 0.25
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: One request in a hundred takes over 250 ms at this node. Check its disk, its backups and its hot keys.

      - alert: OnehopMemoryStoreNearlyFull
        expr: onehop_memory_store_bytes / onehop_memory_store_limit_bytes > 0.85
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: At its limit the node refuses writes. Add nodes or raise --max-memory; a node of caches needs neither.
