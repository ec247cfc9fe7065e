"""Photos, text, categories, dates, molecules and clips as views of one table, through the real interfaces."""

import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

import manyview
from made import make_molecules
from manyview import MFETCH, PCA, InputError, InputWarning
from manyview.data.tables.planning import guess_type
from manyview.views import cache, frozen
from manyview.views.images import featuriser as images

VIEWS = {"photo": ["Image"], "title": ["Title"], "tags": ["Colour", "Price", "Listed"]}
COLUMNS = [part for view, columns in VIEWS.items() for part in ("--columns", f"{view}={','.join(columns)}")]
NOUNS = {"across": "banded shirt", "down": "pinstripe suit", "checks": "tartan kilt"}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MANYVIEW_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def settings(tiny_backbone):
    return {"image_model": str(tiny_backbone), "text_model": "none"}


@pytest.fixture
def options(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


@pytest.fixture
def products(cli, photos):
    """A frame that is also saved as shop/products.csv, with its photos beside it."""
    shutil.copytree(photos, "shop/photos")
    files, generator = sorted(Path("shop/photos").glob("*/*"), key=lambda file: file.name), np.random.default_rng(0)
    kinds, colours = [file.parent.name for file in files], generator.choice(["red", "green", "blue"], len(files))
    frame = pd.DataFrame(
        {
            "ProductId": [file.stem for file in files],
            "Image": [file.relative_to("shop").as_posix() for file in files],
            "Title": [f"Café {colour} {NOUNS[kind]}, size {n}" for n, (colour, kind) in enumerate(zip(colours, kinds))],  # noqa: B905
            "Colour": colours,
            "Price": (generator.random(len(files)) * 900).round(2),
            "Listed": pd.date_range("2024-01-05", periods=len(files), freq="5D").strftime("%Y-%m-%d"),
            "Kind": kinds,
        }
    )
    frame.to_csv("shop/products.csv", index=False)
    return frame


@pytest.fixture
def model(products, settings):
    return MFETCH(8, views=VIEWS, settings=settings, verbose=False).fit("shop/products.csv")


@pytest.fixture
def passes(monkeypatch):
    """The number of images in each call of a backbone."""
    counts, features = [], images.Backbone.features
    monkeypatch.setattr(
        images.Backbone,
        "features",
        lambda self, samples, **how: counts.append(len(samples)) or features(self, samples, **how),
    )
    return counts


def saved(frame, name="new.csv", **options):
    frame.to_csv(Path("shop", name), index=False, **options)
    return Path("shop", name)


def test_every_verb_works_on_a_mixed_run(cli, products, options, passes):
    table = "shop/products.csv"
    shown = cli("fit", table, *COLUMNS, *options, "--out", "run").err
    for words in (
        "image",
        "tf-idf",
        "category, number, date",
        "each column standardised",
        "joined by id ('ProductId')",
    ):
        assert words in shown
    assert sum(passes) == 60
    cli("embed", "run", table, "--out", "z.csv")
    assert list(manyview.read_embedding("z.csv").index) == list(products.ProductId)
    assert cli("evaluate", "run", table, "--label-column", "Kind", "--json").json["linear_accuracy"] > 0.9
    cli("report", "run", table, "--label-column", "Kind", "--out", "report.html")
    assert "data:image/" in Path("report.html").read_text()
    assert "mfetch" in cli("compare", table, *COLUMNS, *options, "--label-column", "Kind").out
    cli("finetune", "run", table, "--label-column", "Kind", "--out", "tuned")
    cli("predict", "tuned", table, "--out", "predicted.csv")
    assert (pd.read_csv("predicted.csv").label == products.Kind).mean() > 0.9
    assert "ONNX cannot hold" in cli("export", "run", "--out", "model.onnx").out
    cli("fit", table, *COLUMNS, *options, "--out", "again")
    assert sum(passes) == 60, "the cache should have served every later command"


def test_the_command_python_and_frames_agree(cli, products, options, settings):
    cli("fit", "shop/products.csv", *COLUMNS, *options, "--out", "run")
    expected = manyview.load("run").transform("shop/products.csv")
    frame = products.assign(Image="shop/" + products.Image)
    typed = frame.assign(Listed=pd.to_datetime(frame.Listed), Colour=frame.Colour.astype("category"))
    polars = pytest.importorskip("polars").DataFrame(frame.to_dict("list"))
    for data in ("shop/products.csv", frame, typed, polars):
        model = manyview.fit(data, views=VIEWS, settings=settings, verbose=False)
        np.testing.assert_allclose(model.transform(data), expected, atol=1e-4)
        estimator = MFETCH(views=VIEWS, settings=settings, verbose=False)
        np.testing.assert_allclose(estimator.fit_transform(data), expected, atol=1e-4)
    assert PCA(4, views={"colour": ["Colour"], "rest": ["Price", "Listed"]}).fit_transform(frame).shape == (60, 4)


@pytest.mark.parametrize(
    "form",
    [
        {"sep": ";", "decimal": ",", "encoding": "cp1252", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig", "quoting": 1},
    ],
    ids=["European Excel", "Unicode text", "quoted"],
)
def test_a_table_as_windows_saves_it_gives_the_same_embedding(model, products, settings, form):
    expected = model.transform("shop/products.csv")
    file = saved(products.assign(Image=products.Image.str.replace("/", "\\")).rename(columns=str.upper), **form)
    np.testing.assert_allclose(model.transform(file), expected, atol=1e-5)
    refitted = MFETCH(8, views=VIEWS, settings=settings, verbose=False).fit_transform(file)
    np.testing.assert_allclose(refitted, expected, atol=1e-4)


def test_workbooks_and_parquet_files_give_the_same_embedding(model, products):
    expected, typed = model.transform("shop/products.csv"), products.assign(Listed=pd.to_datetime(products.Listed))
    typed.to_excel("shop/products.xlsx", index=False, startrow=2)
    typed.to_parquet("shop/products.parquet")
    for ending in ("xlsx", "parquet"):
        np.testing.assert_allclose(model.transform(f"shop/products.{ending}"), expected, atol=1e-5)


def test_one_new_row_follows_the_plan_with_no_new_guess(model, products):
    expected = model.embed("shop/products.csv")
    pd.testing.assert_frame_equal(model.embed(saved(products.iloc[[7], ::-1])), expected.iloc[[7]], atol=1e-5)


def test_an_unreadable_photo_is_a_missing_view_that_is_named(model, products):
    without = model.transform(saved(products.assign(Image=products.Image.mask(products.index < 2))))
    Path("shop", products.Image[0]).write_text("no picture")
    Path("shop", products.Image[1]).unlink()
    with pytest.warns(InputWarning, match=r"2 of 60 cannot be read.*00\.png.*01\.png|2 of 60 cannot.*01\.png.*00\.png"):
        np.testing.assert_allclose(model.transform("shop/products.csv"), without, atol=1e-5)
    with pytest.raises(InputError, match="none of its 60"):
        model.transform(saved(products.assign(Image="elsewhere/" + products.Image)))


def test_an_unseen_level_is_named_and_letter_case_makes_none(model, products):
    expected = model.transform("shop/products.csv")
    np.testing.assert_allclose(model.transform(saved(products.assign(Colour=products.Colour.str.upper()))), expected)
    with pytest.warns(InputWarning, match="has not seen.*mauve"):
        changed = model.transform(saved(products.assign(Colour=["mauve", *products.Colour[1:]])))
    assert np.isfinite(changed).all()
    np.testing.assert_allclose(changed[1:], expected[1:], atol=1e-6)


def test_the_units_of_a_column_do_not_matter(model, products, settings):
    in_cents = MFETCH(8, views=VIEWS, settings=settings, verbose=False).fit_transform(
        saved(products.assign(Price=products.Price * 100))
    )
    np.testing.assert_allclose(in_cents, model.transform("shop/products.csv"), atol=1e-3)


def test_dates_are_read_in_any_one_form_and_refused_if_ambiguous(model, products, settings):
    days, estimator = pd.to_datetime(products.Listed), MFETCH(8, views=VIEWS, settings=settings, verbose=False)
    for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"):
        embedding = estimator.fit_transform(saved(products.assign(Listed=days.dt.strftime(form))))
        np.testing.assert_allclose(embedding, model.transform("shop/products.csv"), atol=1e-4)
    with pytest.raises(InputError, match="day first or the month first"):
        estimator.fit(saved(products.assign(Listed=[f"0{1 + n % 9}/1{n % 3}/2024" for n in range(60)])))


def test_a_stray_word_among_numbers_is_named(cli, products, options):
    file = saved(products.assign(Price=["ask us", *products.Price[1:]]))
    assert "'ask us'" in cli("fit", file, *COLUMNS, *options, "--out", "run", code=2).err


def test_columns_that_no_view_names_are_no_features(model, products):
    changed = products.assign(Kind="other", Extra=range(60))
    np.testing.assert_array_equal(model.transform(saved(changed)), model.transform("shop/products.csv"))


def test_a_label_that_is_in_a_view_is_refused(cli, products, options):
    cli("fit", "shop/products.csv", *COLUMNS, *options, "--out", "run")
    assert "Colour" in cli("evaluate", "run", "shop/products.csv", "--label-column", "Colour", code=2).err
    assert (
        "Colour" in cli("evaluate", "run", saved(products.assign(y=products.Colour)), "--label-column", "y", code=2).err
    )
    cli("fit", "shop/products.csv", *COLUMNS, *options, "--label-column", "Colour", "--out", "other")
    assert not manyview.load("other").loadings_["tags"].index.str.contains("Colour").any()
    arguments = ("--columns", "kind=Kind", "--label-column", "Kind", "--out", "third")
    assert "'kind'" in cli("fit", "shop/products.csv", *COLUMNS, *options, *arguments, code=2).err


def test_one_table_alone_gets_a_command_that_runs(cli, products, options):
    message = cli("fit", "shop/products.csv", "--out", "run", code=2).err
    listed = dict(line.split() for line in message.splitlines()[1:7])
    assert listed == dict(
        zip(products.columns[1:], ["image", "text", "category", "number", "date", "category"], strict=True)
    )
    assert "60 samples" in cli(*message.splitlines()[-1].split()[1:], *options).out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--columns", "photo=Imgae", "--columns", "t=Title"], "Did you mean 'Image'"),
        (["--columns", "all=Image,Price", "--columns", "t=Title"], "cannot share a view"),
        (["--columns", "Image"], "expected VIEW=A,B"),
        (["--columns", "price=Price"], "at least two"),
        ([*COLUMNS, "--type", "Prize=number"], "Prize"),
        ([*COLUMNS, "--type", "Price=categorical"], "Did you mean 'category'"),
    ],
)
def test_mistaken_options_are_named(cli, products, options, arguments, words):
    assert words in cli("fit", "shop/products.csv", *arguments, *options, "--out", "run", code=2).err


