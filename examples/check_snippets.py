"""Checks that each snippet in the manual is still in the example that it was taken from.

A snippet's first line is a comment that names its files. A blank line stands for lines left out.
"""

import re
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent
GUARANTEES = ("confirms", "delayed-messages", "duplicates", "ordering", "receipts", "retries", "timeouts")
PAGES = [
    EXAMPLES.parent / "docs/frameworks.md",
    *(EXAMPLES.parent / f"docs/guarantees/{name}.md" for name in GUARANTEES),
]
FOLDERS = {
    "java": ["spring/src/main/java/guarantees", "spring/src/main/java/recoverer"],
    "properties": ["spring/src/main/resources"],
    "go": ["go/guarantees"],
    "python": ["python/guarantees", "payments", "celery-retries"],
}
SNIPPET = re.compile(r"^```(java|properties|go|python)\n(.*?)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def unindented(text: str) -> str:
    return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"


def faults(page: Path, language: str, label: str, snippet: str) -> list[str]:
    names = re.findall(r"\w+\.(?:java|properties|go|py)\b", label)
    paths = [EXAMPLES / folder / name for folder in FOLDERS[language] for name in names]
    sources = [unindented(path.read_text()) for path in paths if path.exists()]
    return [
        f"{page.name}: under `{label}`, this is not in the example:\n{part}"
        for part in snippet.split("\n\n")
        if not any(unindented(part) in source for source in sources)
    ]


if __name__ == "__main__":
    snippets = {page: SNIPPET.findall(page.read_text()) for page in PAGES}
    if bare := [page.name for page in PAGES if not snippets[page]]:
        sys.exit(f"{bare[0]} has no snippets")
    if found := [fault for page in PAGES for each in snippets[page] for fault in faults(page, *each)]:
        sys.exit("\n".join(found))
    print(f"all {sum(map(len, snippets.values()))} snippets match their examples")
