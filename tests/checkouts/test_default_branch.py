import pytest

from opbench.checkouts.git import Repository


def default_base(clone):
    repository = Repository.around(clone.root)
    return repository.merge_base(None, repository.working_tree()).commit


@pytest.mark.parametrize("branch", ["develop", "topic"])
@pytest.mark.parametrize("options", [[], ["--depth=2", "--no-single-branch"]], ids=["full", "shallow"])
def test_the_remotes_default_outranks_a_stale_master(project, branch, options):
    project.commit({})
    project.git("branch", "--move", "master")
    project.git("switch", "--quiet", "--create", "develop")
    tip = project.commit({"a": ""})
    clone = project.clone(*options)
    clone.git("branch", "master", "origin/master")
    clone.git("switch", "--quiet", "--force-create", branch)
    assert default_base(clone) == tip


def test_only_a_server_declares_a_default(project):
    fork = project.commit({})
    project.git("switch", "--quiet", "--create", "other")
    tip = project.commit({"a": ""})
    assert default_base(project.clone()) == fork
    assert default_base(project.clone("--bare").clone()) == tip
