import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from rich.table import Table
from wildnav_flows import markdown


@pytest.mark.parametrize(
    "name", ["# a", "- a", "1. a", "2) a", "> a", "---", "<b>a</b> &amp;", "![a](b)", "```", "a|b\\|c", "*路* ~~a~~"]
)
def test_what_a_command_prints_stays_text(name):
    console, table = Console(markup=False), Table("Video", "Kept")
    table.add_row(name, "100%")

    def printing():
        console.print(table)
        console.print()
        console.print(name, style="yellow", soft_wrap=True)

    blocks = markdown.printed(console, printing)

    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse("\n\n".join(blocks))
    texts = [(child.type, child.content) for token in tokens for child in token.children or ()]
    assert texts == [("text", words) for words in ("Video", "Kept", name, "100%", name)]
