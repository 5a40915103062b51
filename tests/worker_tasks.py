"""Tasks that a worker process can import, unlike those of a test module."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class TaskThatKillsWorkers:
    parent_id: int

    def __call__(self, job):
        if job.file.path.stem == "09" and os.getpid() != self.parent_id:
            os._exit(1)
        job.staging_path.write_text("done")
        return os.getpid()
