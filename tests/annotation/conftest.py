from contextlib import ExitStack
from pathlib import Path

import pytest
from annotation.scenes import Client

import fewpoint
from fewpoint.annotation.edit_log import StartOptions
from fewpoint.annotation.session import AnnotationSession
from fewpoint.annotation.workspace import Workspace


@pytest.fixture
def open_session():
    """Return a function that opens a session on scan.laz, after writing `cloud` there. Sessions close at the end."""
    with ExitStack() as stack:

        def open_session(cloud=None, outputs=None, force=False, load=True, **options):
            if cloud is not None:
                fewpoint.write("scan.laz", cloud)
            workspace = Workspace(outputs or {Path("scan.laz"): Path("out.laz")}, StartOptions(**options), force)
            session = AnnotationSession(workspace)
            stack.callback(session.close)
            if load:
                session.load_points()
                session.start_predicting()
            return session

        yield open_session


@pytest.fixture
def open_client(open_session):
    return lambda *arguments, **options: Client(open_session(*arguments, **options))
