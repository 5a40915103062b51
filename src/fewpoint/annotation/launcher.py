"""Runs the labelling page until the process is interrupted."""

import logging
import threading
import time
import webbrowser
from collections.abc import Callable

from fewpoint.annotation.server import AnnotationServer
from fewpoint.annotation.session import AnnotationSession
from fewpoint.annotation.workspace import Workspace

log = logging.getLogger(__name__)

ANNOUNCEMENT_TIMEOUT_SECONDS = 1.5
IDLE_INTERVAL_SECONDS = 3600


def serve_page(workspace: Workspace, port: int, open_browser: bool, print_url: Callable[[str], None]) -> None:
    """Announce the page once the scan has been read, or earlier if that takes long, so that it can show progress."""
    is_read = threading.Event()
    has_failed = False

    def announce_page() -> None:
        is_read.wait(ANNOUNCEMENT_TIMEOUT_SECONDS)
        if not has_failed:
            print_url(server.url)
            log.info("Every edit is saved in %s. Press Ctrl-C to stop.", workspace.paths.edit_log)
            if open_browser:
                webbrowser.open(server.url)

    with AnnotationServer(AnnotationSession(workspace), port) as server:
        # On a thread, also because a text-mode browser blocks until it exits.
        threading.Thread(target=announce_page, daemon=True).start()
        try:
            server.session.load_points()
        except BaseException:
            has_failed = True
            raise
        finally:
            is_read.set()
        server.session.start_predicting()
        while True:
            time.sleep(IDLE_INTERVAL_SECONDS)  # unlike a lock, this can be interrupted on Windows too
