# Alert rules for what `fabricops drift` writes for the node exporter. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: fabricops
    rules:
      - alert: FabricopsNotRunning
        expr: time() - fabricops_run_timestamp_seconds{command="drift"} > 3 * 3600
        labels: {severity: warning}
        annotations:
          summary: The last drift run read the devices more than three hours ago, so the other alerts may be out of date.
      - alert: FabricopsMetricsMissing
        expr: absent(fabricops_exit_status{command="drift"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No result of fabricops drift reaches Prometheus. Look at its timer and at the node exporter's textfiles.
      - alert: FabricopsCheckFails
        expr: fabricops_finding{command="drift", status="fail", check!="link.history"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} fails at {{ $labels.subject }}. `fabricops drift --snapshot latest` says more."
      - alert: FabricopsCannotSee
        expr: fabricops_checks{command="drift", status="unknown"} > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} checks have been unknown for three hours."
      - alert: FabricopsLinkKeepsFailing
        expr: fabricops_finding{command="drift", status="fail", check="link.history"}
        labels: {severity: critical}
        annotations:
          summary: "The link at {{ $labels.subject }} keeps failing, and is held until `fabricops repairs --done`."
      - alert: FabricopsLinkDown
        expr: fabricops_link_capacity_ratio == 0 unless fabricops_link_out_of_service
        labels: {severity: warning}
        annotations:
          summary: "The link from {{ $labels.link }} to {{ $labels.peer }} carries nothing."
      - alert: FabricopsLinkErrors
        expr: increase(fabricops_link_errors_total[2h]) > 240
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.end }} receives errors. `fabricops history {{ $labels.end }}` shows since when."
