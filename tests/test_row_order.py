"""Sources without coordinates: rows in another order are refused, and right ones never."""

import json
from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pytest
from support import (
    CODES,
    SHARED,
    UTM,
    Plot,
    axes,
    command,
    edit,
    needs_data,
    noisy_scores,
    plot,
    save_plot,
    write_las,
    write_ply,
    write_study,
)

import ucrg
from ucrg.align.opening import infer_readings
from ucrg.align.order.agreement import is_misordered
from ucrg.align.order.plots import measure_smoothness, misordered_plots
from ucrg.align.order.sample import RowSample, sampled_rows
from ucrg.align.reader import CloudReader
from ucrg.study.study import Study

REFUSED = "not in the order of this cloud's points"


@cache
def scanned(seed, count=30_000):
    """Patches of four classes, scanned in lines of uneven length, with two noisy sources."""
    random = np.random.default_rng(seed)
    xyz = random.random((count, 3)) * (60, 60, 0.5)
    xyz = xyz[np.lexsort((xyz[:, 0], xyz[:, 1] // 0.5))]
    centres = random.random((400, 2)) * 60
    labels = ((xyz[:, None, :2] - centres) ** 2).sum(axis=2).argmin(axis=1) % 4
    scores = {name: noisy_scores(labels, 3.5, [seed, i]) for i, name in enumerate("ab")}
    return Plot(xyz.round(3) + UTM, labels, scores)


def morton(xyz):
    cells = ((xyz - xyz.min(axis=0)) / np.ptp(xyz, axis=0).max() * 1023).astype(int)
    return sum((cells[:, d] >> bit & 1) << (3 * bit + d) for bit in range(10) for d in range(3))


def shuffled(count):
    return np.random.default_rng(0).permutation(count)


SORT_KEYS = {
    "x": lambda xyz, labels: xyz[:, 0],
    "z": lambda xyz, labels: xyz[:, 2],
    "class": lambda xyz, labels: labels,
    "morton": lambda xyz, labels: morton(xyz),
    "blocks": lambda xyz, labels: morton(xyz * (1, 1, 0)) >> 24,
    "reversed": lambda xyz, labels: -np.arange(len(xyz)),
    "shuffled": lambda xyz, labels: shuffled(len(xyz)),
}


def order_of(kind, xyz, labels):
    return np.argsort(SORT_KEYS[kind](xyz, labels), kind="stable")


def resort_cloud(folder, name, made, kind):
    rows = order_of(kind, made.xyz, made.labels)
    write_las(
        folder / f"clouds/{name}.laz", made.xyz[rows], classification=CODES[made.labels[rows]]
    )


@pytest.fixture
def survey(tmp_path):
    for seed, name in enumerate(("cal", "q1", "q2")):
        save_plot(tmp_path, name, scanned(seed))
    return write_study(tmp_path)


@pytest.mark.parametrize("kind", SORT_KEYS)
def test_a_resorted_query_cloud_fails_alone(survey, out, tmp_path, kind):
    resort_cloud(tmp_path, "q1", scanned(1), kind)
    with pytest.raises(ucrg.CloudsFailedError, match=rf"q1\.laz: .*'a' .*'b' .*{REFUSED}"):
        ucrg.run(survey, out, "shared", report=False)
    assert [path.name for path in out.glob("*.laz")] == ["q2.laz"]


@pytest.mark.parametrize("kind", SORT_KEYS)
def test_a_resorted_calibration_cloud_stops_the_fit(survey, tmp_path, kind):
    resort_cloud(tmp_path, "cal", scanned(0), kind)
    with pytest.raises(ucrg.UcrgError, match=rf"cal\.laz: .*{REFUSED}"):
        ucrg.fit_study(survey, tmp_path / "model.json", "shared")
    assert not (tmp_path / "model.json").exists()


@pytest.mark.parametrize("cloud", ["cal", "q1"])
@pytest.mark.parametrize(
    "job", ["run --method auto", "run --method equal", "compare --methods equal", "check"]
)
def test_every_job_names_the_one_source_that_is_shuffled(survey, out, tmp_path, cloud, job):
    np.save(path := tmp_path / f"b/{cloud}.npy", np.load(path)[shuffled(30_000)])
    edit(survey, '"clouds/cal.laz"', '"clouds/cal.laz", "clouds/q2.laz"')
    edit(survey, "q*", "q1")
    result = command(*job.split(), survey, *["-o", out] * (job != "check"))
    assert result.exit_code == 1 and REFUSED in result.stderr
    assert f"{cloud}.laz: the rows of source 'b' (" in result.stderr


@pytest.mark.parametrize("size", [500_000, 777])
def test_swapped_files_and_a_misordered_part_at_any_chunk_size(survey, out, tmp_path, size):
    ucrg.fit_study(survey, model := tmp_path / "model.json", "shared")
    np.save(tmp_path / "a/q1.npy", scanned(2).scores["a"])
    rows = np.r_[:20_000, 20_000 + shuffled(10_000)]
    np.save(tmp_path / "b/q2.npy", scanned(2).scores["b"][rows])
    with pytest.raises(ucrg.CloudsFailedError) as caught:
        ucrg.apply(model, survey, out, chunk_size=size)
    swapped, partly = caught.value.outcome.failures.values()
    assert "of source 'a' (" in swapped and "of source 'b' (" in partly


def test_a_model_without_smoothness_still_refuses_a_source_in_scan_order(survey, out, tmp_path):
    ucrg.fit_study(survey, model := tmp_path / "model.json", "shared")
    saved = json.loads(model.read_text())
    saved["sources"] = {name: own | {"smoothness": None} for name, own in saved["sources"].items()}
    model.write_text(json.dumps(saved))
    resort_cloud(tmp_path, "q1", scanned(1), "x")
    with pytest.raises(ucrg.CloudsFailedError, match=REFUSED) as caught:
        ucrg.apply(model, survey, out)
    assert len(caught.value.outcome.clouds) == 1


def test_the_remedy_in_the_message_turns_the_check_off(survey, out, tmp_path):
    np.save(tmp_path / "b/q1.npy", noisy_scores(scanned(1).labels, 0, 0))
    assert "check_order = false in [sources.b]" in ucrg.check(survey).faults[0]
    edit(survey, "[sources.b]", "[sources.b]\ncheck_order = false")
    assert len(ucrg.run(survey, out, "shared", report=False).clouds) == 2


@pytest.mark.parametrize("relief", [1, 4])  # Only the taller cloud is recognised as in degrees.
def test_a_cloud_in_degrees_is_labelled_by_the_gate(survey, out, tmp_path, relief):
    xyz = (scanned(1).xyz - UTM) * (1 / 55_000, 1 / 111_000, relief) + (10, 60, 0)
    write_ply(tmp_path / "clouds/q1.ply", axes(xyz))
    edit(survey, "q*.laz", "q1.ply")
    assert ucrg.run(survey, out, "shared", report=False).clouds[0].no_prediction == 0


def test_arrays_with_coordinates_are_checked_too():
    known, asked = scanned(0), scanned(1)
    model = ucrg.fit(known.scores, known.labels, "shared", xyz=known.xyz)
    expected, sorted_xyz = (
        model.predict(asked.scores, asked.xyz),
        asked.xyz[asked.xyz[:, 0].argsort()],
    )
    with pytest.raises(ucrg.UcrgError, match="scores of a, b are not in the order of xyz"):
        model.predict(asked.scores, sorted_xyz)
    assert (model.predict(asked.scores, sorted_xyz, check_order=False) == expected).all()
    declared = {"a": ucrg.Source(asked.scores["a"], check_order=False)}
    with pytest.raises(ucrg.UcrgError, match="scores of b are not in the order of xyz"):
        model.predict(declared | {"b": ucrg.Source(asked.scores["b"])}, sorted_xyz)
    rows = np.argsort(known.xyz[:, 0])
    with pytest.raises(ucrg.UcrgError, match="not in the order of xyz"):
        ucrg.fit(known.scores, known.labels[rows], "shared", xyz=known.xyz[rows])


def sample_of(xyz, votes, labels=None):
    rows = sampled_rows(len(xyz))
    known = {} if labels is None else dict.fromkeys(votes, labels[rows])
    return RowSample(xyz[rows], {source: own[rows] for source, own in votes.items()}, known)


def sample(made, rows=slice(None)):
    votes = {name: q.argmax(axis=1).astype("u1")[rows] for name, q in made.scores.items()}
    return sample_of(made.xyz[rows], votes, made.labels.astype("u1")[rows])


def right_orders(xyz, labels):
    """Rows at which a cloud and its sources are taken together."""
    for rows in (np.arange(len(xyz)), *(order_of(kind, xyz, labels) for kind in SORT_KEYS)):
        yield from (rows[rows % every == 0] for every in (1, 10, 100))
    yield from (np.flatnonzero(labels == label) for label in np.unique(labels[labels < 255]))


def without_pattern(seed):
    made, rows = scanned(seed), np.random.default_rng(seed + 1).permutation(30_000)
    return Plot(made.xyz, made.labels[rows], {name: q[rows] for name, q in made.scores.items()})


@pytest.mark.parametrize("make", [plot, scanned, without_pattern])
def test_made_up_sources_in_the_right_order_are_never_refused(make):
    def with_more(made):
        skills = {"noise": 0, "weak": 0.5, "nearly perfect": 5}
        more = {n: noisy_scores(made.labels, s, len(n)) for n, s in skills.items()}
        more |= {"constant": np.ones((len(made.xyz), 4)), "mismapped": made.scores["a"][:, ::-1]}
        return replace(made, scores=made.scores | more)

    calibration, query = sample(with_more(make(0))), with_more(make(1))
    fitted = {name: measure_smoothness([calibration], name) for name in query.scores}
    for rows in right_orders(query.xyz, query.labels):
        own = sample(query, rows)
        assert [n for n in fitted if is_misordered(own, n, fitted[n])] == []
        assert [n for n in fitted if is_misordered(own, n, None)] == []
        assert [n for n in fitted if misordered_plots([own], n)] == []


@cache
def real(pool):
    """Each plot's coordinates, its sources' own votes, and its labels."""
    study, plots = Study.open(SHARED / pool), []
    for cloud in (*study.clouds("calibration"), *study.clouds("query")):
        reader = CloudReader(cloud, infer_readings([cloud]))
        scan, aligned = reader.scan, reader.aligned
        chunk, votes = next(scan.file.chunks()), {}
        for name, source_file in aligned.files.items():
            layout, firsts = (
                source_file.decoder.layout,
                np.array([g[0] for g in source_file.decoder.groups]),
            )
            scores = source_file.decoder.decode(layout.values(next(layout.file.chunks())))
            votes[name] = np.where(scores.any(axis=1), firsts[scores.argmax(axis=1)], 255)
        votes = {name: own.astype("u1") for name, own in votes.items()}
        plots.append((scan.xyz(chunk), votes, reader.reference.labels(chunk)))
    return plots


@needs_data
@pytest.mark.parametrize(
    "pool",
    ["pools/leafwood", "pools/lidarhd", "pools/pines", "tool-pools/trees", "tool-pools/stands"],
)
def test_real_sources_pass_in_the_right_order_and_in_no_other(pool):
    for calibration, (xyz, votes, labels) in permutations(real(pool)[:2]):
        fitted = {name: measure_smoothness([sample_of(*calibration)], name) for name in votes}
        for rows in right_orders(xyz, labels):
            own = sample_of(xyz[rows], {n: v[rows] for n, v in votes.items()}, labels[rows])
            assert [n for n in votes if is_misordered(own, n, fitted[n])] == []
            assert [n for n in votes if misordered_plots([own], n)] == []
        for kind in SORT_KEYS:
            wrong = sample_of(xyz[order_of(kind, xyz, labels)], votes)
            assert any(is_misordered(wrong, name, fitted[name]) for name in votes), kind
