import textwrap

import pytest

from fhat.core.records import Finding
from fhat.display.summary import WIDTH, block_text


@pytest.mark.parametrize(
    "quoted",
    ['"y ~ a + factor(g, ref=\\"a b\\") + `it\'s  x`"', "'net  income'", "`net income`", '"' + "x + " * 40 + 'z"'],
)
def test_no_line_ends_inside_quotes(quoted):
    for lead in range(60, WIDTH):
        message = f"The residuals' {'m' * (lead - 15)} try {quoted}, or R's way."
        assert quoted in block_text(Finding("kind", message))
        assert quoted in block_text(message)


def test_apostrophes_and_lone_quotes_wrap_as_plain_text():
    text = "The residuals' spread isn't what R's plots show. " * 9 + 'A 12" pipe is wide. ' + "So it goes on. " * 9
    assert block_text(text) == textwrap.fill(text, WIDTH)
    assert max(map(len, block_text(Finding("kind", text)).splitlines())) <= WIDTH