def test_a_type_overrides_the_guess_and_a_pattern_names_columns(products, settings):
    frame = products.assign(zip=[10115, 80331, 20095] * 20, size_a=range(60), size_b=np.arange(60) % 7)
    views, settings = {"place": ["zip"], "sizes": ["size*"]}, settings | {"types": {"zip": "category"}}
    model = manyview.fit(saved(frame), views=views, settings=settings, verbose=False)
    assert list(model.loadings_["place"].index) == ["zip=10115", "zip=20095", "zip=80331"]
    assert list(model.loadings_["sizes"].index) == ["size_a", "size_b"]


@pytest.mark.parametrize("ids", ["ProductId", "Image"])
def test_a_folder_joins_a_table_by_id(cli, products, options, ids):
    measurements = pd.DataFrame({"id": products[ids], "price": products.Price, "rank": products.Price.rank() * 3.5})
    measurements.to_csv("measurements.csv", index=False)
    cli("fit", "shop/photos", "measurements.csv", *options, "--out", "run")
    model = manyview.load("run")
    expected = model.embed(["shop/photos", "measurements.csv"])
    assert len(expected) == 60
    measurements[::-1].to_csv("measurements.csv", index=False)
    pd.testing.assert_frame_equal(model.embed(["shop/photos", "measurements.csv"]), expected)
    assert len(model.embed("shop/photos")) == len(model.embed("measurements.csv")) == 60
    assert "3 classes" in "".join(cli("evaluate", "run", "shop/photos", "measurements.csv")[1:])


