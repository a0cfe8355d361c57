"""The helper is thin, and importing the kit leaves other packages alone."""

import subprocess
import sys

HELPER = """
import sys, pandas as pd, receval_nb as rv
rv.simulate(users=60, items=60).events.to_csv("log.csv", index=False)
split = rv.NextItem().split(rv.read_log("log.csv"))
answers = pd.read_csv(split.export("split") / "answers/test.csv")
print(rv.score("split", {"oracle": answers.assign(score=1)}, complete=True).summary("recall@10")["value"].item())
print(sorted({"matplotlib", "IPython", "jinja2", "papermill", "torch"} & set(sys.modules)))
"""


def printed(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_reading_splitting_and_scoring_need_no_library_for_notebooks_pages_or_networks(tmp_path):
    assert printed(HELPER, tmp_path) == ["1.0", "[]"]


def test_no_part_of_the_kit_blocks_another_package(tmp_path):
    code = "import sys, receval_nb.cli, receval_nb as rv; rv.start; print(sys.modules.get('rfc3987_syntax', 1) is None)"
    assert printed(code, tmp_path) == ["False"]
