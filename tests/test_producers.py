"""What each known tool writes gives the labels of the clean array that it was made from."""

from dataclasses import replace
from functools import cache

import laspy
import numpy as np
import pytest
from support import (
    CODES,
    SHARED,
    Plot,
    axes,
    command,
    fused,
    needs_data,
    plot,
    real_pool,
    save_plot,
    write_las,
    write_ply,
    write_study,
)

import ucrg
from ucrg.align.fields.presets import PRESETS

NAMES = ["ground", "understory", "wood", "foliage"]


@cache
def plots(origin):
    """Two plots whose source 'a' is good enough to survive being merged into coarser classes."""
    if origin == "simulated":
        return [plot(0), plot(1)]
    made = []
    for own in list(real_pool("lidarhd")[1].values())[1:3]:
        own = own.labelled()
        rows = np.unique(own.points.xyz, axis=0, return_index=True)[1][::6]
        scores = {"a": own.points.scores[0][rows], "b": own.points.scores[3][rows]}
        made.append(Plot(own.points.xyz[rows], own.labels[rows], scores))
    return made


def save(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, *arrays.values()) if path.suffix == ".npy" else np.savez(path, **arrays)


def lines(path, values, **options):
    path.parent.mkdir(exist_ok=True)
    np.savetxt(path, values, **options)


def best(q, codes=range(4), dtype="i4"):
    return np.array(codes, dtype)[q.argmax(axis=1)]


def named(q, prefix="", names=NAMES):
    return {prefix + name: column for name, column in zip(names, q.T, strict=True)}


def visits(q):
    return 2.0 ** -(np.arange(len(q))[:, None] % 5)


def shuffled(xyz, q):
    rows = np.random.default_rng(0).permutation(np.r_[: len(q), :50])
    return xyz[rows], q[rows]


def centred(xyz):
    return xyz - [*xyz[:, :2].mean(axis=0), xyz[:, 2].min()]


def tree(q):
    return np.column_stack([q[:, 2:].sum(axis=1), q[:, :2].sum(axis=1)])


def as_bytes(q):
    return np.rint(q * 255).astype("u1")


def leafy(q):
    return np.clip(q[:, 2] / (q[:, 2] + q[:, 3] + 1e-9), 0, 1)


def hot(q):
    return np.eye(4)[q.argmax(axis=1)]


def with_confidence(q):
    top = q.max(axis=1, keepdims=True)
    return np.where(hot(q) > 0, top, (1 - top) / 3)


# The clean form of each: an array, and what its columns mean if they are not the four classes.
SCORES, LABELS = (lambda q: q, ""), (hot, "")
TREE = 'classes = { 0 = ["wood", "foliage"], 1 = ["ground", "understory"] }'
TREE_LABELS = (lambda q: np.eye(2)[1 * (q.argmax(axis=1) < 2)], TREE)
FSCT = (
    lambda q: np.eye(3)[best(q, [0, 1, 2, 1])],
    'classes = { 0 = "ground", 1 = ["understory", "foliage"], 2 = "wood" }',
)
VEGETATION = 'classes = { 0 = "ground", 1 = ["understory", "wood", "foliage"] }'
VEGETATION_LABELS = (lambda q: np.eye(2)[best(q, [0, 1, 1, 1])], VEGETATION)


def myria3d_default(path, xyz, q, skipped=False, truth=0):
    has_vote = np.where(skipped, 0.0, np.ones(len(q)))
    codes = np.where(skipped, truth, best(q, [2, 5, 5, 5], "f8"))
    write_las(
        path,
        xyz,
        building=1e-9 * has_vote,
        ground=q[:, 0] * has_vote,
        confidence=codes,
        entropy=has_vote,
    )


def ground_and_vegetation(q):
    return as_bytes(np.column_stack([q[:, 0], q[:, 1:].sum(axis=1).clip(0, 1)]))


