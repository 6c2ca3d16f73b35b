"""Fill the API reference from the public names, so that it cannot fall behind them."""

import fhat


def on_page_markdown(markdown: str, **_: object) -> str:
    values = [getattr(fhat, name) for name in dir(fhat)]
    paths = [f"{value.__module__}.{value.__name__}" if callable(value) else value.__name__ for value in values]
    return markdown.replace("<!-- public names -->", "\n\n".join(f"::: {path}" for path in paths))
