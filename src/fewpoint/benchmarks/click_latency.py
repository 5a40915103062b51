"""The requests of one click on the labelling page, up to the new colors. The browser's drawing is not included."""

import itertools
import json
import urllib.request
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from fewpoint.annotation.edit_log import StartOptions
from fewpoint.annotation.server import AnnotationServer
from fewpoint.annotation.session import AnnotationSession
from fewpoint.annotation.workspace import Workspace

POINT_BUDGET = 2_000_000  # the page's default
TAB_ID = "benchmark"


class _Tab:
    """Shows the largest octree nodes, as the page does for the whole scan."""

    def __init__(self, server: AnnotationServer) -> None:
        self._url = server.url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._rng = np.random.default_rng(0)
        self._status = self._request_json("wait_for_status", tab=TAB_ID, version=-1)
        while self._status["is_predicting"]:
            self._poll_status()
        nodes = server.session.workspace.scene.octree.nodes
        order = sorted(range(len(nodes)), key=lambda index: -nodes[index].subtree_point_count)
        totals = itertools.accumulate(len(nodes[index].point_indices) for index in order)
        self._node_sizes = {
            index: len(nodes[index].point_indices)
            for index, total in zip(order, totals, strict=True)
            if total <= POINT_BUDGET
        }
        self._label_version = -1
        self._fetch_labels()

    def click_random_point(self) -> None:
        node = int(self._rng.choice(list(self._node_sizes)))
        response = self._request_json(
            "label_point",
            author={"tab": TAB_ID, "revision": self._status["revision"]},
            node=node,
            offset=int(self._rng.integers(self._node_sizes[node])),
            class_id=self._status["classes"][0]["id"],
        )
        self._status = response["status"]
        expected_version = self._status["label_version"] + 1
        while self._status["is_predicting"] and self._status["label_version"] < expected_version:
            self._poll_status()
        self._fetch_labels()

    def _poll_status(self) -> None:
        self._status = self._request_json("wait_for_status", tab=TAB_ID, version=self._status["version"])

    def _fetch_labels(self) -> None:
        versions = [(index, self._label_version) for index in self._node_sizes]
        content = self._request_bytes("read_label_updates", versions=versions, detail=None)
        self._label_version = int(np.frombuffer(content, "<i4", 1)[0])

    def _request_json(self, operation: str, **parameters: object) -> dict[str, Any]:
        return json.loads(self._request_bytes(operation, **parameters))

    def _request_bytes(self, operation: str, **parameters: object) -> bytes:
        with self._opener.open(f"{self._url}api/{operation}", json.dumps(parameters).encode()) as response:
            return response.read()


def create_click_callback(scan_path: Path, output_path: Path) -> Callable[[], None]:
    """Serve a partly labelled scan on loopback, until the returned function is garbage-collected."""
    with ExitStack() as stack:
        session = AnnotationSession(Workspace({scan_path: output_path}, StartOptions()))
        server = stack.enter_context(AnnotationServer(session))
        session.load_points()
        session.start_predicting()
        tab = _Tab(server)
        weakref.finalize(tab, stack.pop_all().close)
    return tab.click_random_point
