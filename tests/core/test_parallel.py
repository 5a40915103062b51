"""The thread pool."""

import pytest

from fewpoint.core.parallel import parallel_map


@pytest.mark.parametrize("failing_index", [0, 1, 99])
def test_errors_propagate_and_the_pool_keeps_working(failing_index):
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda index: 1 / (index - failing_index), range(100))
    assert parallel_map(lambda index: parallel_map(abs, [-index, 1]), range(50)) == [[index, 1] for index in range(50)]
