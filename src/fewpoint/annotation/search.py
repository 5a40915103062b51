"""The page's one-class search: the objects that look like the labelled ones of a class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from fewpoint.annotation.class_editor import get_unlocked_class
from fewpoint.annotation.label_state import LabelSource, LabelState, create_lock_table
from fewpoint.annotation.session import AnnotationSession
from fewpoint.core.cloud import UNLABELLED
from fewpoint.core.errors import FewpointError
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.methods.search.matching import NoExampleObjectError

# A similarity is a byte, linear in the logit of the search's score. 0 is no match.
DEFAULT_SIMILARITY = 128  # at the score 0.5, from which `segment` accepts a match
MIN_SIMILARITY = 48
MAX_SIMILARITY = 255
_SIMILARITY_PER_LOGIT = 32


@dataclass(frozen=True)
class Searcher:
    session: AnnotationSession

    def find_similar(self, class_id: int) -> dict[str, Any]:
        """Search the scan for the page to show the matches. Return the SearchResult record of page/protocol.js."""
        session = self.session
        with session.board.track_task("Searching") as report_progress:
            with session.board.condition:
                label_class = get_unlocked_class(session.state, class_id)
                is_example = _select_examples(session.state, class_id)
            if not is_example.any():
                raise FewpointError(f"expected a labelled object of {label_class.name}, got none. Click one first.")
            scan = session.workspace.scan.with_labels(
                lambda cloud, start: np.where(is_example[start : start + len(cloud)], label_class.code, UNLABELLED)
            )
            segmenter = Segmenter(resolution=session.workspace.options.resolution)
            similarities, searched_count = np.zeros(len(scan), np.uint8), 0
            try:
                with segmenter.open_fill_in(scan, session.workspace.runner) as labeler:
                    for point_indices, values in labeler.label_tiles(_to_similarities):
                        similarities[point_indices] = values
                        searched_count += len(values)
                        report_progress(searched_count / len(similarities))
            except NoExampleObjectError as error:
                raise FewpointError(
                    f"expected labels of {label_class.name} on an object that stands apart above the ground, got none. "
                    "Label one whole object with the lasso or the brush."
                ) from error
        with session.board.condition:
            similarities[find_protected_points(session.state, class_id)] = 0
            return {
                "search_id": session.set_similarities(similarities),
                "class_id": class_id,
                "similarity_range": [MIN_SIMILARITY, MAX_SIMILARITY],
                "default_similarity": DEFAULT_SIMILARITY,
                "point_counts": np.bincount(similarities[similarities > 0], minlength=MAX_SIMILARITY + 1).tolist(),
            }


def find_protected_points(state: LabelState, class_id: int) -> np.ndarray:
    """Return the (point_count,) mask of the points that a lock or the user's own label keeps from being a match."""
    is_fixed = create_lock_table(state.classes)[state.class_ids] | (state.sources >= LabelSource.PAINTED)
    return is_fixed & (state.class_ids != class_id)


def _select_examples(state: LabelState, class_id: int) -> np.ndarray:
    """Return the (point_count,) mask of the user's own labels of a class, or without any, of the file's."""
    is_member = state.class_ids == class_id
    is_own = is_member & (state.sources >= LabelSource.PAINTED)
    return is_own if is_own.any() else is_member


def _to_similarities(scores: np.ndarray) -> np.ndarray:
    similarities = (DEFAULT_SIMILARITY + _SIMILARITY_PER_LOGIT * logit(scores[:, 0])).clip(0, MAX_SIMILARITY)
    return np.where(similarities < MIN_SIMILARITY, 0, similarities).astype(np.uint8)
