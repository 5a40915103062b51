"""OFF, OBJ and STL."""

from pathlib import Path

import pytest

import fewpoint

CORNERS = ["0 0 0", "1 0 0", "1 1 0", "0 1 0"]
TRIANGLE_CORNERS = [CORNERS[index] for index in (0, 1, 2, 0, 2, 3)]
SQUARES = {
    "mesh.off": "OFF # comment\n4 1 0\n\n" + "\n".join(CORNERS) + "\n4 0 1 2 3 255 0 0\n",
    "mesh.obj": "".join(f"v {corner}\n" for corner in CORNERS) + "vt 0 0\nf 1/1 2/1 \\\n -2/1 -1/1\n",
    "mesh.stl": "solid vertex test\n" + "".join(f" vertex {corner}\n" for corner in TRIANGLE_CORNERS) + "endsolid\n",
}


@pytest.mark.parametrize("name", SQUARES)
@pytest.mark.parametrize(("prefix", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_square_is_two_triangles(name, prefix, newline):
    Path(name).write_text(prefix + SQUARES[name], encoding="utf-8", newline=newline)
    mesh = fewpoint.read(name)
    assert len(mesh) == 4
    assert [f"{x:g} {y:g} {z:g}" for x, y, z in mesh.xyz[mesh.faces.ravel()]] == TRIANGLE_CORNERS


def test_face_with_a_missing_vertex_is_refused():
    Path("mesh.obj").write_text("v 0 0 0\nv 1 0 0\nf 1 2 3\n")
    with pytest.raises(fewpoint.FewpointError, match="vertex indices"):
        fewpoint.read("mesh.obj")
