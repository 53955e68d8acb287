import json
import pickle

import pandas as pd
import pytest
from pytest import approx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from fairnessbench.audit.aiverify.export import read_result
from fairnessbench.audit.influence import AUDIT, InfluenceOptions
from fairnessbench.audit.influence.hiring import applicants, hire, hire_men
from fairnessbench.errors import InputError
from tests.support import cli

PEOPLE = applicants()
HIRE = "fairnessbench.audit.influence.hiring:hire"


def audit(table, model, **asked):
    return AUDIT.run(table, InfluenceOptions(model=str(model), **asked))


def test_a_users_function_gives_json_a_page_and_an_export(tmp_path):
    PEOPLE.rename(columns={"age": "<b>age"}).to_csv(tmp_path / "people.csv", index=False, sep=";")
    (tmp_path / "mine.py").write_text(
        "print('loading')\ndef hire(rows):\n    print('deciding')\n"
        "    return rows.education.map({'primary': 1, 'secondary': 0, 'tertiary': 0}) * 1\n"
    )
    flags = (
        "--model mine:hire --measure classroom --group Gender=Female --json --out page.html --aiverify a.json"
    )
    found = json.loads(cli("audit", "influence", "people.csv", *flags.split(), cwd=tmp_path).stdout)
    assert found["influences"][0] == {"input": "education", "value": "primary", "influence": approx(2 / 9)}
    page = (tmp_path / "page.html").read_text()
    assert all(part in page for part in (">0.222<", ">-0.111<", "data:image/png", "&lt;b&gt;age"))
    exported = read_result(tmp_path / "a.json")
    assert exported.output == found and exported.test_arguments.ground_truth is None


def test_a_flag_that_does_not_fit_is_refused(tmp_path):
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    refused = cli(
        "audit", "influence", "people.csv", "--model", HIRE, "--quantity", "actual", status=2, cwd=tmp_path
    )
    assert "needs --row" in refused.stderr


def test_a_group_that_may_mean_no_value_is_asked_about(tmp_path):
    PEOPLE.assign(gender=["NA", *PEOPLE["gender"][1:]]).to_csv(tmp_path / "people.csv", index=False)
    flags = "--model", HIRE, "--group", "gender"
    assert "--missing=NA" in cli("audit", "influence", "people.csv", *flags, status=2, cwd=tmp_path).stderr


def test_a_model_file_takes_the_columns_that_it_was_fitted_on(tmp_path):
    inputs = PEOPLE[["education", "gender"]]
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(inputs, hire_men(PEOPLE))
    (file := tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    found = audit(
        PEOPLE.rename(columns=str.title), file, allow_pickle=True, group="age=youth", quantity="group"
    )
    assert sorted(each.input for each in found.influences) == ["Education", "Gender"]
    assert [each.influence for each in audit(PEOPLE, file, allow_pickle=True).influences] == approx(
        [2 / 9, 1 / 6]
    )
    with pytest.raises(InputError, match=r"lacks one of the model's inputs.*gender"):
        audit(PEOPLE.drop(columns="gender"), file, allow_pickle=True)

    numbers = pd.get_dummies(inputs, dtype=int)
    file.write_bytes(pickle.dumps(DecisionTreeClassifier().fit(numbers.to_numpy(), hire(PEOPLE))))
    assert audit(numbers, file, allow_pickle=True).influences[0].input == "education_*"
    with pytest.raises(InputError, match="5 unnamed columns"):
        audit(numbers.assign(extra=1), file, allow_pickle=True)


def test_a_model_gets_categories_as_it_spells_them(tmp_path, caplog):
    encode = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    model = make_pipeline(make_column_transformer((encode, list(PEOPLE))), DecisionTreeClassifier())
    (file := tmp_path / "model.pkl").write_bytes(pickle.dumps(model.fit(" " + PEOPLE, hire_men(PEOPLE))))
    found = audit(PEOPLE.replace("youth", "child"), file, allow_pickle=True)
    assert [each.influence for each in found.influences] == approx([2 / 9, 1 / 6, 0, 0, 0])
    assert caplog.messages == ["'age': the model was not fitted on 'child'."]


def test_a_pickle_is_not_loaded_without_the_flag(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    (file := tmp_path / "model.pkl").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(InputError, match="--allow-pickle"):
        audit(PEOPLE, file)
    assert not (tmp_path / "loaded").exists()
    with pytest.raises(InputError, match="not a function or a model"):
        audit(PEOPLE, file, allow_pickle=True)
    assert (tmp_path / "loaded").exists()


def test_recorded_decisions_are_no_input_and_check_the_model():
    table = PEOPLE.assign(pred_label=hire_men(PEOPLE).astype(int), truth_label=1)
    found = audit(table, HIRE)
    assert len(found.influences) == 5 and found.differing_rows == 18
    assert "not the recorded one" in AUDIT.describe(found).sections[0].paragraphs[-1]
    assert audit(table, f"{HIRE}_men").differing_rows == 0
    assert audit(PEOPLE, HIRE).differing_rows is None


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("nowhere:hire", "Cannot load"),
        ("missing.pkl", "not a model file"),
        ("math:sqrt", "failed on the table"),
    ],
)
def test_a_model_that_cannot_serve_is_named(model, message):
    with pytest.raises(InputError, match=message):
        audit(PEOPLE, model)
