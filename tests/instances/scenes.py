"""Generated scenes whose objects and sizes are known. The ground has code 2, and the objects have code 5."""

import numpy as np

import fewpoint

GROUND, OBJECT, STALK = 2, 5, 4


def sample_cylinder(rng, radius, height, count, arc=2 * np.pi):
    angles = rng.uniform(0, arc, count)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), rng.uniform(0, height, count)])


def sample_box(rng, size, density, center=(0, 0), base=0):
    """The top and the four sides."""
    size = np.asarray(size, float)
    faces = []
    for axis, side in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1)]:
        face = rng.random((int(density * size.prod() / size[axis]), 3))
        face[:, axis] = side
        faces.append(face)
    return (np.concatenate(faces) - [0.5, 0.5, 0]) * size + [*center, base]


def rotate(xyz, degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return xyz @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])


def sample_chair(rng, density=2500):
    legs = [sample_cylinder(rng, 0.02, 0.43, 60) + [x, y, 0] for x in (-0.2, 0.2) for y in (-0.2, 0.2)]
    seat = sample_box(rng, (0.46, 0.46, 0.04), density, base=0.43)
    return np.concatenate([*legs, seat, sample_box(rng, (0.46, 0.03, 0.45), density / 2, (0, 0.22), 0.47)])


def sample_car(rng, density=60, length=4.2):
    body = sample_box(rng, (length, 1.8, 0.7), density, base=0.2)
    return np.concatenate([body, sample_box(rng, (length / 2, 1.6, 0.55), density, (-0.2, 0), 0.9)])


def sample_tree(rng, height, diameter, crown_radius, crown_count=2500):
    """A stem, and a crown that fills an ellipsoid."""
    directions = rng.normal(size=(crown_count, 3))
    ball = directions / np.linalg.norm(directions, axis=1, keepdims=True) * rng.random((crown_count, 1)) ** (1 / 3)
    crown = np.vstack([ball, [0, 0, 1]]) * [crown_radius, crown_radius, 0.3 * height] + [0, 0, 0.7 * height]
    return np.concatenate([sample_cylinder(rng, diameter / 2, 0.7 * height, 4000), crown])


def assemble_scene(rng, objects, ground_density, slope=0.0, noise=0.0, margin=2.0, labels=OBJECT):
    """Return the objects on a plane that rises along x, numbered from 1 in the field `instance`."""
    xy = np.concatenate(objects)[:, :2]
    low, high = xy.min(axis=0) - margin, xy.max(axis=0) + margin
    ground = rng.uniform(low, high, (int(ground_density * (high - low).prod()), 2))
    parts = [np.column_stack([ground, slope * ground[:, 0]])]
    parts += [points + [0, 0, slope * points[:, 0].mean()] for points in objects]
    instances = np.repeat(np.arange(len(parts)), [len(points) for points in parts])
    xyz = np.concatenate(parts) + rng.normal(0, noise, (len(instances), 3))
    codes = np.append(GROUND, np.broadcast_to(labels, len(objects)))[instances]
    return fewpoint.PointCloud(xyz, labels=codes, attributes={"instance": instances}, up="z")


def generate_stand(seed, side=3, slope=0.1):
    """Trees seen from below, with crowns that touch. Also return each one's x, y, height and diameter."""
    rng = np.random.default_rng(seed)
    xy = 5.0 * np.argwhere(np.ones((side, side))) + rng.uniform(-0.5, 0.5, (side**2, 2))
    sizes = np.column_stack([xy, rng.uniform(9, 16, len(xy)), rng.uniform(0.15, 0.6, len(xy))])
    trees = [sample_tree(rng, height, diameter, 2.8) + [x, y, 0] for x, y, height, diameter in sizes]
    return assemble_scene(rng, trees, 40, slope, noise=0.003), sizes


def generate_canopy(seed, rows=4, columns=4, slope=0.0):
    """Conical crowns seen from above, which touch."""
    rng = np.random.default_rng(seed)
    crowns = []
    for center in 5.5 * np.argwhere(np.ones((rows, columns))) + rng.uniform(-0.5, 0.5, (rows * columns, 2)):
        radii, angles = 3 * np.sqrt(rng.random(250)), rng.uniform(0, 2 * np.pi, 250)
        z = rng.uniform(14, 20) - 2.5 * radii - rng.exponential(1, 250).clip(max=4)
        crowns.append(np.column_stack([center + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), z]))
    return assemble_scene(rng, crowns, 3, slope)


def generate_plant(seed):
    """Arched leaves that meet in a whorl at the top of a stalk."""
    rng = np.random.default_rng(seed)
    leaves = []
    for index in range(5):
        along, across = rng.random(1500), rng.uniform(-0.02, 0.02, 1500)
        blade = np.column_stack([0.012 + 0.3 * along, across, 0.4 + 0.35 * along * (1 - 1.1 * along)])
        leaves.append(rotate(blade, 72 * index))
    stalk = sample_cylinder(rng, 0.012, 0.4, 2500)
    instances = np.repeat([1, 2, 3, 4, 5, 0], [*[1500] * 5, len(stalk)])
    labels = np.where(instances > 0, OBJECT, STALK)
    return fewpoint.PointCloud(np.vstack([*leaves, stalk]), labels=labels, attributes={"instance": instances}, up="z")


def compute_quality(cloud, predicted):
    """Return the panoptic quality in 0..1, by its definition."""
    truth = cloud.attributes["instance"]
    truth, predicted = truth[cloud.labels == OBJECT], predicted[cloud.labels == OBJECT]
    true_ids, predicted_ids = (np.setdiff1d(values, 0) for values in (truth, predicted))
    ious = [
        np.sum((truth == first) & (predicted == second)) / np.sum((truth == first) | (predicted == second))
        for first in true_ids
        for second in np.setdiff1d(predicted[truth == first], 0)
    ]
    return 2 * sum(iou for iou in ious if iou > 0.5) / (len(true_ids) + len(predicted_ids))
