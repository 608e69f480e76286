"""The examples in the manual, so that tests run what readers run."""

import re

from tests.support.logs import ROOT


def example(page, heading, language):
    """The first block in `language` after `heading` on docs/`page`."""
    text = (ROOT / "docs" / page).read_text()
    pattern = rf"^#+ {re.escape(heading)}\n.*?^```{language}\n(.*?)^```$"
    return re.search(pattern, text, re.DOTALL | re.MULTILINE)[1]
