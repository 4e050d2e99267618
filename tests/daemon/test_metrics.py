from sightd.daemon.metrics import MAX_STAGES, CameraMetrics, Metrics


def test_a_worker_can_add_only_a_few_stages_and_only_with_plain_names():
    metrics = Metrics()
    names = ["a b", *("x" * length for length in range(1, 100))]
    CameraMetrics(metrics, "door", float).worked(
        {"decode": [0.002], **{name: [1] for name in names}}, {"a b": 1}
    )
    assert metrics.registry.get_sample_value("sightd_stage_seconds_sum", {"stage": "decode"}) == 0.002
    assert len(metrics.stages) == MAX_STAGES
    assert "a b" not in metrics.stages
