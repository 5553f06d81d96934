from benchmarks.gate import optimizations, rates, referee


def test_the_benchmark_runs_and_a_model_with_no_noise_is_never_misjudged():
    (table,) = referee.tables(2, "quick")
    assert table.rows[0][:4] == (30, 0.0, "0.0%", "100.0%")
    assert optimizations.optimize([0.0] * 7, [1.0] * 7, "quick").advice == "adopt"


def test_the_recorded_rates_are_skipped_with_a_reason_where_they_are_absent(monkeypatch, tmp_path):
    monkeypatch.setattr(rates, "OUTCOMES", tmp_path / "outcomes.csv")
    (table,) = rates.recorded(1, "quick")
    assert "Skipped" in str(table) and not table.missed
