"""Puts each verb's help into the manual when MkDocs builds it."""

from typer.testing import CliRunner

from manyview.cli import VERBS, app


def on_page_markdown(markdown: str, **context: object) -> str:
    def section(verb: str) -> str:
        text = CliRunner().invoke(app, [verb, "--help"], prog_name="manyview", terminal_width=100).stdout
        return f"## {verb}\n\n```text\n{text}```\n"

    marker = "<!-- help -->"
    return (
        markdown.replace(marker, "\n".join(section(verb.__name__) for verb in VERBS))
        if marker in markdown
        else markdown
    )
