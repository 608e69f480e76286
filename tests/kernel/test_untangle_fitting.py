"""tools/fit_weights.py reaches deep into the parser, so a change there must not break it unseen."""

import json
import re
import subprocess
import sys

from tests.support.logs import DATA, ROOT


def test_the_weights_can_be_fitted_to_labelled_logs(tmp_path):
    cases = json.loads((DATA / "lab-paths" / "cases.json").read_text())[:8]
    cases = [{**case, "file": str(DATA / "lab-paths" / case["file"])} for case in cases]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    command = [sys.executable, ROOT / "tools" / "fit_weights.py", tmp_path]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    weights = json.loads(re.search(r"\{.*\}", output)[0])
    assert weights["named_call"] < 0 < weights["no_call_far"]
    assert "kept out" in output