# Each: the file, the study's keys, how the tool writes it, and its clean form.
LAYOUTS = {
    "kpconv probs": (
        "probs/{name}.ply",
        'preset = "kpconv"',
        lambda p, xyz, q: write_ply(
            p, axes(xyz, "f4") | {"unlabelled": 0 * q[:, 0]} | named(q * visits(q))
        ),
        SCORES,
    ),
    "kpconv preds": (
        "{name}.ply",
        "",
        lambda p, xyz, q: write_ply(p, axes(xyz, "f4") | {"preds": best(q, CODES)}),
        LABELS,
    ),
    "kpconv text": (
        "{name}.txt",
        'preset = "kpconv"',
        lambda p, xyz, q: lines(p, best(q, CODES), fmt="%d"),
        LABELS,
    ),
    "pointcept": (
        "{name}_pred.npy",
        'preset = "pointcept"',
        lambda p, xyz, q: save(p, a=best(q, dtype="i8")),
        LABELS,
    ),
    "pointcept top three": (
        "{name}_pred.npy",
        "",
        lambda p, xyz, q: save(p, a=np.argsort(-q, kind="stable")[:, :3]),
        LABELS,
    ),
    "pointcept summed passes": (
        "{name}.npy",
        'preset = "pointcept"',
        lambda p, xyz, q: save(p, a=q * 8),
        SCORES,
    ),
    "randla ply": (
        "{name}.ply",
        'preset = "randla-net"',
        lambda p, xyz, q: write_ply(
            p, {"pred": best(q, CODES, "u1"), "label": best(-q, CODES, "u1")}
        ),
        LABELS,
    ),
    "open3d labels": (
        "{name}.labels",
        'preset = "open3d-ml"',
        lambda p, xyz, q: lines(p, best(q, CODES), fmt="%d"),
        LABELS,
    ),
    "open3d codes": ("{name}.npy", "", lambda p, xyz, q: save(p, a=best(q, CODES)), LABELS),
    "myria3d": (
        "{name}.laz",
        'preset = "myria3d"',
        lambda p, xyz, q: write_las(
            p,
            xyz,
            entropy=1 + q[:, 0],
            PredictedClassification=best(q, CODES),
            **named(q.astype(float)),
        ),
        SCORES,
    ),
    "myria3d default": (
        "{name}.laz",
        'preset = "myria3d"',
        myria3d_default,
        VEGETATION_LABELS,
    ),
    "myria3d default, recognised": ("{name}.laz", "", myria3d_default, VEGETATION_LABELS),
    "fsct": (
        "{name}_FSCT_output/segmented.las",
        'preset = "fsct"',
        lambda p, xyz, q: write_las(p, xyz, point_format=7, label=best(q, [0, 1, 3, 1], "f8")),
        FSCT,
    ),
    "fsct cleaned": (
        "{name}_FSCT_output/segmented_cleaned.las",
        'preset = "fsct"',
        lambda p, xyz, q: write_las(
            p, shuffled(xyz, q)[0], label=best(shuffled(xyz, q)[1], [1, 2, 4, 2], "f8")
        ),
        FSCT,
    ),
    "forainet (fault 1)": (
        "{name}.ply",
        'preset = "forainet"',
        lambda p, xyz, q: write_ply(
            p,
            axes(xyz, "f4")
            | {
                "preds": np.where(
                    np.arange(len(q)) % 2, best(q, [1, 0, 2, 3], "i2"), best(q, [1, 0, 4, 3], "i2")
                ),
                "gt": best(-q, dtype="i2"),
            },
            "ascii",
        ),
        LABELS,
    ),
    "segmentanytree (fault 14)": (
        "final_results/{name}_out.laz",
        'preset = "segmentanytree"',
        lambda p, xyz, q: write_las(
            p,
            shuffled(xyz, q)[0] - 0.0007,
            PredSemantic=best(shuffled(xyz, q)[1], [0, 0, 1, 1], "u1"),
        ),
        TREE_LABELS,
    ),
    "forestformer3d": (
        "{name}.ply",
        'preset = "forestformer3d"',
        lambda p, xyz, q: write_ply(
            p,
            axes(centred(xyz), "f4") | {"semantic_pred": best(q, [0, -1, 1, 2]), "score": q[:, 0]},
            "ascii",
        ),
        (lambda q: hot(q)[:, [0, 2, 3]], 'classes = { 0 = "ground", 1 = "wood", 2 = "foliage" }'),
    ),
    "pointstowood": (
        "{name}_p2w.ply",
        'preset = "pointstowood"',
        lambda p, xyz, q: write_ply(
            p, axes(xyz) | {"prediction": 0.0 * q[:, 0], "pwood": leafy(q)}
        ),
        (
            lambda q: np.column_stack([leafy(q), 1 - leafy(q)]),
            'classes = { 0 = "wood", 1 = "foliage" }',
        ),
    ),
    "treelearn laz": (
        "{name}.laz",
        'preset = "treelearn"',
        lambda p, xyz, q: write_las(p, xyz, "1.2", 3, classification=best(q, [2, 2, 4, 4], "u1")),
        TREE_LABELS,
    ),
    "treelearn ids": (
        "{name}.npy",
        'preset = "treelearn"',
        lambda p, xyz, q: save(p, a=np.column_stack([xyz, best(q, [0, 0, 17, 300])])),
        TREE_LABELS,
    ),
    "treelearn logits": (
        "{name}/results/pointwise_results/pointwise_results.npz",
        'preset = "treelearn"',
        lambda p, xyz, q: save(
            p,
            coords=shuffled(xyz - xyz.mean(axis=0), q)[0].astype("f4"),
            offset_predictions=shuffled(xyz, q)[0],
            semantic_prediction_logits=np.log(tree(shuffled(xyz, q)[1]) + 1e-20) + 2,
        ),
        (tree, TREE),
    ),
    "3dsem bytes": (
        "{name}_pred.laz",
        'preset = "3dsem"',
        lambda p, xyz, q: write_las(p, xyz, **named(as_bytes(q), "prob_")),
        (as_bytes, ""),
    ),
    "3dsem confidence": (
        "{name}_pred.laz",
        'preset = "3dsem"',
        lambda p, xyz, q: write_las(
            p, xyz, classification=best(q, CODES, "u1"), confidence=q.max(axis=1)
        ),
        (with_confidence, ""),
    ),
    "3dsem asprs": (
        "{name}_pred.laz",
        'preset = "3dsem"',
        lambda p, xyz, q: write_las(
            p, xyz, classification=best(q, [2, 5, 5, 5], "u1"), confidence=np.ones(len(q), "f4")
        ),
        VEGETATION_LABELS,
    ),
    "3dsem's own classes": (
        "{name}_pred.laz",
        'preset = "3dsem"',
        lambda p, xyz, q: write_las(
            p,
            xyz,
            prob_building=np.zeros(len(q), "u1"),
            **named(ground_and_vegetation(q), "prob_", ["ground", "vegetation"]),
        ),
        (ground_and_vegetation, VEGETATION),
    ),
    "3dsem npz": (
        "{name}_pred.npz",
        'preset = "3dsem"',
        lambda p, xyz, q: save(p, xyz=xyz, classification=best(q), probs=q, crs_wkt="none"),
        SCORES,
    ),
    "cloudcompare ply": (
        "{name}.ply",
        "",
        lambda p, xyz, q: write_ply(
            p,
            axes(xyz) | named(q[:, ::-1], "scalar_Prob_", [n.upper() for n in NAMES[::-1]]),
            "binary_big_endian",
        ),
        SCORES,
    ),
    "cloudcompare text": (
        "{name}.asc",
        "",
        lambda p, xyz, q: lines(
            p,
            np.column_stack([xyz, q]),
            delimiter=";",
            comments="",
            header=f"//X;Y;Z;{';'.join('prob ' + n for n in NAMES)}\n{len(q)}",
        ),
        SCORES,
    ),
    "bare text": ("{name}.txt", "", lambda p, xyz, q: lines(p, np.column_stack([xyz, q])), SCORES),
    "bare text labels": (
        "{name}.txt",
        "",
        lambda p, xyz, q: lines(p, np.column_stack([xyz, best(q)])),
        LABELS,
    ),
    "a leading zero column (fault 12)": (
        "{name}.npy",
        "",
        lambda p, xyz, q: save(p, a=np.column_stack([0 * q[:, 0], q])),
        SCORES,
    ),
    "merged and reordered": (
        "{name}.csv",
        'classes = { stem = "wood", branch = "wood", crown = "foliage" }',
        lambda p, xyz, q: lines(
            p,
            q[:, [3, 2, 0, 2, 1]] * (1, 0.5, 1, 0.5, 1),
            delimiter=",",
            header="crown,stem,Ground,branch,understory",
        ),
        SCORES,
    ),
}