def test_a_clinical_table_may_hold_categories(study):
    views, labels = study
    clinical = pd.DataFrame({"age": np.arange(90) % 50 + 20.5, "stage": "stage " + labels}, labels.index)
    with pytest.warns(InputWarning, match="'stage' are used as features"):
        model = MFETCH(4, verbose=False).fit({"rna": views["rna"], "clinical": clinical})
    assert list(model.loadings_["clinical"].index) == ["age", "stage=stage a", "stage=stage b", "stage=stage c"]


def test_search_takes_a_photo_or_words(cli, model, products):
    model.save("run")
    found = cli("search", "run", "shop/products.csv", "--query", Path("shop", products.Image[7]), "--json").json
    assert found[0]["id"] == "07"
    kinds = products.set_index("ProductId").Kind
    for query in ("a tartan kilt", {"title": "a tartan kilt"}):
        assert set(kinds[model.search("shop/products.csv", query).id]) == {"checks"}
    assert set(kinds[model.search("shop/products.csv", "a tartan kilt", 3, views=["title", "title"]).id]) == {"checks"}


def test_molecules_are_a_view_and_a_query(cli):
    frame = make_molecules(60).drop_duplicates("smiles")
    frame.assign(smiles=["not(a)molecule", *frame.smiles[1:]]).to_csv("assay.csv", index=False)
    result = cli("fit", "assay.csv", "--columns", "structure=smiles", "--columns", "assay=sol*,halogen", "--out", "run")
    assert "structure descriptors" in result.out
    assert "not(a)molecule" in result.err
    assert cli("search", "run", "assay.csv", "--query", frame.smiles[5], "--json").json[0]["id"] == frame.id[5]


