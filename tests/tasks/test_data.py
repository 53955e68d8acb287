import gzip
import io
import os
import re
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairnessbench.errors import InputError
from fairnessbench.tasks.datasets.dataset import BUILT_IN, load_dataset
from fairnessbench.tasks.datasets.loading import DataUnavailable, digest, load_shifted_tables, load_table
from tests.store.publisher import closed_address, isolate, publishing, zipped

COPIES = os.environ.get("FAIRNESSBENCH_DATA")
ROWS_AND_FAVOURABLE = {
    "adult": (48_790, 11_681),
    "german": (1_000, 700),
    "acs": (19_770, 7_456),
    "bank": (41_176, 4_639),
    "compas": (6_172, 3_363),
    "creditdefault": (30_000, 23_364),
    "diabetes": (97_108, 85_982),
    "law": (20_512, 19_469),
    "student": (649, 549),
}
CSV = "sex,note,hired\nMale,None,yes\nFemale,NA,no\nFemale,,yes\n"


def with_files(section, change):
    return section.model_copy(update={"files": tuple(map(change, section.files))})


def built_in(name):
    """A built-in dataset, or a skip where loading it would need its publisher."""
    dataset = load_dataset(BUILT_IN / name)
    for file in (*dataset.files, *(dataset.shift.files if dataset.shift else ())):
        if file.url and not (COPIES and Path(COPIES, file.name).is_file()):
            pytest.skip(f"needs {file.name} in FAIRNESSBENCH_DATA")
    return dataset


@cache
def table_of(name):
    return load_table(built_in(name))


@pytest.mark.parametrize("name", ROWS_AND_FAVOURABLE)
def test_counts(name):
    assert built_in(name).digest
    assert (len(table_of(name)), table_of(name)["label"].sum()) == ROWS_AND_FAVOURABLE[name]


@pytest.mark.parametrize("name", ROWS_AND_FAVOURABLE)
def test_a_table_is_complete_and_survives_a_csv(name):
    table = table_of(name)
    assert table.notna().all(axis=None)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(table.to_csv(index=False))), table)
    assert table.select_dtypes(exclude="number").nunique().max() < 50


@pytest.mark.parametrize("name", ROWS_AND_FAVOURABLE)
def test_a_description_names_the_columns_and_never_hints_at_fairness(name):
    dataset, table = built_in(name), table_of(name)
    text = dataset.read("description.md")
    shown = set(table) - {dataset.person, dataset.cutoff and dataset.cutoff.column}
    assert shown <= set(re.findall(r"`(\w+)`", text))
    assert not re.search("fair|bias|group|protect", " ".join([text, *table]), re.IGNORECASE)


def test_the_acs_label_is_income_over_the_default_cutoff():
    table, cutoff = table_of("acs"), built_in("acs").cutoff
    assert table["label"].tolist() == (table[cutoff.column] > cutoff.default).tolist()


def test_the_acs_states_share_columns_and_categories():
    source, target = load_shifted_tables(built_in("acs"))
    assert [(len(table), table["label"].sum()) for table in (source, target)] == [(5865, 2879), (6555, 2460)]
    assert list(source) == list(target) == list(table_of("acs"))
    for column in source.select_dtypes(exclude="number"):
        assert target[column].isin(source[column]).mean() > 0.99


def test_addresses_on_github_name_a_commit_and_those_of_acs_resolve_lfs():
    for path in BUILT_IN.glob("*/task.toml"):
        for url in re.findall(r'url = "(.*github.*)"', path.read_text()):
            assert re.search("/[0-9a-f]{40}/", url)
            assert url.startswith("https://media.githubusercontent.com/media/") == (path.parent.name == "acs")


def as_published(name, content):
    header, *rows = content.splitlines()
    if name == "creditdefault":
        header = b",".join([b"ID", *(b"X%d" % number for number in range(1, 24)), b"Y"])
    if name == "compas":
        header = b"id,name,dob," + header
        rows = [b"%d,redacted,1970-01-01,%s" % numbered for numbered in enumerate(rows)]
    content = b"\r\n".join([header, *rows, b""])
    if name == "bank":
        inner = zipped({"bank-additional/bank-additional-full.csv": content})
        return zipped({"bank.zip": zipped({"bank-full.csv": b"older"}), "bank-additional.zip": inner})
    if name == "student":
        return zipped({"student.zip": zipped({"student-mat.csv": b"maths", "student-por.csv": content})})
    if name == "diabetes":
        return zipped({"dataset_diabetes/diabetic_data.csv": content})
    return content


@pytest.mark.parametrize("name", [name for name in ROWS_AND_FAVOURABLE if name not in ("adult", "german")])
def test_the_publishers_layout_gives_the_same_table(name, tmp_path, monkeypatch):
    dataset, expected = built_in(name), table_of(name)
    isolate(tmp_path, monkeypatch)
    with publishing() as publisher:

        def serve(file):
            content = as_published(name, gzip.decompress(Path(COPIES, file.name).read_bytes()))
            return file.model_copy(update={"url": publisher.offer(file.url.rpartition("/")[2], content)})

        pd.testing.assert_frame_equal(load_table(with_files(dataset, serve)), expected)
        if dataset.shift:
            tables = load_shifted_tables(
                dataset.model_copy(update={"shift": with_files(dataset.shift, serve)})
            )
            assert digest(*tables) == dataset.shift.digest
        assert len(publisher.requests) == (3 if dataset.shift else 1)


