from sightd.daemon.metrics import CameraMetrics, Metrics


def test_a_scrape_and_the_status_include_the_latest_frame():
    metrics = Metrics()
    camera = CameraMetrics(metrics, "door")
    camera.observe("decode", 0.002)
    assert metrics.registry.get_sample_value("sightd_stage_seconds_sum", {"stage": "decode"}) == 0.002
    camera.processed(1.0, 1.01)
    assert camera.summary()["frames"]["processed"] == 1
