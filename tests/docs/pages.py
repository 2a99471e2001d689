"""The manual as Markdown: its pages, and their blocks, links and headings."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "CHANGELOG.md",
    "client/README.md",
    *sorted(str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md")),
]
_EXCUSE = re.compile(r"_Not run with the examples: \S.{9,}_", re.S)


@dataclass
class Block:
    place: str
    language: str
    text: str
    excused: bool
    follows_a_block: bool

    @property
    def file(self):
        """The name that a first line such as `# reach.yaml` gives it."""
        named = re.match(r"# ([\w.-]+\.\w+)\n", self.text)
        return named and named[1]


def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))


def blocks(page):
    tokens = _tokens(page)
    return [
        Block(
            place=f"{page}:{token.map[0] + 1}",
            language=token.info,
            text=token.content,
            excused=[one.type for one in tokens[at + 1 : at + 2]] == ["paragraph_open"]
            and bool(_EXCUSE.fullmatch(tokens[at + 2].content)),
            follows_a_block=tokens[at - 1].type == "fence",
        )
        for at, token in enumerate(tokens)
        if token.type in ("fence", "code_block")
    ]


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def code_spans(page):
    return [one.content for one in _inline(page) if one.type == "code_inline"]


def links(page):
    return [target for one in _inline(page) if (target := one.attrGet("href") or one.attrGet("src"))]


def anchors(page):
    tokens = _tokens(page)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
