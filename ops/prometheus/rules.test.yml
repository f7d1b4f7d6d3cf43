# promtool test rules ops/prometheus/rules.test.yml
# A sample is a minute. Beside each job that should alert stand jobs that come close, and must not.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a job that stops stepping stalls, unless it is paused or only slow to start
    interval: 1m
    input_series:
      - &leader { series: patois_leader, values: 1x200 }
      - { series: 'patois_last_step_timestamp_seconds{run="hung"}', values: 0+60x10 600x30 }
      - { series: 'patois_job_training{run="hung"}', values: 1x40 }
      - { series: 'patois_last_step_timestamp_seconds{run="paused"}', values: 0+60x10 600x30 }
      - { series: 'patois_job_training{run="paused"}', values: 1x10 0x30 }
      - { series: 'patois_last_step_timestamp_seconds{run="starting"}', values: 0x21 1320+60x20 }
      - { series: 'patois_job_training{run="starting"}', values: 0x17 1x22 }
    promql_expr_test:
      - expr: &firing count by (alertname, run) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - { labels: '{alertname="PatoisStalled", run="hung"}', value: 1 }

  - name: half an hour of unsaved steps is stale
    interval: 1m
    input_series:
      - *leader
      - { series: 'patois_last_step_timestamp_seconds{run="unsaved"}', values: 0+60x60 }
      - { series: 'patois_last_checkpoint_timestamp_seconds{run="unsaved"}', values: 0x44 2700x15 }
      - { series: 'patois_job_training{run="unsaved"}', values: 1x60 }
      - { series: 'patois_last_step_timestamp_seconds{run="saved"}', values: 0+60x60 }
      - { series: 'patois_last_checkpoint_timestamp_seconds{run="saved"}', values: 0x19 1200x19 2400x20 }
      - { series: 'patois_job_training{run="saved"}', values: 1x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 35m, exp_samples: [] }
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="PatoisStaleCheckpoint", run="unsaved"}', value: 1 }
      - { expr: *firing, eval_time: 46m, exp_samples: [] }

  - name: three restarts are a loop, whatever their causes and whoever led
    interval: 1m
    input_series:
      - *leader
      - { series: 'patois_restarts_total{run="loop", cause="crash", instance="a"}', values: 0x20 1 2 2 stale }
      - { series: 'patois_restarts_total{run="loop", cause="hang", instance="b"}', values: _x24 0 0 1x30 }
      - { series: 'patois_restarts_total{run="twice", cause="worker_lost"}', values: 0x20 1 2x35 }
    promql_expr_test:
      - { expr: *firing, eval_time: 25m, exp_samples: [] }
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="PatoisRestartLoop", run="loop"}', value: 1 }
      - { expr: *firing, eval_time: 45m, exp_samples: [] }

  - name: a job that diverges alerts even after it has failed, and one skipped step does not
    interval: 1m
    input_series:
      - *leader
      - { series: 'patois_skipped_steps_total{run="diverged"}', values: 0x20 40 stale }
      - { series: 'patois_skipped_steps_total{run="once"}', values: 0x20 1x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m, exp_samples: [] }
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="PatoisNonFiniteLoss", run="diverged"}', value: 1 }
      - { expr: *firing, eval_time: 40m, exp_samples: [] }

  - name: half the speed is a drop, unless a new stage or a pause explains it
    interval: 1m
    input_series:
      - *leader
      - { series: 'patois_tokens_total{run="slowed"}', values: 0+6000x90 543000+3000x40 }
      - { series: 'patois_job_stage{run="slowed"}', values: 5x130 }
      - { series: 'patois_job_training{run="slowed"}', values: 1x130 }
      - { series: 'patois_tokens_total{run="next-stage"}', values: 0+6000x90 543000+3000x40 }
      - { series: 'patois_job_stage{run="next-stage"}', values: 5x90 6x40 }
      - { series: 'patois_job_training{run="next-stage"}', values: 1x130 }
      - { series: 'patois_tokens_total{run="resumed"}', values: 0+6000x90 540000x10 546000+6000x30 }
      - { series: 'patois_job_stage{run="resumed"}', values: 5x130 }
      - { series: 'patois_job_training{run="resumed"}', values: 1x90 0x10 1x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 95m, exp_samples: [] }
      - expr: *firing
        eval_time: 108m
        exp_samples:
          - { labels: '{alertname="PatoisThroughputDrop", run="slowed"}', value: 1 }

  - name: a straggler is named once it has lasted
    interval: 1m
    input_series:
      - *leader
      - { series: 'patois_job_straggler{run="slow", trainer="trainer 1 of gpu7"}', values: _x5 1x20 }
      - { series: 'patois_job_straggler{run="brief", trainer="trainer 0 of gpu2"}', values: _x5 1x7 stale }
      - { series: 'patois_job_straggler{run="even"}', values: 0x25 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="PatoisStraggler", run="slow"}', value: 1 }
    alert_rule_test:
      - alertname: PatoisStraggler
        eval_time: 16m
        exp_alerts:
          - exp_labels: { run: slow, trainer: trainer 1 of gpu7, severity: warning }
            exp_annotations:
              summary: Job slow keeps waiting for trainer 1 of gpu7.
              runbook: docs/runbook.md#patoisstraggler

  - name: a worker's restart is no shortage
    interval: 1m
    input_series:
      - *leader
      - { series: 'patois_job_missing_trainers{run="short"}', values: 0x4 2x20 }
      - { series: 'patois_job_missing_trainers{run="restarted"}', values: 0x4 1x5 0x15 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="PatoisTooFewWorkers", run="short"}', value: 1 }

  - name: a failover is quiet, but only standbys, or no coordinator at all, is not
    interval: 1m
    input_series:
      - { series: 'patois_leader{instance="a"}', values: 1x4 stale }
      - { series: 'patois_leader{instance="b"}', values: 0x5 1x4 0x4 1x4 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: [] }
      - { expr: *firing, eval_time: 7m, exp_samples: [] }
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - { labels: '{alertname="PatoisNoLeader"}', value: 1 }
      - { expr: *firing, eval_time: 17m, exp_samples: [] }
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="PatoisNoLeader"}', value: 1 }

  - name: a model that goes on copying alerts, and one that begins so or has stopped training does not
    interval: 1m
    input_series:
      - *leader
      - { series: 'patois_copy_ratio{run="copies", from="dsb", to="hsb", text="training"}', values: 0.95x30 }
      - { series: 'patois_job_training{run="copies"}', values: 1x30 }
      - { series: 'patois_copy_ratio{run="learns", from="dsb", to="hsb", text="training"}', values: 0.95-0.02x30 }
      - { series: 'patois_job_training{run="learns"}', values: 1x30 }
      - { series: 'patois_copy_ratio{run="paused", from="dsb", to="hsb", text="training"}', values: 0.95x30 }
      - { series: 'patois_job_training{run="paused"}', values: 1x5 0x25 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="PatoisModelIsCopying", run="copies"}', value: 1 }

  - name: a model that goes on writing the wrong language alerts, and one that only begins so does not
    interval: 1m
    input_series:
      - *leader
      - { series: 'patois_wrong_language_ratio{run="strays", from="dsb", to="hsb"}', values: 0.7x30 }
      - { series: 'patois_job_training{run="strays"}', values: 1x30 }
      - { series: 'patois_wrong_language_ratio{run="learns", from="dsb", to="hsb"}', values: 0.7x9 0.1x20 }
      - { series: 'patois_job_training{run="learns"}', values: 1x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="PatoisWrongLanguage", run="strays"}', value: 1 }
