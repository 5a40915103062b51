"""Small scenes, and a client that uses a session as the page does."""

import numpy as np
from instances.scenes import assemble_scene, rotate, sample_box, sample_car

from fewpoint import PointCloud
from fewpoint.annotation.api import create_operations
from fewpoint.annotation.label_state import create_code_table

GROUND, ROOF, CAR = 2, 6, 9


def generate_roof_scene(point_count=6000):
    """Return a blue 20 m square of ground, with a red 6 m roof 3 m above its middle and ground under that too."""
    rng = np.random.default_rng(0)
    ground = rng.uniform(-10, 10, (point_count, 3)) * [1, 1, 0]
    roof = rng.uniform(-3, 3, (point_count * 9 // 100, 3)) * [1, 1, 0] + [0, 0, 3]
    labels = np.repeat([GROUND, ROOF], [len(ground), len(roof)])
    colors = np.where(labels[:, None] == ROOF, [0.8, 0.2, 0.2], [0.2, 0.2, 0.8])
    return PointCloud(np.vstack([ground, roof]).round(3), colors, labels, up="z")


def generate_car_scene():
    """Return a street with four cars at x = 0, 7, 14 and 21, which are the objects 1 to 4, and a house."""
    rng = np.random.default_rng(0)
    cars = [rotate(sample_car(rng), 50 * index) + [7 * index, 0, 0] for index in range(4)]
    return assemble_scene(rng, [*cars, sample_box(rng, (8, 5, 5), 30, (10, 8))], 30, labels=[CAR] * 4 + [ROOF])


class Client:
    def __init__(self, session, tab="tab"):
        self.session = session
        self.tab = tab
        self.operations = create_operations(session)
        self.node_labels = {}
        self.label_version = -1

    def send_edit(self, operation, revision=None, **parameters):
        author = {"tab": self.tab, "revision": self.session.revision if revision is None else revision}
        return self.operations[operation](author=author, **parameters)["message"]

    def get_class_id(self, code):
        return self.session.state.find_class_id(code)

    def click_points(self, point_indices, codes):
        for point_index, code in zip(point_indices, np.broadcast_to(codes, len(point_indices)), strict=True):
            self.send_edit("label_suggestion", point_index=int(point_index), class_id=self.get_class_id(code))

    def fetch_labels(self):
        """Bring the labels of all nodes up to date, as node_cache.js does. Return the response's size in bytes."""
        with self.session.board.condition:
            self.session.worker.wait_until_idle()
        nodes = self.session.workspace.scene.octree.nodes
        versions = [(index, self.label_version) for index in range(len(nodes))]
        content = self.operations["read_label_updates"](versions=versions, detail=None)
        self.label_version, *change_counts = np.frombuffer(content, "<i4", 1 + len(nodes)).tolist()
        values = np.frombuffer(content, "<u2", offset=4 * (1 + len(nodes)))
        for index, count in enumerate(change_counts):
            if count == len(nodes[index].point_indices):
                self.node_labels[index], values = values[:count].copy(), values[count:]
            else:
                self.node_labels[index][values[:count]], values = values[count : 2 * count], values[2 * count :]
        return len(content)

    def get_displayed_codes(self):
        self.fetch_labels()
        code_table = create_code_table(self.session.state.classes)
        codes = np.full(len(self.session.state.class_ids), -1)
        for index, node in enumerate(self.session.workspace.scene.octree.nodes):
            codes[node.point_indices] = code_table[self.node_labels[index] & 0xFF]
        return codes

    def export(self, rename_protected=False):
        """Export, wait for the end, and return the notice."""
        plan = self.operations["plan_export"]()
        backup_paths = [entry["path"] for entry in plan["protected_files"] if rename_protected]
        self.send_edit("start_export", planned_revision=plan["revision"], backup_paths=backup_paths)
        with self.session.board.condition:
            self.session.board.condition.wait_for(lambda: not self.session.is_exporting)
        return self.session.board.notice
