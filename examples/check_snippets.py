"""Checks that each snippet in docs/guarantees.md is still in the example that it was taken from.

A snippet's first line is a comment that names its files. A blank line stands for lines left out.
"""

import re
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent
PAGE = EXAMPLES.parent / "docs/guarantees.md"
FOLDERS = {
    "java": ["spring/src/main/java/guarantees"],
    "go": ["go/guarantees"],
    "python": ["python/guarantees", "payments"],
}
SNIPPET = re.compile(r"^```(java|go|python)\n(.*?)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def unindented(text: str) -> str:
    return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"


def faults(language: str, label: str, snippet: str) -> list[str]:
    names = re.findall(r"\w+\.(?:java|go|py)\b", label)
    paths = [EXAMPLES / folder / name for folder in FOLDERS[language] for name in names]
    sources = [unindented(path.read_text()) for path in paths if path.exists()]
    return [
        f"{PAGE.name}: under `{label}`, this is not in the example:\n{part}"
        for part in snippet.split("\n\n")
        if not any(unindented(part) in source for source in sources)
    ]


if __name__ == "__main__":
    snippets = SNIPPET.findall(PAGE.read_text())
    if not snippets:
        sys.exit(f"{PAGE.name} has no snippets")
    if found := [fault for snippet in snippets for fault in faults(*snippet)]:
        sys.exit("\n".join(found))
    print(f"all {len(snippets)} snippets match their examples")
