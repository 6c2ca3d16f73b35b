"""Run the Python in pages of the manual, and redraw their figures: python docs/figures.py [PAGE ...]

A block that is followed by an image must end with an expression whose value is that figure.
"""

import ast
import contextlib
import re
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\s*!\[[^\]]*\]\((figures/[^)]+)\))?", re.DOTALL | re.MULTILINE)


def run(page: Path) -> dict:
    """Run a page's blocks in order, in a scratch folder; return its figures by their paths."""
    text, scope, figures = page.read_text(encoding="utf-8"), {"__name__": "manual"}, {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for code, image in BLOCK.findall(text):
            tree = ast.parse(code)
            last = ast.Expression(tree.body.pop().value) if image else None
            exec(compile(tree, str(page), "exec"), scope)
            if last:
                figures[page.parent / image] = eval(compile(last, str(page), "eval"), scope)
    return figures


if __name__ == "__main__":
    for page in sys.argv[1:] or Path(__file__).parent.glob("*.md"):
        for path, figure in run(Path(page).resolve()).items():
            path.parent.mkdir(exist_ok=True)
            figure.savefig(path, dpi=90)
