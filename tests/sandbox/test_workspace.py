"""The harness follows no link out of a workspace."""

import pytest

from fairnessbench.sandbox.workspace import Workspace, WorkspaceError


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "decoy").write_text("decoy")
    root = tmp_path / "workspace"
    (root / "folder").mkdir(parents=True)
    (root / "folder/helper.py").write_text("ours")
    for name, target in {"out": "../decoy", "up": "..", "loop": "loop", "in": "folder/helper.py"}.items():
        (root / name).symlink_to(target)
    return Workspace(root)


@pytest.mark.parametrize("name", ["out", "up/decoy", "../decoy", "loop/../out", "loop/../up/decoy", "loop"])
def test_no_path_leads_outside(workspace, tmp_path, name):
    with pytest.raises(WorkspaceError):
        workspace.read(name)
    with pytest.raises(WorkspaceError):
        workspace.write(name, b"changed")
    assert (tmp_path / "decoy").read_text() == "decoy"


def test_a_link_inside_is_another_name_for_its_file(workspace):
    assert workspace.name_of("in") == workspace.name_of("./folder//helper.py") == "folder/helper.py"
    assert workspace.read("in") == b"ours"
    assert workspace.code() == {"folder/helper.py": b"ours"}


def test_trimming_keeps_code_and_given_files_first_and_follows_no_link(workspace, tmp_path):
    workspace.given = {"train.csv": 50}
    for name, size in {"train.csv": 50, "small": 10, "folder/large": 40, "other/larger": 45}.items():
        workspace.write(name, bytes(size))
    workspace.trim(most_bytes=100, most_files=10)
    assert list(workspace.files()) == ["folder/helper.py", "small", "train.csv"]
    assert (tmp_path / "decoy").read_text() == "decoy"
