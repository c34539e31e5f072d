from sdfgtool.profiling import machine


def test_the_roofline_is_measured_once_for_each_number_of_threads(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(machine, "_SECONDS", 0.001)
    assert machine.cached_machine() is None
    measured = machine.measured_machine()
    assert measured.threads == 1
    assert measured.gflops > 0
    assert all(level.gbytes_per_s > 0 for level in measured.levels)
    assert measured.level_for(1 << 50).name == "memory"
    monkeypatch.setenv("CXX", "missing")
    assert machine.measured_machine() == measured
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert machine.cached_machine() is None


def test_a_damaged_cache_counts_as_none(tmp_path):
    (file := tmp_path / "machine.json").write_text('{"machine": {"levels": 3}}')
    assert machine.read_machine(file) is None
