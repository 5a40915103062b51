"""Resolves the page's clicks, strokes and outlines to points at full resolution, and turns them into edits."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from fewpoint.annotation.class_editor import get_unlocked_class
from fewpoint.annotation.edits import LabelEdit
from fewpoint.annotation.label_state import NO_CLASS, create_lock_table
from fewpoint.annotation.search import MIN_SIMILARITY, find_protected_points
from fewpoint.annotation.selection import RegionSelector, Viewport, compute_unclipped_mask, rasterize_region
from fewpoint.annotation.session import AnnotationSession, Author
from fewpoint.core.cloud import UNLABELLED
from fewpoint.core.errors import FewpointError

SUGGESTION_CANDIDATE_COUNT = 100
SKIP_RADIUS = 10  # point spacings; a suggestion this near to a skipped one probably shows the same thing


class View(TypedDict):
    """What a tab displays."""

    matrix: list[list[float]]
    width: int
    height: int
    clip_planes: list[list[float]]
    hidden_class_ids: list[int]


def _parse_matrix(rows: list[list[float]], column_count: int) -> np.ndarray:
    matrix = np.array(rows, np.float64).reshape(-1, column_count)
    if not np.isfinite(matrix).all():
        raise FewpointError("expected finite coordinates in the view.")
    return matrix


@dataclass(frozen=True)
class PointEditor:
    """The caller holds the session's condition. A method can return a message for the user."""

    session: AnnotationSession

    def label_point(self, author: Author, node: int, offset: int, class_id: int) -> str | None:
        return self._assign_class(author, np.array([self._get_point_index(node, offset)]), class_id)

    def label_suggestion(self, author: Author, point_index: int, class_id: int) -> str | None:
        if not 0 <= point_index < len(self.session.state.class_ids):
            raise FewpointError(f"expected the index of a point, got {point_index}.")
        return self._assign_class(author, np.array([point_index]), class_id)

    def label_segment(self, author: Author, node: int, offset: int, class_id: int, view: View) -> str | None:
        """Label the smooth surface that holds a point, except for its hidden and clipped parts."""
        is_in_segment = self.session.worker.predictor.compute_segment_mask(self._get_point_index(node, offset))
        return self._assign_class(author, self._select_displayed(view, is_in_segment), class_id)

    def label_matches(
        self, author: Author, search_id: int, min_similarity: int, class_id: int, view: View
    ) -> str | None:
        """Label the matches of the search `search_id`, except for their hidden and clipped parts."""
        session = self.session
        if session.similarities is None or search_id != session.search_count:
            raise FewpointError("another tab has searched since. Search again.")
        is_match = session.similarities >= max(min_similarity, MIN_SIMILARITY)
        is_match &= ~find_protected_points(session.state, class_id)
        message = self._assign_class(author, self._select_displayed(view, is_match), class_id)
        return message or "The matches are labelled. Z undoes that."

    def label_region(
        self,
        author: Author,
        view: View,
        path: list[list[float]],
        radius: float | None,
        class_id: int,
        include_occluded: bool,
    ) -> str | None:
        """Label the points under a stroke of `radius` pixels along `path`, or else inside that polygon."""
        viewport = Viewport(_parse_matrix(view["matrix"], 4), view["width"], view["height"])
        selector = RegionSelector(
            self.session.workspace.scene.octree,
            viewport,
            _parse_matrix(view["clip_planes"], 4),
            lambda point_indices: self._is_displayed(view, point_indices),
            self._get_spacing(),
        )
        region = rasterize_region(viewport, _parse_matrix(path, 2), radius)
        return self._assign_class(author, selector.select_points(region, include_occluded), class_id)

    def label_suspect_region(self, author: Author, index: int, class_id: int) -> str | None:
        return self._assign_class(author, np.sort(self.session.suspect_regions[author.tab][index]), class_id)

    def suggest_point(self, skipped: list[int], view: View) -> dict[str, Any] | None:
        """Return the most informative point that is not near a `skipped` one, preferably inside the clip planes."""
        octree = self.session.workspace.scene.octree
        candidates = self.session.worker.suggest_points(SUGGESTION_CANDIDATE_COUNT + len(skipped))
        positions = octree.read_positions(np.append(candidates, np.array(skipped, np.int64)))
        positions, skipped_positions = np.split(positions, [len(candidates)])
        distances = np.linalg.norm(positions[:, None] - skipped_positions, axis=2)
        rows = np.flatnonzero((distances > SKIP_RADIUS * self._get_spacing()).all(axis=1))
        if not len(rows):
            return None
        row = rows[compute_unclipped_mask(positions[rows], _parse_matrix(view["clip_planes"], 4)).argmax()]
        return {"point_index": int(candidates[row]), "position": positions[row].tolist()}

    def _get_point_index(self, node: int, offset: int) -> int:
        if min(node, offset) < 0:
            raise FewpointError(f"expected a non-negative node and offset, got {node} and {offset}.")
        return int(self.session.workspace.scene.octree.nodes[node].point_indices[offset])

    def _get_spacing(self) -> float:
        summary = self.session.workspace.scene.summary
        return summary.spacing if summary else 1.0

    def _select_displayed(self, view: View, mask: np.ndarray) -> np.ndarray:
        """Return the indices of the points in `mask` (point_count,) that are neither hidden nor clipped."""
        octree, clip_planes = self.session.workspace.scene.octree, _parse_matrix(view["clip_planes"], 4)
        mask = mask.copy()
        for node in octree.nodes if len(clip_planes) else ():
            if mask[node.point_indices].any():
                mask[node.point_indices] &= compute_unclipped_mask(octree.read_vertices(node)["position"], clip_planes)
        point_indices = np.flatnonzero(mask)
        return point_indices[self._is_displayed(view, point_indices)]

    def _is_displayed(self, view: View, point_indices: np.ndarray) -> np.ndarray:
        if not view["hidden_class_ids"]:
            return np.ones(len(point_indices), bool)
        return ~np.isin(self.session.result.get_class_ids(point_indices), view["hidden_class_ids"])

    def _assign_class(self, author: Author, point_indices: np.ndarray, class_id: int) -> str | None:
        """Give `class_id` to the points that no lock protects. NO_CLASS erases their labels."""
        state = self.session.state
        code = UNLABELLED if class_id == NO_CLASS else get_unlocked_class(state, class_id).code
        is_locked = create_lock_table(state.classes)
        previous_ids = state.class_ids[point_indices]
        is_different = previous_ids != class_id
        changed_indices = point_indices[is_different & ~is_locked[previous_ids]].astype(np.uint32)
        if len(changed_indices):
            self.session.commit_edit(LabelEdit(code, changed_indices), author)
        if locked_count := int(is_different.sum()) - len(changed_indices):
            return f"Points changed: {len(changed_indices):,}. Points protected by a lock: {locked_count:,}."
        return None if len(changed_indices) else "No label changed."
