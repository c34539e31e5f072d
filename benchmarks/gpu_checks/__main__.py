"""Does one job, in a process of its own, since after a fault on the GPU all later calls of a process fail."""

import json
import sys
import traceback
import warnings
from pathlib import Path

from gpu_checks import machinery, programs
from gpu_checks.cases import case_at
from gpu_checks.device import Device, Skipped, Wrong


def outcome(job, path, scratch, device):
    try:
        if job == "machinery":
            return (machinery.CHECKS.get(path) or machinery.LIMITS[path][0])(device, scratch)
        return getattr(programs, job)(device, case_at(Path(path), scratch))
    except Skipped as reason:
        return {"skipped": str(reason)}
    except Wrong as problem:
        return {"problem": str(problem)}
    except Exception as error:
        traceback.print_exc()
        said = next((line for line in str(error).splitlines() if "error: " in line), str(error))  # A compiler's log.
        return {"problem": f"{type(error).__name__}: {' '.join(said.split())[-300:]}"}


warnings.simplefilter("ignore")
job, path, scratch, backend, where, answer = sys.argv[1:]
Path(answer).write_text(json.dumps(outcome(job, path, Path(scratch), Device(backend, where == "emulator"))))
