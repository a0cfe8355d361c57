"""Notebooks: their parameters, the watch on a live kernel, and running and rendering them in batches."""

import sys

# JupyterLab installs this optional checker of web addresses, and jsonschema then spends seconds importing it
# at the start of every command. Notebooks' schema does not use it. None makes the import fail at once.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
