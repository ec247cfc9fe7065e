"""What must not matter: the order of rows, the size of a batch, a view's units, and saving and loading."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from made import assert_same_embedding, make_molecules, make_views, picture_array
from manyview import MFETCH, CoCoNet, data, load, losses
from manyview.data.tables.settings import Settings

COUNT = 24
VIEWS = make_views(COUNT)[0]
GAPPY = {"rna": VIEWS["rna"].mask(VIEWS["rna"] > 4).iloc[:-3], "drugs": VIEWS["drugs"].iloc[2:]}
SOURCES = {
    "tables": [view.to_numpy() for view in VIEWS.values()],
    "images": picture_array(COUNT),
    "graphs": make_molecules(COUNT).smiles.to_numpy(),
}
SOME_ROWS = st.lists(st.integers(0, COUNT - 1), min_size=1, max_size=2 * COUNT)
ORDER = st.permutations(range(COUNT))


@cache
def fitted(kind):
    estimator = MFETCH if kind == "tables" else CoCoNet
    return estimator(settings={"steps": 3}, verbose=False).fit(SOURCES[kind])


@pytest.mark.parametrize("kind", SOURCES)
@given(rows=SOME_ROWS)
def test_a_samples_embedding_does_not_depend_on_its_batch_or_place(kind, rows):
    source = SOURCES[kind]
    part = [view[rows] for view in source] if kind == "tables" else source[rows]
    assert_same_embedding(fitted(kind).transform(part), fitted(kind).transform(source)[rows], 1e-4)


@given(size=st.integers(1, COUNT + 1), name=st.sampled_from(["gappy", "sparse", "images", "graphs"]))
def test_parts_of_any_size_make_the_whole_embedding(size, name):
    source = {**SOURCES, "gappy": GAPPY, "sparse": list(map(sparse.csr_array, SOURCES["tables"]))}[name]
    model = (MFETCH(epochs=0).fit(GAPPY) if name == "gappy" else fitted(name.replace("sparse", "tables"))).model_
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("manyview.runs.model.EMBEDDED_AT_ONCE", size)
        parts = list(model.embed_in_parts(samples := model.read(source)))
    assert max(map(len, parts)) <= size
    assert_same_embedding(np.vstack(parts), model.embed(samples), 1e-4)


@given(
    orders=st.tuples(ORDER, ORDER),
    separator=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n"]),
    unit=st.sampled_from([1e-9, 1, 1e7]),
    gaps=st.sets(st.integers(0, 3 * COUNT), max_size=9),
    gap=st.sampled_from(["", "NA", "NaN", "#N/A"]),
    turned=st.booleans(),
)
def test_a_table_is_read_as_it_was_written(tmp_path_factory, orders, separator, newline, unit, gaps, gap, turned):
    folder = tmp_path_factory.mktemp("tables")
    frames = {
        name: unit * view.mask(np.isin(np.arange(view.size).reshape(view.shape), [2 * n for n in gaps]))
        for name, view in VIEWS.items()
    }
    for (name, frame), order in zip(frames.items(), orders, strict=True):
        written = frame.iloc[order].T if turned and name == "drugs" else frame.iloc[order]
        written.to_csv(folder / f"{name}.csv", sep=separator, lineterminator=newline, na_rep=gap)
    samples = data.read("tables", [folder / f"{name}.csv" for name in frames], Settings())
    for name, frame in frames.items():
        np.testing.assert_allclose(samples.tables[name].values[samples.rows[name]], frame.loc[samples.ids], rtol=1e-6)


@given(order=ORDER, separator=st.sampled_from(",;\t"), columns=st.permutations(["id", "smiles", "solubility"]))
def test_molecules_keep_their_embeddings_in_any_order_of_rows_and_columns(tmp_path_factory, order, separator, columns):
    file, frame = tmp_path_factory.mktemp("molecules") / "assay.csv", make_molecules(COUNT)
    frame.iloc[order][columns].to_csv(file, sep=separator, index=False)
    assert_same_embedding(fitted("graphs").embed(file).loc[frame.id], fitted("graphs").transform(frame.smiles), 1e-4)


@given(order=ORDER, depth=st.sampled_from(["uint8", "uint16", "float32", "float64"]), channels_first=st.booleans())
def test_an_images_number_type_and_layout_change_nothing(order, depth, channels_first):
    white = np.iinfo(depth).max if "int" in depth else 1
    pictures = (SOURCES["images"][order] * (white / 255)).clip(0, white).astype(depth)
    found = fitted("images").transform(pictures.transpose(0, 3, 1, 2) if channels_first else pictures)
    assert_same_embedding(found, fitted("images").transform(SOURCES["images"])[order])


@given(seed=st.integers(0, 2**32 - 1), width=st.integers(1, 30), recipe=st.sampled_from([None, "cmc", "mfetch-mlp"]))
def test_saving_and_loading_change_nothing(tmp_path_factory, seed, width, recipe):
    model = MFETCH(width, recipe=recipe, settings={"steps": 2}, random_state=seed).fit(GAPPY)
    model.save(folder := tmp_path_factory.mktemp("run"))
    pd.testing.assert_frame_equal(load(folder).embed(GAPPY), model.embed(GAPPY), check_exact=True)


@given(size=st.integers(2, 40), seed=st.integers(0, 99))
def test_distances_and_redundancy_ignore_the_order_of_rows_and_their_repeats(size, seed):
    generator = torch.Generator().manual_seed(seed)
    first, second = torch.randn(2, size, 5, generator=generator, dtype=torch.float64)
    rows = torch.randperm(size, generator=generator).repeat(2)
    for loss in (losses.sliced_wasserstein, losses.gaussian_kl, losses.barlow_twins):
        torch.testing.assert_close(loss(first[rows], second[rows]), loss(first, second))
