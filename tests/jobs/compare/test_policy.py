"""Exit codes of real comparisons."""

import json


def test_settings_accept_a_slowdown_and_the_report_says_that_they_were_edited(project, library):
    settings = "[tool.opbench]\npytest-args = ['benchmarks/test_work.py']\naccept = ['*::test_work']"
    project.commit({"benchmarks/test_broken.py": "import nonesuch"})
    project.write({"src/mylib/__init__.py": library(20_000), "pyproject.toml": settings})
    run = project.compare(cwd=project.root / "src")
    assert (run.code, run.verdicts, run.rows["test_work"]["accepted"]) == (0, {"test_work": "slower"}, True)
    assert "edits the settings in tool.opbench: accept, pytest-args" in run.out
    saved = project.outside / "saved.json"
    for accepted, code in [(True, 0), (False, 1)]:
        run.rows["test_work"]["accepted"] = accepted
        saved.write_text(json.dumps(run.data))
        assert project.run("opbench", "report", saved, "--check").code == code


def test_the_only_shard_is_no_excuse_for_skipping_everything(project):
    project.commit({"benchmarks/test_a.py": "import pytest\ndef test_a(benchmark): pytest.skip('no data')"})
    run = project.compare("--shard", "1/1")
    assert (run.code, run.verdicts) == (2, {"test_a": "skipped"})
    assert "no data" in run.err


def test_a_broken_base_is_incomplete_and_its_error_is_printed_once(project, library):
    test = "import mylib\n" + "".join(f"def test_{n}(benchmark): benchmark(int)\n" for n in range(9))
    project.commit({"src/mylib/__init__.py": "import nonesuch", "benchmarks/test_n.py": test})
    project.write({"src/mylib/__init__.py": library()})
    run = project.compare()
    assert (run.code, set(run.verdicts.values())) == (3, {"failed"})
    assert "Nothing was compared: 10 of 10 failed on the base" in run.err
    assert (run.out + run.err).count("on the base: ModuleNotFoundError") == 1


def test_a_skip_that_the_change_adds_counts_against_the_share_that_was_judged(project, library):
    tests = """
        import pytest
        def test_old(benchmark): pytest.skip()
        def test_new(benchmark): benchmark(int)
    """
    project.commit({"benchmarks/test_skips.py": tests})
    project.write({"benchmarks/test_skips.py": tests.replace("benchmark(int)", "pytest.skip()")})
    run = project.compare("--min-judged", "60")
    assert run.code == 3
    assert " of 2 were judged" in run.err
