"""What ucrg is timed against: the plain way to do each job. Some run as processes of their own."""

import sys

import numpy as np


def fuse(weights, scores):
    return sum(w * q for w, q in zip(weights, scores, strict=True)).argmax(1)


def plain_tuning(calibration):
    """The plain loop over the grid, on ucrg's own split so that the two can be compared."""
    from ucrg.fusion.gate import Gate
    from ucrg.fusion.reliability import Reliability
    from ucrg.fusion.tuning import SEED, Grid

    fitting, selection = calibration.split(SEED)
    reliability, selection = Reliability.measure(fitting), selection.labelled()
    scores = [q / q.sum(axis=1, keepdims=True) for q in selection.points.scores]
    truth, k, grid = selection.labels.astype(int), scores[0].shape[1], Grid().settings(64)

    def miou(setting):
        weights = Gate(reliability=reliability, setting=setting).weights.astype(np.float32)
        counts = np.bincount(truth * k + fuse(weights, scores), minlength=k * k).reshape(k, k)
        return np.mean(counts.diagonal() / (counts.sum(0) + counts.sum(1) - counts.diagonal()))

    return max(grid, key=miou)


def copy(*paths):
    """Each cloud but the last path, copied to that in chunks."""
    import laspy

    for path in paths[:-1]:
        with laspy.open(path) as reader, laspy.open(paths[-1], "w", header=reader.header) as writer:
            for points in reader.chunk_iterator(1_000_000):
                writer.write_points(points)


def neighbours(xyz, queries=None, k=16):
    from scipy.spatial import cKDTree

    return cKDTree(xyz).query(xyz if queries is None else queries, k, workers=-1)[1]


def forest_features(xyz):
    """Eigenvalue features of 16 and 48 neighbours, and the height over the lowest point."""
    import pgeof

    xyz = (xyz - xyz.min(axis=0)).astype(np.float32)
    near, parts = neighbours(xyz, k=48).astype(np.uint32), [xyz[:, 2:]]
    for k in (16, 48):
        starts = np.arange(0, k * len(xyz) + 1, k, dtype=np.uint32)
        parts.append(pgeof.compute_features(xyz, near[:, :k].ravel(), starts, 1))
    return np.nan_to_num(np.hstack(parts))


def deslib(path):
    """KNORA-E on saved scores; adds its labels and its time to the file. Needs DESlib 0.3.7."""
    import time

    from deslib.des import KNORAE
    from sklearn.base import BaseEstimator, ClassifierMixin

    data = dict(np.load(path))
    _, m, k = data["known"].shape

    class Frozen(ClassifierMixin, BaseEstimator):
        def __init__(self, source):
            self.source, self.classes_ = source, np.arange(k)

        def fit(self, *_):
            return self

        def predict(self, x):
            return x.reshape(-1, m, k)[:, self.source].argmax(axis=1)

    start = time.perf_counter()
    knora = KNORAE([Frozen(s) for s in range(m)], k=7, n_jobs=-1)
    knora.fit(data["known"].reshape(-1, m * k), data["labels"])
    predicted = knora.predict(data["asked"].reshape(-1, m * k))
    np.savez(path, predicted=predicted, seconds=time.perf_counter() - start)


if __name__ == "__main__":
    {"copy": copy, "deslib": deslib}[sys.argv[1]](*sys.argv[2:])
