import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from annotation.scenes import generate_roof_scene

from fewpoint import FewpointError
from fewpoint.annotation.server import AnnotationServer

ADD_CLASS = json.dumps({"author": {"tab": "a", "revision": 0}, "name": "oak"})


def test_server_answers_only_its_own_page(open_session):
    with AnnotationServer(open_session(generate_roof_scene(500))) as server:
        url = urlsplit(server.url)

        def get_status(route, body=None, prefix=url.path, **headers):
            with closing(http.client.HTTPConnection(url.hostname, url.port)) as connection:
                connection.request("POST" if body else "GET", prefix + route, body, headers)
                response = connection.getresponse()
                assert "default-src 'self'" in response.headers["Content-Security-Policy"]
                assert response.headers["Access-Control-Allow-Origin"] is None
                return response.status

        assert url.hostname == "127.0.0.1"
        assert get_status("") == get_status("main.js") == 200
        assert get_status("", prefix="/other/") == get_status("", prefix="/") == get_status("", Host="a.test") == 403
        assert get_status("api/add_class", ADD_CLASS, Origin="http://a.test") == 403
        assert get_status("api/add_class", ADD_CLASS, Origin="null") == 403
        assert get_status("../server.py") == 404
        assert get_status("api/add_class", "[") == get_status("api/read_vertices", '{"nodes": [9]}') == 400
        assert server.session.revision == 0
        assert get_status("api/add_class", ADD_CLASS) == 200
        assert server.session.revision == 1


def test_port_in_use_is_reported(open_session):
    with AnnotationServer(open_session(generate_roof_scene(500), load=False)) as server:
        port = urlsplit(server.url).port
        with pytest.raises(FewpointError, match=f"port {port}"), AnnotationServer(server.session, port):
            pass
