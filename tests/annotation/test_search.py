import numpy as np
import pytest
from annotation.scenes import CAR, GROUND, ROOF, generate_car_scene

from fewpoint import FewpointError

STREET = generate_car_scene()
OBJECTS = STREET.attributes["instance"]
LOCKED, HIDDEN = 11, 12


def find_cars(client):
    return client.operations["find_similar"](class_id=client.get_class_id(CAR))


def accept_matches(client, search, **view):
    return client.send_edit(
        "label_matches",
        search_id=search["search_id"],
        min_similarity=search["default_similarity"],
        class_id=search["class_id"],
        view={"clip_planes": [], "hidden_class_ids": []} | view,
    )


def test_matches_replace_file_labels_but_not_locked_hidden_clipped_or_clicked_ones(open_client):
    client = open_client(STREET.with_labels(np.array([GROUND, CAR, LOCKED, HIDDEN, ROOF, ROOF])[OBJECTS]))
    client.send_edit("set_class_lock", class_id=client.get_class_id(LOCKED), is_locked=True)
    heights = STREET.xyz[:, 2]
    clicked_index = np.flatnonzero((OBJECTS == 4) & (heights < 0.8))[0]
    client.click_points([clicked_index], GROUND)
    before = client.session.state.get_labels()

    clip_plane = [0, 0, -1, 1 - client.session.workspace.scene.origin[2]]
    accept_matches(client, find_cars(client), clip_planes=[clip_plane], hidden_class_ids=[client.get_class_id(HIDDEN)])
    is_changed = client.session.state.get_labels() != before
    assert set(OBJECTS[is_changed]) == {4}
    assert heights[is_changed].max() < 1.01
    assert is_changed[(OBJECTS == 4) & (heights < 0.99)].mean() > 0.9
    assert not is_changed[clicked_index]


def test_a_search_needs_an_object_and_only_the_latest_can_be_accepted(open_client):
    client = open_client(STREET, fresh=True, names={CAR: "car"})
    with pytest.raises(FewpointError, match="expected a labelled object of car"):
        find_cars(client)
    client.click_points([0], CAR)
    with pytest.raises(FewpointError, match="Label one whole object with the lasso"):
        find_cars(client)
    client.click_points([np.flatnonzero(OBJECTS == 1)[-1]], CAR)
    first, second = find_cars(client), find_cars(client)
    with pytest.raises(FewpointError, match="Search again"):
        accept_matches(client, first)
    accept_matches(client, second)
    assert np.sum(client.session.state.get_labels() == CAR) == 1 + sum(second["point_counts"][128:])
