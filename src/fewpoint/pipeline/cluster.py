"""Run tasks on a Dask cluster."""

import queue
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from fewpoint.core.errors import FewpointError, require_extra

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_TIMEOUT = 15  # seconds
WORKER_TIMEOUT = 60  # seconds for which the cluster may have no worker
POLL_INTERVAL = 1  # seconds
_KILLED_WORKERS = "every worker that ran this task died, perhaps for lack of memory."
_NO_WORKERS = "all workers have left the cluster. Start some, and pass `resume=True`."

Item = TypeVar("Item")
Value = TypeVar("Value")


@dataclass(frozen=True)
class LostTask(Generic[Item]):
    """An item whose task has no result because workers died."""

    item: Item
    reason: str


class Cluster:
    """Maps functions on the workers, and yields values in the order of completion."""

    def __init__(self, client: "Client") -> None:
        self._client = client

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """Raise if a task is lost."""
        for value in self.map_isolated(function, list(items)):
            if isinstance(value, LostTask):
                raise FewpointError(value.reason)
            yield value

    def map_isolated(
        self, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> Iterator[Value | LostTask[Item]]:
        """Yield a LostTask for an item that kills its workers, and values for all others."""
        # Dask retries a task whose worker died. It then blames every task that was queued on those workers too.
        suspects: list[LostTask[Item]] = []
        for value in self._map_once(function, items):
            if isinstance(value, LostTask):
                suspects.append(value)
            else:
                yield value
        for suspect in suspects:
            if len(suspects) > 1 and suspect.reason == _KILLED_WORKERS:
                yield from self._map_once(function, [suspect.item])
            else:
                yield suspect

    def _map_once(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value | LostTask[Item]]:
        from distributed import KilledWorker

        shared_function = self._client.submit(lambda: function, pure=False)  # sends a model once to each worker
        pending = {self._client.submit(_call_function, shared_function, item, pure=False): item for item in items}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for submitted in pending:
            submitted.add_done_callback(finished.put)
        while pending and (future := self._wait_for_future(finished)):
            item = pending.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                yield LostTask(item, _KILLED_WORKERS)
            future.release()
        self._client.cancel(list(pending))
        for item in pending.values():
            yield LostTask(item, _NO_WORKERS)

    def _wait_for_future(self, finished: "queue.SimpleQueue[Future]") -> "Future | None":
        """Return the next finished future, or None once the cluster has had no worker for WORKER_TIMEOUT."""
        deadline = time.monotonic() + WORKER_TIMEOUT
        while time.monotonic() < deadline:
            try:
                return finished.get(timeout=POLL_INTERVAL)
            except queue.Empty:
                if self._client.nthreads():
                    deadline = time.monotonic() + WORKER_TIMEOUT
        return None


def _call_function(function: Callable[[Item], Value], item: Item) -> Value:
    return function(item)


@contextmanager
def connect_cluster(address: str, shared_paths: Sequence[Path]) -> Iterator[Cluster]:
    """Connect to the scheduler at `address`, and check that every worker can access the absolute `shared_paths`."""
    with require_extra("cluster"):
        from distributed import Client
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FewpointError(f"no Dask scheduler answers at {address}. Start one with: dask scheduler") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT)
        except TimeoutError as error:
            raise FewpointError(f"the scheduler has no workers. Start one with: dask worker {address}") from error
        missing_paths_by_worker = client.run(lambda: [str(path) for path in shared_paths if not path.exists()])
        for worker, missing_paths in missing_paths_by_worker.items():
            if missing_paths:
                raise FewpointError(f"the worker {worker} cannot access {missing_paths[0]}. Use shared storage.")
        yield Cluster(client)
