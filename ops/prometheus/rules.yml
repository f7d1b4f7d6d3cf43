# Alerts for one Patois cluster. They need only the coordinators' series, and hold through a change of leader.
groups:
  - name: patois
    rules:
      - alert: PatoisStalled
        expr: |
          time() - max by (run) (patois_last_step_timestamp_seconds) > 300
          and max by (run) (patois_job_training) == 1
        # A stage that has just begun or resumed gets this long for its first step.
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Job {{ $labels.run }} should be training, but makes no steps."
          runbook: docs/runbook.md#patoisstalled

      - alert: PatoisStaleCheckpoint
        expr: |
          max by (run) (patois_last_step_timestamp_seconds - patois_last_checkpoint_timestamp_seconds) > 1800
          and max by (run) (patois_job_training) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.run }} has trained for {{ $value | humanizeDuration }} without a checkpoint."
          runbook: docs/runbook.md#patoisstalecheckpoint

      - alert: PatoisRestartLoop
        # `increase` extrapolates, so this is three or more.
        expr: sum by (run) (increase(patois_restarts_total[15m])) > 2.5
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.run }} keeps restarting after faults."
          runbook: docs/runbook.md#patoisrestartloop

      - alert: PatoisNonFiniteLoss
        expr: sum by (run) (increase(patois_skipped_steps_total[15m])) > 2.5
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.run }} skips steps whose loss or gradient is not finite."
          runbook: docs/runbook.md#patoisnonfiniteloss

      - alert: PatoisThroughputDrop
        # Against the hour before, within one stage: stages differ in speed. No tokens at all is a stall.
        expr: |
          sum by (run) (rate(patois_tokens_total[10m]))
            / sum by (run) (rate(patois_tokens_total[1h] offset 10m)) < 0.7 > 0
          and max by (run) (patois_job_training) == 1
          and min by (run) (min_over_time(patois_job_training[10m])) == 1
          and max by (run) (patois_job_stage) == min by (run) (min_over_time(patois_job_stage[70m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.run }} trains at {{ $value | humanizePercentage }} of its earlier speed."
          runbook: docs/runbook.md#patoisthroughputdrop

      - alert: PatoisStraggler
        expr: max by (run, trainer) (patois_job_straggler) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.run }} keeps waiting for {{ $labels.trainer }}."
          runbook: docs/runbook.md#patoisstraggler

      - alert: PatoisTooFewWorkers
        expr: max by (run) (patois_job_missing_trainers) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Job {{ $labels.run }} cannot run until the cluster has {{ $value }} more trainers in service."
          runbook: docs/runbook.md#patoistoofewworkers

      - alert: PatoisNoLeader
        # Also when no coordinator can be scraped.
        expr: absent(patois_leader == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No coordinator leads the cluster.
          runbook: docs/runbook.md#patoisnoleader

      - alert: PatoisModelIsCopying
        expr: |
          max by (run, from, to) (patois_copy_ratio) > 0.8
          and on (run) patois_job_training == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Job {{ $labels.run }} leaves {{ $value | humanizePercentage }} of sentences unchanged
            from {{ $labels.from }} to {{ $labels.to }}.
          runbook: docs/runbook.md#patoismodeliscopying

      - alert: PatoisWrongLanguage
        expr: |
          max by (run, from, to) (patois_wrong_language_ratio) > 0.5
          and on (run) patois_job_training == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Job {{ $labels.run }} writes {{ $value | humanizePercentage }} of its translations
            from {{ $labels.from }} to {{ $labels.to }} in another language.
          runbook: docs/runbook.md#patoiswronglanguage