def test_clips_are_a_view(cli, clips, options):
    files = sorted(clips.glob("*/*"))
    pd.DataFrame({"clip": files, "way": [file.parent.name for file in files]}).to_csv("clips.csv", index=False)
    cli("fit", "clips.csv", "--columns", "clip=clip", "--columns", "way=way", *options, "--out", "run")
    assert cli("search", "run", "clips.csv", "--query", files[4], "--json").json[0]["id"] == "4"


def test_one_backbone_alone_gives_timms_own_output(cli, tiny_backbone, options, monkeypatch):
    monkeypatch.setattr("manyview.views.images.backbone.choose_dtype", lambda *_: torch.float32)
    network = timm.create_model(f"local-dir:{tiny_backbone}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    generator, expected = np.random.default_rng(0), []
    Path("pictures").mkdir()
    for number, shape in enumerate([(32, 32), (45, 32), (50, 91), (20, 17)]):
        picture = Image.fromarray(generator.integers(256, size=(*shape, 3), dtype=np.uint8))
        picture.save(f"pictures/{number}.png")
        expected.append(network(prepare(picture)[None])[0].detach())
    cli("fit", "pictures", "--method", "backbone", *options, "--out", "run")
    np.testing.assert_allclose(manyview.load("run").transform("pictures"), expected, atol=1e-4)
    assert sum(file.stat().st_size for file in Path("run").iterdir()) < 50_000


def test_a_run_of_one_backbone_is_scored_searched_and_fine_tuned(cli, products, options):
    cli("fit", "shop/photos", "--method", "backbone", *options, "--out", "run")
    assert 0 <= cli("evaluate", "run", "shop/photos", "--json").json["linear_accuracy"] <= 1
    found = cli("search", "run", "shop/photos", "--query", Path("shop", products.Image[7]), "--json").json
    assert found[0]["id"] == "down/07.png"
    cli("finetune", "run", "shop/photos", "--out", "tuned")
    cli("predict", "tuned", "shop/photos", "--out", "predicted.csv")
    assert set(pd.read_csv("predicted.csv").label) <= set(NOUNS)
    several = ("shop/products.csv", *COLUMNS, *options, "--method", "backbone", "--out", "other")
    assert "takes one view" in cli("fit", *several, code=2).err


def test_a_sentence_encoder_finds_words_that_no_text_has(products):
    pytest.importorskip("sentence_transformers")
    model = manyview.fit("shop/products.csv", views={"title": ["Title"]}, verbose=False)
    assert list(model.loadings_) == ["title", "title words"]
    assert len(model.model_.inputs.schema.plans["title"]["encoder"]["revision"]) == 40
    frozen._in_memory.clear()  # so that the query loads that revision
    found = model.search("shop/products.csv", "tartans and kilts", 3)
    assert set(products.set_index("ProductId").Kind[found.id]) == {"checks"}


def test_the_cache_goes_by_content(model, products, passes):
    expected = model.transform("shop/products.csv")
    shutil.move("shop", "moved")
    np.testing.assert_array_equal(model.transform("moved/products.csv"), expected)
    assert not passes
    Image.new("RGB", (16, 16), "red").save(Path("moved", products.Image[0]))
    assert not np.allclose(model.transform("moved/products.csv")[0], expected[0], atol=1e-3)
    assert passes == [1]


def test_a_stopped_fit_goes_on_from_the_cache(products, settings, passes, monkeypatch):
    estimator, features = MFETCH(views=VIEWS, settings=settings, verbose=False), images.Backbone.features
    with monkeypatch.context() as patch:
        patch.setattr(images, "AT_ONCE", 32)
        patch.setattr(images.Backbone, "features", lambda *given, **how: 1 / (not passes) and features(*given, **how))
        with pytest.raises(ZeroDivisionError):
            estimator.fit("shop/products.csv")
    estimator.fit("shop/products.csv")
    assert passes == [32, 28]


@pytest.mark.parametrize("damage", ["file", "value"])
def test_a_damaged_cache_changes_no_result(model, damage):
    expected, file = model.transform("shop/products.csv"), Path("cache/features/features.sqlite")
    if damage == "file":
        file.write_bytes(b"damaged" * 1000)
    else:
        database = sqlite3.connect(file, autocommit=True)
        database.execute("UPDATE features SET value = zeroblob(length(value))")
        database.close()
    np.testing.assert_allclose(model.transform("shop/products.csv"), expected, atol=1e-5)


def test_the_cache_keeps_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("MANYVIEW_CACHE_GB", "0.001")
    keys = [cache.key_of("model", bytes([number])) for number in range(100)]
    for key in keys:
        cache.keep({key: bytes(50_000)})
    assert (tmp_path / "cache/features/features.sqlite").stat().st_size <= 1e6
    assert list(cache.look_up([keys[0], keys[-1]])) == [keys[-1]]


def test_a_run_names_its_weights_and_checks_them(cli, products, tiny_backbone, monkeypatch):
    shutil.copytree(tiny_backbone, "first/tiny")
    settings = {"image_model": "first/tiny", "text_model": "none"}
    model = manyview.fit("shop/products.csv", views=VIEWS, settings=settings, verbose=False)
    expected = model.transform("shop/products.csv")
    shutil.rmtree("cache")
    shutil.move("first", "second")
    with pytest.raises(InputError, match=r"huggingface\.co.*MANYVIEW_WEIGHTS=FOLDER"):
        model.transform("shop/products.csv")
    monkeypatch.setenv("MANYVIEW_WEIGHTS", "second")
    np.testing.assert_allclose(model.transform("shop/products.csv"), expected, atol=1e-5)
    shutil.rmtree("cache")
    timm.models.save_for_hf(
        timm.create_model("test_vit", img_size=32), "second/tiny", model_args={"img_size": 32}, safe_serialization=True
    )
    with pytest.raises(InputError, match="not those that were used before"):
        model.transform("shop/products.csv")


def test_the_same_weights_with_other_preparation_share_no_features(products, tiny_backbone):
    shutil.copytree(tiny_backbone, "darker")
    config = json.loads(Path("darker/config.json").read_text())
    config["pretrained_cfg"]["mean"] = [0.9] * 3
    Path("darker/config.json").write_text(json.dumps(config))
    first, second = (frozen.Weights.named(str(folder), images.load_backbone) for folder in (tiny_backbone, "darker"))
    assert first.checksum != second.checksum
    assert first.key("Pictures") != second.key("Pictures")


def test_pickled_weights_are_never_opened(products, tiny_backbone):
    shutil.copytree(tiny_backbone, "pickled")
    Path("pickled/model.safetensors").rename("pickled/pytorch_model.bin")
    with pytest.raises(InputError, match=r"model\.safetensors"):
        manyview.fit("shop/products.csv", views=VIEWS, settings={"image_model": "pickled"})


def test_a_frames_own_column_labels_its_rows_whatever_its_index(model, products):
    frame = products.assign(ProductId=range(60), Image="shop/" + products.Image)
    for given in (frame.sample(frac=1, random_state=0), frame[5:], frame[::-1].reset_index(drop=True)):
        given = given.assign(ProductId=np.roll(given.ProductId, 1))
        assert list(model._labelled(given, given.Kind).labels) == list(given.Kind)


@pytest.mark.parametrize(
    ("change", "form", "words"),
    [
        (lambda frame: frame.assign(Price=["1.017", *range(59)]), {"sep": ";"}, "thousands separator"),
        (lambda frame: frame.assign(Price="$" + frame.Price.astype(str)), {}, "is not a number"),
        (lambda frame: frame.assign(Listed=[*frame.Listed[1:], "2024-02-30"]), {}, "'2024-02-30' cannot be read"),
        (lambda frame: frame.assign(Listed="28/11/22"), {}, "28/11/22"),
        (lambda frame: frame.assign(ProductId=["01", *frame.ProductId[1:]]), {}, "duplicate ids: '01'"),
        (lambda frame: frame.assign(ProductId=[*frame.ProductId[:-1], "Total"]), {}, "looks like a summary"),
        (
            lambda frame: frame.assign(Title=['"Big shoes', *frame.Title[1:9], 'Heel 3"', *frame.Title[10:]]),
            {"sep": "\t", "quoting": 3},
            "quotation mark",
        ),
    ],
)
def test_a_cell_that_would_be_misread_is_named(products, settings, change, form, words):
    with pytest.raises(InputError, match=words):
        manyview.fit(saved(change(products), **form), views=VIEWS, settings=settings)


def test_separators_within_cells_are_text(products, settings):
    frame = products.assign(Title=products.Colour + ";" + products.Kind + "|new")[["ProductId", "Price", "Title"]]
    views = {"title": ["Title"], "price": ["Price"]}
    expected = manyview.fit(frame, views=views, settings=settings, verbose=False).transform(frame)
    model = manyview.fit(saved(frame), views=views, settings=settings, verbose=False)
    np.testing.assert_allclose(model.transform(saved(frame)), expected, atol=1e-5)


def test_later_dates_are_no_change_of_scale_but_other_units_are(model, products):
    later = (pd.to_datetime(products.Listed) + pd.Timedelta(days=200)).dt.strftime("%Y-%m-%d")
    assert np.isfinite(model.transform(saved(products.assign(Listed=later)))).all()
    with pytest.warns(InputWarning, match="capped"):
        assert np.isfinite(model.transform(saved(products.assign(Listed=["9999-12-31", *later[1:]])))).all()
    with pytest.raises(InputError, match="another scale"):
        model.transform(saved(products.assign(Price=products.Price * 100)))


def test_a_frame_of_numbers_is_cut_by_pattern_or_by_position(products):
    frame = pd.DataFrame({"price": products.Price, "weight": products.index % 7 / 7, "a": products.Price**0.5})
    views = {"goods": ["price", "weight"], "other": ["a"]}
    expected = MFETCH(3, views=views, verbose=False).fit_transform(saved(frame))
    patterned = MFETCH(3, views=views | {"other": ["A*"]}, verbose=False)
    np.testing.assert_allclose(patterned.fit_transform(frame), expected, atol=1e-3)
    estimator = MFETCH(3, views={"goods": [0, 1], "other": [2]}, verbose=False)
    np.testing.assert_allclose(estimator.fit_transform(frame.astype(object)), estimator.fit_transform(frame), atol=1e-4)


def test_a_folder_is_never_joined_by_position(products, settings):
    frame, views = products[["Price", "Image"]], {"price": ["Price"]}
    with pytest.raises(InputError, match="--id-column"):
        manyview.fit(["shop/photos", saved(frame)], views=views, settings=settings)


def test_new_rows_get_no_ids_that_the_run_did_not_have(model, products):
    with pytest.warns(InputWarning, match="has no column 'ProductId'"):
        assert list(model.embed(saved(products[3:6].rename(columns={"ProductId": "seller_id"}))).index) == [0, 1, 2]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "2", "", "-3e4"], "number"),
        (["a.JPG", "b\\c.png", "d.jpeg"], "image"),
        (["a.mp4", "b.MOV"], "video"),
        (["2024-01-31", "2023-12-01 10:00"], "date"),
        (["CCO", "c1ccccc1O", "CC(=O)Oc1ccccc1C(=O)O"], "smiles"),
        (["s0", "s1", "s2"], "text"),
        (["N", "S", "N", "S"] * 5, "category"),
        (["I", "II", "III"] * 5, "category"),
        (["a red shoe", "a blue hat", "socks"], "text"),
    ],
)
def test_types_are_guessed(cells, expected):
    assert guess_type(cells) == expected
