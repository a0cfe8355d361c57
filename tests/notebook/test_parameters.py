"""What `rv.start` makes of a kernel's variables, as cells are edited and run again."""

import inspect
import shutil

import papermill
import pytest

import receval_nb as rv
from receval_nb.notebook.notebook_files import accepted, code_cells, declared, shipped_notebooks
from receval_nb.notebook.reproduce_command import command_line

NOTEBOOKS = shipped_notebooks()
FIRST = code_cells(NOTEBOOKS["next_item"], "parameters")[0]


class Kernel(dict):
    """A notebook's variables, with the source of the cells that ran."""

    def __init__(self, *sources):
        super().__init__(In=[""])
        self.run(*sources)

    def run(self, *sources):
        for source in sources:
            self["In"].append(source)
            exec(source, self)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_papermill_finds_every_parameter_that_a_notebook_shows(name):
    assert list(papermill.inspect_notebook(NOTEBOOKS[name])) == list(declared(NOTEBOOKS[name]))


def test_a_hidden_parameter_counts_while_the_parameters_cell_sets_it():
    kernel = Kernel(f"{FIRST}\nnegatives = 20")
    given = rv.start("next_item", kernel)
    kernel.run('out_dir = "elsewhere"', "hide_seen = False")
    with pytest.warns(rv.DataWarning, match="Another cell has set the parameter"):
        assert given.protocol(rv.NextItem) == rv.NextItem(negatives=20, hide_seen=False)
    kernel.run(FIRST, "for seed in (1, 2): pass")  # the deleted line's variable lives on
    with pytest.warns(rv.DataWarning) as said:
        assert given.protocol(rv.NextItem) == rv.NextItem()
    assert [any(name in str(each.message) for each in said) for name in ("negatives", "seed")] == [True, True]


def test_a_notebook_of_one_s_own_gets_its_protocol():
    kernel = Kernel("import os", 'ties = "file"\ncutoffs = [5]\nmixed = ["a", 0.5]')
    given = rv.start("mine", kernel)
    kernel.run('ties = "group"\ncutoffs = [5]\nmixed = 1\ncontext = 3')
    assert given.protocol(rv.NextItem) == rv.NextItem(ties="group", cutoffs=[5], context=3)


def test_only_what_was_changed_overrides_a_named_protocol():
    given = rv.start("next_item", Kernel(FIRST.replace('like = ""', 'like = "s3rec"') + "\ncontext = 20"))
    assert given.protocol(rv.NextItem) == rv.NextItem.like("s3rec", context=20)


def test_papermill_s_values_get_their_types_and_make_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kernel = Kernel(FIRST, '# Parameters\ncutoffs = "[5,10]"\nhide_seen = "false"\nevents = "my log.csv"\nseed = 3\n')
    given = rv.start("next_item", kernel)
    assert kernel["cutoffs"] == [5, 10] and kernel["events"] == str(tmp_path / "my log.csv")
    assert given.protocol(rv.NextItem) == rv.NextItem(cutoffs=[5, 10], hide_seen=False, seed=3)
    options = "-p cutoffs '[5, 10]' -p hide_seen false -p events 'my log.csv' -p seed 3"
    assert given.command == f"receval run next_item {options}"
    kernel.run("edited = True")
    assert given.command == ""
    kernel["PAPERMILL_INPUT_PATH"] = shutil.copy(NOTEBOOKS["next_item"], "mine.ipynb")
    assert given.command == f"receval run mine.ipynb {options}"


def test_a_command_shows_no_outside_path_and_no_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {
        "events": "/srv/x/a log.csv",
        "name": "$(x)",
        "explain_user": "ann",
        "models": [{"command": ["/srv/x/go"]}],
    }
    assert command_line(NOTEBOOKS["next_item"], given) == (
        "receval run next_item -p events 'path/to/a log.csv' -p name '$(x)' "
        """-p models '[{"command": ["path/to/go"]}]'"""
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [("sead = 3", "'seed'"), ("name = 7", "-r"), ("name = 1.1", "-r"), ('models = [{"name": True}]', "-r")],
)
def test_what_papermill_would_get_wrong_is_refused(line, cause):
    with pytest.raises(rv.InputError, match=cause):
        rv.start("next_item", Kernel(FIRST, f"# Parameters\n{line}\n"))


def test_a_user_may_be_written_as_a_number_in_the_cell():
    first = code_cells(NOTEBOOKS["ciao"], "parameters")[0]
    assert rv.start("ciao", Kernel(first.replace('explain_user = ""', "explain_user = 1")))["explain_user"] == "1"
    with pytest.raises(rv.InputError, match="quotes"):
        rv.start("ciao", Kernel(first.replace('explain_user = ""', "explain_user = 1.10")))


def test_a_misspelling_in_the_cell_draws_a_warning():
    with pytest.warns(rv.DataWarning, match="'hide_seen'"):
        assert rv.start("next_item", Kernel(f"{FIRST}\nhide_sean = False")).experiment_options


@pytest.mark.parametrize("names", [["A"], ["A", "A"]])
def test_each_report_needs_one_name_of_its_own(names):
    with pytest.raises(rv.InputError, match="one name"):
        rv.start("compare", {"reports": ["x", "y"], "names": names}).reports()


def test_every_option_of_read_log_and_score_can_be_set_by_name():
    def options(function):
        return set(inspect.signature(function).parameters)

    reading = {name.removesuffix("_column").removesuffix("_file") for name in accepted(NOTEBOOKS["next_item"])}
    assert options(rv.read_log) <= reading and options(rv.score) <= set(accepted(NOTEBOOKS["predictions"]))


def test_a_parameter_that_the_notebook_never_passes_on_is_refused():
    given = rv.start("next_item", Kernel(FIRST, '# Parameters\nfriends = "links.csv"\ncontext = 3\n'))
    given.protocol(rv.NextItem)
    with pytest.raises(rv.InputError, match="friends"):
        given.report_options  # noqa: B018
