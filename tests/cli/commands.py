"""Running the command line on edited copies of the shipped configs."""

import json

from ruamel.yaml import YAML
from typer.testing import CliRunner

from jaxemu.cli.main import app
from tests.references import ROOT


def jaxemu(*arguments, fails=False):
    result = CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "200"}
    )
    assert result.exit_code == (2 if fails else 0), result.output
    return result.output


def shipped(name):
    return YAML(typ="safe").load(ROOT / "configs" / name)


def written(content, path):
    YAML().dump(content, path)
    return path


def summary_of(config, directory, *changes):
    """The summary of a run, and what it printed."""
    options = [word for change in changes for word in ("--set", change)]
    output = jaxemu("run", config, "--output", directory, *options)
    return json.loads((directory / "summary.json").read_text()), output
