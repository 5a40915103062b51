"""The check for a stored code that could be a class or mean unlabelled."""

from collections import Counter
from collections.abc import Iterable

from fewpoint.core.cloud import PointCloud, count_codes
from fewpoint.core.errors import FewpointError

_ASPRS_UNCLASSIFIED, _ASPRS_GROUND = 1, 2


def check_unlabelled(clouds: Iterable[PointCloud]) -> None:
    """Refuse the chunks of one file if its most frequent code is ambiguous, and the user has not said what it means."""
    counts: Counter[int] = Counter()
    source = None
    for cloud in clouds:
        source = cloud.source
        if not source or source.codes is None or source.unlabelled is not None or source.labels is not cloud.labels:
            return
        counts.update(count_codes(source.codes))
    if source is None:
        return
    if source.has_asprs_codes:
        code = _ASPRS_UNCLASSIFIED
        is_ambiguous = counts[code] > max((counts[other] for other in counts if other > _ASPRS_GROUND), default=0)
    else:
        code = 0
        is_ambiguous = counts[code] > counts.total() / 2
    if is_ambiguous:
        raise FewpointError(
            f"{source.name or 'the cloud'}: {counts[code]:,} points have code {code}, which may mean unlabelled. "
            f"Pass `unlabelled={code}` if it does, or `unlabelled='none'` if it is a class."
        )