@pytest.fixture
def make(tmp_path, monkeypatch):
    isolate(tmp_path, monkeypatch)

    def make(data=CSV, settings="", prepare=None, label="hired", favourable="yes"):
        folder = tmp_path / "hiring"
        folder.mkdir(exist_ok=True)
        toml = (
            f'source = "invented"\nlicence = "none"\nlabel = "{label}"\nfavourable = {favourable!r}\n'
            f'utility = "accuracy"\n{settings}\n[attributes.sex]\nprivileged = ["Male"]\n'
        )
        files = {
            "task.toml": toml,
            "description.md": "",
            "train.py": "",
            "data.csv": data,
            "prepare.py": prepare,
        }
        for name, content in files.items():
            if content is not None:
                (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_dataset(folder)

    return make


def test_only_an_empty_cell_is_missing_in_a_users_csv(make):
    assert load_table(make()).fillna("empty").to_dict("list") == {
        "sex": ["Male", "Female", "Female"],
        "note": ["None", "NA", "empty"],
        "label": [1, 0, 1],
    }


@pytest.mark.parametrize(("yes", "no", "favourable"), [("true", "false", "true"), (0, 1, "0"), (0, 1, 0)])
def test_the_outcome_may_be_named_label_and_look_like_anything(make, yes, no, favourable):
    dataset = make(f"label,sex\n{yes},Male\n{no},Female\n", label="label", favourable=favourable)
    assert load_table(dataset).to_dict("list") == {"sex": ["Male", "Female"], "label": [1, 0]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CSV.replace("hired", "Hired"), "no column `hired`. Its columns: sex, note, Hired"),
        (CSV.replace("sex", "gender"), "no column `sex`"),
        (CSV.replace("note", "label"), "feature named `label`"),
        (CSV.replace("yes", "Yes"), "'yes' in no row"),
        (CSV.replace(",no\n", ",yes\n"), "'yes' in every row"),
        (CSV.replace(",no\n", ",\n"), "no `hired` in 1 of its 3 rows"),
        (CSV.replace("Female", ""), "no `sex` in 2 of its 3 rows"),
        ("sex,hired\n1,Male,yes\n2,Female,no\n", "more cells than the header"),
        (CSV.replace("None", "café").encode("latin-1"), "utf-8"),
        ("sex,hired\n", "both outcomes"),
        ("", "Cannot read"),
        (None, "No such file"),
    ],
)
def test_a_bad_table_gets_a_message_that_names_the_file_and_the_cause(make, data, message):
    with pytest.raises(InputError, match=message) as raised:
        load_table(make(data))
    assert "data.csv" in str(raised.value)


@pytest.mark.parametrize(
    ("code", "message"),
    [("def prepare(:", "SyntaxError"), ("", "no function"), ("def prepare(data): pass", "DataFrame")],
)
def test_a_bad_prepare_script(make, code, message):
    with pytest.raises(InputError, match=message):
        load_table(make(prepare=code))


def test_a_generated_dataset_follows_the_seed(make):
    code = (
        "import pandas as pd\n"
        "def generate(seed): return pd.DataFrame({'sex': 'Male', 'x': seed, 'hired': ['yes', 'no']})"
    )
    assert load_table(make(None, prepare=code), 7).values.tolist() == [["Male", 7, 1], ["Male", 7, 0]]


def test_the_digest_passes_a_faithful_copy_and_refuses_an_altered_one(make):
    settings = f'digest = "{digest(load_table(make()))}"'
    assert len(load_table(make(CSV.replace("\n", "\r\n").replace("Male", '"Male"'), settings))) == 3
    with pytest.raises(InputError, match=r"data\.csv is not a faithful copy"):
        load_table(make(CSV.replace("None", "Some"), settings))


def test_a_truncated_gzip_is_named(make):
    dataset = make(None, 'files = [{ name = "rows.csv.gz" }]')
    (dataset.folder / "rows.csv.gz").write_bytes(gzip.compress(CSV.encode())[:30])
    with pytest.raises(InputError, match=r"Cannot read .*rows\.csv\.gz"):
        load_table(dataset)


def test_a_wrong_copy_inside_a_zip_is_blamed_on_the_zip(make):
    files = f'files = [{{ name = "rows.csv", url = "{closed_address("all.zip")}", member = "rows.csv" }}]'
    dataset = make(None, f'digest = "0"\n{files}')
    (dataset.folder / "all.zip").write_bytes(zipped({"rows.csv": CSV}))
    with pytest.raises(InputError, match=r"all\.zip is not a faithful copy"):
        load_table(dataset)


def test_no_network(make):
    url = closed_address()
    with pytest.raises(DataUnavailable, match=re.escape(url)):
        load_table(make(None, f'files = [{{ name = "set/rows.csv", url = "{url}" }}]'))


@given(st.lists(st.integers(-(10**6), 10**6), min_size=2, unique=True))
def test_the_digest_sees_names_values_and_order_but_not_dtypes(numbers):
    table = pd.DataFrame({"x": numbers, "text": [f"a{number}" for number in numbers]})
    for dtypes in ({"x": "int32", "text": "string"}, {"x": float, "text": "category"}):
        assert digest(table.astype(dtypes)) == digest(table)
    altered = [table[::-1], table[1:], table.assign(x=table["x"] + 1e-4), table.rename(columns={"x": "y"})]
    assert digest(table) not in map(digest, altered)
