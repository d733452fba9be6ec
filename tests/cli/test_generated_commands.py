import inspect
import os
import re
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import crowdveil
from crowdveil.cli.app import root_command


def every_command(group=None, words=()):
    for name, command in (group or root_command()).commands.items():
        if hasattr(command, "commands"):
            yield from every_command(command, (name,))
        else:
            yield "_".join([*words, name]).replace("-", "_"), command


def hints_of(function):
    """As Python sees them after importing, which the command line does not do."""
    hints = {name: each.annotation for name, each in inspect.signature(function).parameters.items()}
    for name, hint in list(hints.items()):
        if typing.get_origin(hint) is typing.Unpack:
            hints |= typing.get_args(hints.pop(name))[0].__annotations__
    return hints | hints_of(crowdveil.Area) if hints.pop("area", None) else hints


@pytest.mark.parametrize(("name", "command"), list(every_command()))
def test_a_command_has_its_functions_parameters_and_types_with_help(name, command):
    hints = hints_of(getattr(crowdveil, name))
    own = {"config", "json", "further"}
    found = {each.name: each for each in command.params if each.name not in own}
    assert found.keys() == hints.keys()
    assert [key for key, each in found.items() if not each.help] == []
    for key, hint in hints.items():
        members = set(typing.get_args(hint) or [hint]) - {type(None)}
        if members in ({int}, {float}, {bool}):
            assert command.callback.__annotations__[key].__origin__ == members.pop() | None


@pytest.mark.slow
def test_a_new_parameter_needs_no_edit_of_the_command_line(tmp_path):
    package = shutil.copytree(Path(crowdveil.__file__).parent, tmp_path / "crowdveil")
    (package / "new.py").write_text(
        "import os\n"
        "def plan(*, share: float = 0.5, loud: bool = True, notes: os.PathLike | None = None):\n"
        '    """Plans.\n\n    Args:\n        share: Of `notes`.\n    """\n'
        "    return repr((share, loud, notes))\n"
    )
    with (package / "__init__.pyi").open() as stub:
        others = [line for line in stub if not line.endswith(" as plan\n")]
    (package / "__init__.pyi").write_text("".join(others) + "from .new import plan as plan\n")
    (tmp_path / "job.toml").write_text('share = 2\nnotes = "a.txt"')

    def printed(*words):
        command = [sys.executable, "-m", "crowdveil", "plan", *words]
        environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(command, env=environment, text=True)

    assert "Of --notes. Default: 0.5." in printed("--help")
    found = printed("--no-loud", "--config", tmp_path / "job.toml")
    assert found == f"{(2.0, False, str(tmp_path / 'a.txt'))}\n"


def test_help_and_a_config_file_import_no_command(tmp_path):
    (file := tmp_path / "job.toml").write_text("epsilon = 1\nsolver = 'auto'\n[audit]\nseed = 1")
    command = [sys.executable, "-X", "importtime", "-m", "crowdveil", "release", "--config", file]
    ran = subprocess.run([*command, "--help"], capture_output=True, text=True, check=True)
    assert "epsilon" in ran.stdout
    assert not re.search(r"crowdveil\.api|numpy\b|duckdb|pyarrow|scipy", ran.stderr)
