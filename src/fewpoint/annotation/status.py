"""Change notification between the server's threads and the open tabs."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

TAB_TIMEOUT_SECONDS = 4.0  # an open tab polls several times within this

ReportProgress = Callable[[float], None]  # takes the finished fraction


@dataclass
class Task:
    name: str
    fraction: float | None = None


@dataclass(frozen=True)
class Notice:
    """The outcome of a background task."""

    number: int
    text: str
    is_error: bool


class StatusBoard:
    """`condition` guards all mutable state of a session. `version` counts the changes that tabs must hear of."""

    def __init__(self) -> None:
        self.condition = threading.Condition()
        self.version = 0
        self.tasks: list[Task] = []
        self.notice: Notice | None = None
        self._poll_times: dict[str, float] = {}

    def publish_change(self) -> None:
        with self.condition:
            self.version += 1
            self.condition.notify_all()

    def publish_notice(self, text: str, is_error: bool = False) -> None:
        with self.condition:
            self.notice = Notice(self.version, text, is_error)
            self.publish_change()

    @contextmanager
    def track_task(self, name: str) -> Iterator[ReportProgress]:
        task = Task(name)

        def report_progress(fraction: float) -> None:
            task.fraction = fraction
            self.publish_change()

        with self.condition:
            self.tasks.append(task)
            self.publish_change()
        try:
            yield report_progress
        finally:
            with self.condition:
                self.tasks.remove(task)
                self.publish_change()

    def record_poll(self, tab: str) -> None:
        self._poll_times[tab] = time.monotonic()

    def close_tab(self, tab: str) -> None:
        self._poll_times.pop(tab, None)

    def is_tab_open(self, tab: str) -> bool:
        return time.monotonic() - self._poll_times.get(tab, -TAB_TIMEOUT_SECONDS) < TAB_TIMEOUT_SECONDS
