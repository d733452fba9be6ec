"""The examples in the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(examples(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("crowdveil ")]
