# Prometheus alert rules. They expect the scrape job to be called sightd.
groups:
  - name: sightd
    rules:
      - alert: SightdDown
        expr: up{job="sightd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "sightd on {{ $labels.instance }} does not answer."}

      - alert: SightdNoWorkers
        expr: sum without (kind) (sightd_workers) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "sightd on {{ $labels.instance }} has no workers, so it detects nothing."}

      - alert: SightdCameraDown
        expr: sightd_camera_up == 0 unless sightd_camera_paused == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Camera {{ $labels.camera }} delivers no video."}

      - alert: SightdHighLatency
        expr: histogram_quantile(0.99, rate(sightd_frame_latency_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of the frames of {{ $labels.camera }} take more than 250 ms."}

      # Lag falls to nothing at each skip to a keyframe, so it is never high for long.
      - alert: SightdCameraLagging
        expr: avg_over_time(sightd_camera_lag_seconds[5m]) > 0.4
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Detection does not keep up with {{ $labels.camera }}."}

      - alert: SightdDroppingFrames
        expr: >
          sum without (outcome) (rate(sightd_frames_total{outcome=~"dropped|failed"}[5m]))
          / sum without (outcome) (rate(sightd_frames_total{outcome!="skipped"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 10% of the frames of {{ $labels.camera }} are dropped or fail."}

      - alert: SightdDiskLow
        expr: sightd_storage_free_bytes < 500e6
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The state folder on {{ $labels.instance }} has under 500 MB left."}

      - alert: SightdEventLogFailing
        expr: sightd_storage_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "sightd on {{ $labels.instance }} can't store events: its disk is full or slow."}

      - alert: SightdMqttDown
        expr: sightd_mqtt_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "sightd on {{ $labels.instance }} is not connected to its MQTT broker."}

      - alert: SightdAlertsUndelivered
        expr: sightd_sink_up{sink!="mqtt"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "sightd on {{ $labels.instance }} can't deliver to {{ $labels.sink }}."}

      - alert: SightdClipsFailing
        expr: sightd_clips_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "sightd on {{ $labels.instance }} can't write clips."}

      - alert: SightdExceptions
        expr: increase(sightd_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "sightd on {{ $labels.instance }} had an internal error in a {{ $labels.part }}."}
