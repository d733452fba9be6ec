"""A MkDocs hook that lists `crowdveil.__all__`, which is made at run time, for mkdocstrings."""

import crowdveil


def on_page_markdown(markdown, **_):
    functions_first = sorted(crowdveil.__all__, key=lambda name: (name[0].isupper(), name))
    entries = "\n\n".join(f"::: crowdveil.{name}" for name in functions_first)
    return markdown.replace("<!-- crowdveil.__all__ -->", entries)
