"""Optimizes programs for a GPU, and lists what `analyze` says of their kernels. docs/performance.md has the figures.

python benchmarks/kernel_counts.py [--backend hip] FILE...
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import sdfgtool
from sdfgtool.cli.kernel_report import kernel_report
from sdfgtool.formats import files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--backend", default="cuda")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{'program':22} kernels   used  lowest  registers  spilled")
    for file in options.files:
        with tempfile.TemporaryDirectory() as folder:
            sdfgtool.load(file).optimize(options.backend).save(moved := Path(folder, "gpu.sdfg"))
            kernels = kernel_report(files.load(moved), options.backend, None, None, ()).kernels
        moved_bytes = sum(each.moved_bytes for each in kernels)
        used = sum(each.counts.used_bytes for each in kernels) / moved_bytes
        lowest = min(each.used_share for each in kernels if each.moved_bytes > moved_bytes / 20)
        needs = [each.resources for each in kernels if each.resources]
        registers, spilled = (max((each[at] for each in needs), default="-") for at in (0, 1))
        print(
            f"{file.parent.name:22} {len(kernels):7} {used:6.0%} {lowest:7.0%} {registers:10} {spilled:8}", flush=True
        )


if __name__ == "__main__":
    main()
