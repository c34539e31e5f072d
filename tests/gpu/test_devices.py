import errno
from pathlib import Path

from sdfgtool.backends.gpu.dialects import Hip


def test_the_gpus_of_other_jobs_are_skipped(tmp_path, monkeypatch):
    for node, version in enumerate((0, 90402, 90010, 90402)):
        (tmp_path / str(node)).mkdir()
        (tmp_path / str(node) / "properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")
    read_text = Path.read_text

    def as_under_slurm(path, **options):
        if path.parent.name in ("1", "3"):
            raise OSError(errno.EPERM, "Operation not permitted")
        return read_text(path, **options)

    monkeypatch.setattr(Hip, "topology", tmp_path)
    monkeypatch.setattr(Path, "read_text", as_under_slurm)
    assert Hip().devices() == [("AMD GPU 0", "gfx90a")]
