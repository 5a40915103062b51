from pathlib import Path

import pytest

import fewpoint

from io_samples import make_cloud


def test_unsupported_extension_lists_the_supported_ones():
    Path("scan.foo").write_text("1 2 3")
    with pytest.raises(fewpoint.FewpointError, match=r"cannot read \.foo; expected one of .*\.e57"):
        fewpoint.read("scan.foo")
    with pytest.raises(fewpoint.FewpointError, match=r"cannot write \.e57; expected one of .*\.label\.$"):
        fewpoint.write("scan.e57", make_cloud())
