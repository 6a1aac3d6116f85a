import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="makes symbolic links")


def test_every_way_into_the_users_tree_leads_into_the_copy(project):
    root, outside = project.root, project.root.parent
    (outside / "alias").symlink_to(root)
    (outside / "shortcut").symlink_to(root / "chosen")
    ways = {
        "absolute": root / "data",
        "relative": Path("data"),
        "out and back": Path("..", root.name, "data"),
        "by an alias": outside / "alias/data",
        "by a link outside": Path("../shortcut"),
        "by a link inside": Path("absolute"),
        "by a link that the head moves": root / "chosen",
    }
    links = ways | {f"{name}.ignored": destination for name, destination in ways.items()}
    project.commit({".gitignore": "*.ignored", "data/a": "old", "chosen": Path("data"), **links})
    project.write({"data/a": "new", "other/a": "new", "chosen": Path("other")})
    for side, text in [(project.copy("main"), "old"), (project.copy(), "new")]:
        assert {name: side.read(f"{name}/a") for name in links} == dict.fromkeys(links, text)
        assert all((side.root / name).resolve().is_relative_to(side.root) for name in links)
        assert (side.root / "relative").readlink() == Path("data")


def test_only_what_belongs_to_neither_side_is_shared(project, monkeypatch):
    monkeypatch.setattr("opbench.checkouts.ignored.MOST_LOCAL_DATA_BYTES", 10)
    root = project.root
    shared = ["env/bin/python", "large", "large/big", ".cache/a", ".git/annex/a", "../elsewhere"]
    own = ["small", "build/a", "made.so", "new", "nowhere", "."]
    links = {f"link{index}": root / name for index, name in enumerate(shared + own)}
    project.commit({".gitignore": "large\nsmall\n.cache\nbuild\n*.so", "loop": Path("loop"), **links})
    files = ["env/pyvenv.cfg", "env/bin/python", "large/little", ".cache/a", ".git/annex/a", "../elsewhere"]
    project.write(
        dict.fromkeys([*files, "small/a", "build/a", "made.so", "new"], "") | {"large/big": "x" * 11}
    )
    base = project.copy("main").root
    expected = [(root / name).resolve() for name in shared] + [base / name for name in own]
    assert [(base / name).resolve() for name in links] == expected


def test_nothing_is_written_through_a_link(project):
    project.commit({"was_link": project.root / "kept", "was_folder/a": "old", "kept/a": "kept"})
    shutil.rmtree(project.root / "was_folder")
    project.git("rm", "--quiet", "was_link")
    project.write({".gitignore": "was_link", "was_link/b": "", "was_folder": project.root / "kept"})
    assert project.copy("main").read("was_folder/a") == "old"
    assert project.copy().read("was_folder/a") == "kept"
