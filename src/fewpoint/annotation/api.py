"""The operations that the page can request. Each takes the keys of a JSON object as keyword arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fewpoint.annotation.analysis import Analyzer
from fewpoint.annotation.class_editor import ClassEditor
from fewpoint.annotation.exporter import Exporter
from fewpoint.annotation.octree import Octree
from fewpoint.annotation.point_editor import PointEditor
from fewpoint.annotation.search import Searcher
from fewpoint.annotation.session import AnnotationSession, Author

Operation = Callable[..., Any]  # returns bytes, or a value for JSON


def create_operations(session: AnnotationSession) -> dict[str, Operation]:
    classes, points, exporter = ClassEditor(session), PointEditor(session), Exporter(session)
    analyzer = Analyzer(session)
    octree = session.workspace.scene.octree
    edit_operations: list[Operation] = [
        classes.add_class,
        classes.update_class,
        classes.remove_class,
        classes.set_class_lock,
        classes.set_fill,
        classes.undo,
        classes.redo,
        points.label_point,
        points.label_suggestion,
        points.label_segment,
        points.label_region,
        points.label_suspect_region,
        points.label_matches,
        exporter.start_export,
    ]
    return {
        "wait_for_status": session.wait_for_status,
        "close_tab": session.board.close_tab,
        "list_nodes": partial(_list_nodes, octree),
        "read_vertices": partial(_read_vertices, octree),
        "read_label_updates": session.read_label_updates,
        "suggest_point": partial(_run_locked, session, points.suggest_point),
        "find_suspect_regions": analyzer.find_suspect_regions,
        "read_region_positions": analyzer.read_region_positions,
        "split_class": analyzer.split_class,
        "find_similar": Searcher(session).find_similar,
        "plan_export": exporter.plan_export,
        **{operation.__name__: partial(_run_edit, session, operation) for operation in edit_operations},
    }


def _run_locked(session: AnnotationSession, operation: Operation, /, **parameters: Any) -> Any:
    with session.board.condition:
        return operation(**parameters)


def _run_edit(
    session: AnnotationSession, operation: Operation, /, author: dict[str, Any], **parameters: Any
) -> dict[str, Any]:
    with session.board.condition:
        session.check_author(Author(**author))
        message = operation(Author(**author), **parameters)
        return {"status": session.get_status(), "message": message}


def _list_nodes(octree: Octree, /, start: int) -> list[dict[str, Any]]:
    return [
        {
            "parent": node.parent,
            "bounds": node.bounds.tolist(),
            "point_count": len(node.point_indices),
            "subtree_point_count": node.subtree_point_count,
        }
        for node in octree.nodes[start:]
    ]


def _read_vertices(octree: Octree, /, nodes: list[int]) -> bytes:
    return b"".join(octree.read_vertices(octree.nodes[index]).tobytes() for index in nodes)