def outcome(folder, made, file, keys, write):
    for name, own in zip(("cal", "q"), made, strict=True):
        save_plot(folder, name, replace(own, scores={"b": own.scores["b"]}))
        write(folder / "a" / file.format(name=name), own.xyz, own.scores["a"])
    sources = f'[sources.a]\npath = "a/{file}"\n{keys}\n[sources.b]\npath = "b/{{name}}.npy"\n'
    ucrg.run(write_study(folder, sources=sources), folder / "out", "equal", report=False)
    return fused(folder / "out/q.laz")


@pytest.mark.parametrize("origin", ["simulated", pytest.param("real", marks=needs_data)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_clean_labels(tmp_path, layout, origin):
    file, keys, write, (clean, meanings) = LAYOUTS[layout]
    found = outcome(tmp_path / "tool", plots(origin), file, keys, write)
    expected = outcome(
        tmp_path / "clean",
        plots(origin),
        "{name}.npy",
        meanings,
        lambda p, _, q: save(p, a=clean(q)),
    )
    assert (found != expected).sum() <= 1  # Rounding can tip a tie.


def test_every_preset_has_a_layout():
    assert all(any(f'"{preset}"' in keys for _, keys, *_ in LAYOUTS.values()) for preset in PRESETS)


def test_myria3d_cannot_copy_the_truth_into_its_prediction(tmp_path):
    def write(path, xyz, q):
        skipped = np.arange(len(q)) % 4 == 0
        write_las(path, xyz, entropy=1.0 * ~skipped, PredictedClassification=best(q, CODES))

    outcome(
        tmp_path, plots("simulated"), "{name}.laz", 'label_field = "PredictedClassification"', write
    )
    assert ucrg.check(tmp_path).tables[-1].rows[0][-1] == pytest.approx(75, abs=0.1)


@pytest.mark.parametrize(
    "keys",
    ['preset = "myria3d"', "", 'label_field = "confidence"', 'classes = { ground = "ground" }'],
)
def test_points_that_myria3d_skipped_by_default_have_no_prediction(study, out, tmp_path, keys):
    skipped = np.arange(len(plot(1).xyz)) % 4 == 0
    for seed, name in enumerate(("cal", "q1")):
        made = plot(seed)
        own = np.arange(len(made.xyz)) % 4 == 0
        myria3d_default(
            tmp_path / f"m/{name}.laz", made.xyz, made.scores["a"], own, CODES[made.labels]
        )
    sources = f'[sources.m]\npath = "m/{{name}}.laz"\n{keys}'
    ucrg.run(write_study(tmp_path, '"clouds/q1.laz"', sources=sources), out, "equal", report=False)
    assert ((fused(out / "q1.laz") == 255) == skipped).all()


def test_init_finds_the_tools_results_under_the_names_that_they_give(tmp_path):
    for seed, (name, renamed) in enumerate({"12_east plot": "east_plot", "w-2": "w_2"}.items()):
        made = plot(seed)
        for path in (f"clouds/{name}", f"sat/input_data/{name}", f"treelearn/{name}/forest/{name}"):
            write_las(tmp_path / f"{path}.laz", made.xyz, classification=CODES[made.labels])
        for tool, layout, own in (
            ("sat", "segmentanytree (fault 14)", renamed),
            ("treelearn", "treelearn logits", name),
            ("myria3d", "myria3d default", name),
        ):
            file, _, write, _ = LAYOUTS[layout]
            write(tmp_path / tool / file.format(name=own), made.xyz, made.scores["a"])
    text = ucrg.init(tmp_path).path.read_text()
    assert all(f'preset = "{tool}"' in text for tool in ("segmentanytree", "treelearn", "myria3d"))
    assert ucrg.check(tmp_path).faults == ()


@needs_data
@pytest.mark.parametrize("keys", ['preset = "myria3d"', "", 'classes = { building = "building" }'])
def test_the_real_myria3d_file(tmp_path, keys):
    reference, predicted = (
        SHARED / "outputs" / f"{n}_870000.laz" for n in ("reference", "myria3d")
    )
    (tmp_path / "query.laz").write_bytes(reference.read_bytes())
    (tmp_path / "copy.laz").write_bytes(predicted.read_bytes())
    (tmp_path / "ucrg.toml").write_text(
        f"[classes]\nother = [1]\nground = [2]\nbuilding = [6]\n"
        f"[clouds]\ncalibration = ['{reference}']\nquery = ['query.laz']\n[sources.m]\n{keys}\n"
        f"files = {{ '{reference}' = '{predicted}', 'query.laz' = 'copy.laz' }}"
    )
    summary = ucrg.run(tmp_path, tmp_path / "out", "shared")
    theirs, ours = laspy.read(predicted), fused(tmp_path / "out/query.laz")
    assert summary.clouds[0].sources["m"].matching.by == "verified row"
    if "classes" in keys:
        assert (ours[theirs.building > 0.5] == 6).all() and (ours[theirs.building < 0.3] != 6).all()
    else:
        assert (ours == theirs.PredictedClassification).all()


def test_for_instance_with_its_split_file_and_repeated_names(tmp_path):
    rows = ["RMIT/train.las,RMIT,dev", "RMIT/test.las,RMIT,test", "TUWIEN/test.las,TUWIEN,test"]
    for seed, row in enumerate(rows):
        made, path = plot(seed), row.split(",")[0]
        codes = np.where(
            (made.labels == 2) & (np.arange(len(made.xyz)) % 2 == 0),
            6,
            np.array([2, 1, 4, 5])[made.labels],
        )
        write_las(
            tmp_path / "data" / path,
            made.xyz,
            classification=np.where(np.arange(len(codes)) < 9, 3, codes),
        )
        save(tmp_path / "a" / path.replace(".las", ".npy"), a=made.scores["a"])
    text = "\r\n".join(["path,folder,split", *rows, "NIBIO2/plot1.las,NIBIO2,dev", ""])
    (tmp_path / "data/data_split_metadata.csv").write_bytes(text.encode())
    (tmp_path / "ucrg.toml").write_text(
        '[clouds]\npreset = "for-instance"\nsplit = "data/data_split_metadata.csv"\n'
        '[sources.a]\npath = "a/{folder}/{name}.npy"'
    )
    summary = ucrg.run(tmp_path, tmp_path / "out", "shared")
    assert list(summary.scores.fusion.iou) == ["ground", "low_vegetation", "wood", "crown"]
    assert summary.scores.fusion.miou > 40 and (tmp_path / "out/TUWIEN/test.las").exists()


def test_the_lin3d_preset_reads_bare_text_and_leaves_one_plot_out(tmp_path):
    for seed in range(3):
        lines(
            tmp_path / f"plots/p{seed}.txt",
            np.column_stack([plot(seed).xyz, plot(seed).labels]),
            fmt="%.3f",
        )
        save(tmp_path / f"a/p{seed}.npy", a=plot(seed).scores["a"])
    (tmp_path / "ucrg.toml").write_text(
        '[clouds]\npreset = "lin3d"\ncalibration = "plots"\n[sources.a]\npath = "a/{name}.npy"'
    )
    assert len(ucrg.compare([tmp_path], tmp_path / "out", ["shared"]).episodes) == 3


def test_init_drafts_a_study_that_runs(tmp_path):
    for seed, name in enumerate(("plot-1", "plot-2", "tile")):
        made = plot(seed)
        write_las(
            tmp_path / f"clouds/{name}.laz",
            made.xyz,
            classification=CODES[made.labels] * (name != "tile"),
        )
        save(tmp_path / f"ptv3/result/{name}_pred.npy", a=best(made.scores["b"]))
        LAYOUTS["kpconv probs"][2](
            tmp_path / f"kp conv/probs/{name}.ply", made.xyz, made.scores["a"]
        )
        LAYOUTS["kpconv preds"][2](
            tmp_path / f"kp conv/predictions/{name}.ply", made.xyz, made.scores["a"]
        )
        LAYOUTS["forainet (fault 1)"][2](
            tmp_path / f"forainet/results_{seed}.ply", made.xyz, made.scores["a"]
        )
    assert command("init", tmp_path).exit_code == 0
    text = (tmp_path / "ucrg.toml").read_text()
    assert "No model's output" not in text
    checked = command("check", tmp_path)
    assert checked.exit_code == 0 and all(
        w in checked.stdout for w in ("verified row", "4 = wood", "probabilities", "100.00")
    )
    summary = ucrg.run(tmp_path, tmp_path / "out", "tuned")
    assert {n: r.kind for n, r in summary.readings.items()} == {
        "forainet": "labels",
        "kp conv": "probabilities",
        "ptv3": "labels",
    }
    assert "exists already" in command("init", tmp_path).stderr


def test_check_names_every_fault(study, tmp_path):
    (tmp_path / "a/q1.npy").unlink()
    np.save(tmp_path / "b/q2.npy", np.ones((5, 4)))
    result = command("check", study)
    assert (
        result.exit_code == 1 and "has no file" in result.stderr and "has 5 rows" in result.stderr
    )
