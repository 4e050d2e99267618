# For `promtool test rules`. Each case has a series that must fire, and near misses that must not.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - name: daemon down, but not for a restart
    interval: 1m
    input_series:
      - {series: 'up{job="sightd", instance="a"}', values: "1 0x20"}
      - {series: 'up{job="sightd", instance="b"}', values: "1 1 1 1 0 0 1"}
      - {series: 'up{job="node", instance="c"}', values: "0x20"}
    alert_rule_test:
      - alertname: SightdDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: sightd, instance: a}
            exp_annotations: {summary: "sightd on a does not answer."}

  - name: no workers of any kind
    interval: 1m
    input_series:
      - {series: 'sightd_workers{instance="a", kind="local"}', values: "0x20"}
      - {series: 'sightd_workers{instance="a", kind="remote"}', values: "1 0x20"}
      - {series: 'sightd_workers{instance="b", kind="local"}', values: "0x20"}
      - {series: 'sightd_workers{instance="b", kind="remote"}', values: "2x20"}
    alert_rule_test:
      - {alertname: SightdNoWorkers, eval_time: 1m}
      - alertname: SightdNoWorkers
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "sightd on a has no workers, so it detects nothing."}

  - name: camera down, but not if paused or reconnecting
    interval: 1m
    input_series:
      - {series: 'sightd_camera_up{camera="dead"}', values: "1 0x20"}
      - {series: 'sightd_camera_paused{camera="dead"}', values: "0x20"}
      - {series: 'sightd_camera_up{camera="paused"}', values: "0x20"}
      - {series: 'sightd_camera_paused{camera="paused"}', values: "1x20"}
      - {series: 'sightd_camera_up{camera="blip"}', values: "1 1 1 1 0 0 1"}
    alert_rule_test:
      - alertname: SightdCameraDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, camera: dead}
            exp_annotations: {summary: "Camera dead delivers no video."}

  - name: latency
    interval: 1m
    input_series:
      - {series: 'sightd_frame_latency_seconds_bucket{camera="slow", le="0.25"}', values: "0+980x20"}
      - {series: 'sightd_frame_latency_seconds_bucket{camera="slow", le="0.5"}', values: "0+1000x20"}
      - {series: 'sightd_frame_latency_seconds_bucket{camera="slow", le="+Inf"}', values: "0+1000x20"}
      - {series: 'sightd_frame_latency_seconds_bucket{camera="quick", le="0.25"}', values: "0+995x20"}
      - {series: 'sightd_frame_latency_seconds_bucket{camera="quick", le="0.5"}', values: "0+1000x20"}
      - {series: 'sightd_frame_latency_seconds_bucket{camera="quick", le="+Inf"}', values: "0+1000x20"}
    alert_rule_test:
      - {alertname: SightdHighLatency, eval_time: 9m}
      - alertname: SightdHighLatency
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, camera: slow}
            exp_annotations: {summary: "Over 1% of the frames of slow take more than 250 ms."}

  - name: lag that keeps coming back, but not one spike
    interval: 1m
    input_series:
      - {series: 'sightd_camera_lag_seconds{camera="behind"}', values: "1 0 1 .5 1 0 1 .5 1 0 1 .5 1 0 1 .5"}
      - {series: 'sightd_camera_lag_seconds{camera="spike"}', values: "0x10 5 0x10"}
    alert_rule_test:
      - alertname: SightdCameraLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, camera: behind}
            exp_annotations: {summary: "Detection does not keep up with behind."}

  - name: drops, where frames skipped on purpose count neither way
    interval: 1m
    input_series:
      - {series: 'sightd_frames_total{camera="busy", outcome="processed"}', values: "0+86x20"}
      - {series: 'sightd_frames_total{camera="busy", outcome="dropped"}', values: "0+7x20"}
      - {series: 'sightd_frames_total{camera="busy", outcome="failed"}', values: "0+7x20"}
      - {series: 'sightd_frames_total{camera="busy", outcome="skipped"}', values: "0+900x20"}
      - {series: 'sightd_frames_total{camera="capped", outcome="processed"}', values: "0+95x20"}
      - {series: 'sightd_frames_total{camera="capped", outcome="dropped"}', values: "0+5x20"}
      - {series: 'sightd_frames_total{camera="capped", outcome="skipped"}', values: "0+900x20"}
      - {series: 'sightd_frames_total{camera="off", outcome="dropped"}', values: "50x20"}
    alert_rule_test:
      - alertname: SightdDroppingFrames
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, camera: busy}
            exp_annotations: {summary: "Over 10% of the frames of busy are dropped or fail."}

  - name: disk and broker
    interval: 1m
    input_series:
      - {series: 'sightd_storage_free_bytes{instance="a"}', values: "400000000x20"}
      - {series: 'sightd_storage_free_bytes{instance="b"}', values: "600000000x20"}
      - {series: 'sightd_storage_up{instance="a"}', values: "1x10 0x10"}
      - {series: 'sightd_storage_up{instance="b"}', values: "1x14 0 1"}
      - {series: 'sightd_mqtt_up{instance="a"}', values: "0x20"}
      - {series: 'sightd_mqtt_up{instance="b"}', values: "1x12 0x5"}
    alert_rule_test:
      - alertname: SightdDiskLow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The state folder on a has under 500 MB left."}
      - alertname: SightdEventLogFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "sightd on a can't store events: its disk is full or slow."}
      - alertname: SightdMqttDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "sightd on a is not connected to its MQTT broker."}

  - name: alert targets, clips and exceptions
    interval: 1m
    input_series:
      - {series: 'sightd_sink_up{instance="a", sink="phone"}', values: "0x20"}
      - {series: 'sightd_sink_up{instance="a", sink="mqtt"}', values: "0x20"}
      - {series: 'sightd_sink_up{instance="b", sink="phone"}', values: "1x12 0x5"}
      - {series: 'sightd_clips_up{instance="a"}', values: "0x20"}
      - {series: 'sightd_clips_up{instance="b"}', values: "1x12 0x5"}
      - {series: 'sightd_errors_total{instance="a", part="camera"}', values: "0x12 1x5"}
      - {series: 'sightd_errors_total{instance="b", part="camera"}', values: "0 1x20"}
    alert_rule_test:
      - alertname: SightdAlertsUndelivered
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, sink: phone}
            exp_annotations: {summary: "sightd on a can't deliver to phone."}
      - alertname: SightdClipsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "sightd on a can't write clips."}
      - alertname: SightdExceptions
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, part: camera}
            exp_annotations: {summary: "sightd on a had an internal error in a camera."}
