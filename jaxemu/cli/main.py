"""The `jaxemu` command. Each command imports its work late, so that --help is instant."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from jaxemu._core.extras import MissingExtraError

app = typer.Typer(
    description="Differentiable emulators for cosmology.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Overwrite = Annotated[bool, typer.Option("--overwrite", description="Replace an existing result.")]
EmulatorConfig = Annotated[Path, typer.Argument(description="The emulator, as YAML.")]
OutputDirectory = Annotated[
    Path | None,
    typer.Option(
        description="The directory of its samples and model file.", show_default="work/CONFIG"
    ),
]


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"jaxemu {version('jaxemu')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, description="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    config: Annotated[
        Path, typer.Argument(description="The analysis, as YAML, or a bundled one's name.")
    ],
    output: Annotated[Path, typer.Option(description="The directory for the results.")],
    overwrite: Overwrite = False,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set", description="Change a key of the config, such as sampler.draws=2000."
        ),
    ] = None,
) -> None:
    """Run an analysis by NUTS or by Fisher matrix."""
    from jaxemu.cli.compilation import keep_compiled_code
    from jaxemu.cli.run import run_analysis

    with _print_errors_without_traceback(), keep_compiled_code():
        run_analysis(config, output, overwrite, changes or [])


@app.command()
def build(
    recipe: Annotated[Path, typer.Argument(description="The recipe, as YAML; see configs/models.")],
    output: Annotated[Path, typer.Option(description="The model file to write.")],
    work: Annotated[
        Path, typer.Option(description="Keeps simulator samples, to resume from.")
    ] = Path("work"),
    overwrite: Overwrite = False,
) -> None:
    """Rebuild a pretrained model from its recipe, or fit a mass function to simulations."""
    from jaxemu.cli.build import build_model

    with _print_errors_without_traceback():
        build_model(recipe, output, work, overwrite)


@app.command()
def generate(config: EmulatorConfig, output: OutputDirectory = None) -> None:
    """Run a simulator over a design, or import its samples. Repeat it to resume or extend."""
    from jaxemu.cli.emulator_pipeline import EmulatorPipeline

    with _print_errors_without_traceback():
        pipeline = EmulatorPipeline(config, output)
        pipeline.generate()
        typer.echo(f"The samples are in {pipeline.output_directory}.")


@app.command()
def train(
    config: EmulatorConfig, output: OutputDirectory = None, overwrite: Overwrite = False
) -> None:
    """Fit an emulator to the generated samples. Run it again to resume."""
    from jaxemu.cli.emulator_pipeline import EmulatorPipeline

    with _print_errors_without_traceback():
        pipeline = EmulatorPipeline(config, output)
        pipeline.train(overwrite)
        typer.echo(f"Wrote {pipeline.model_path}.")


@app.command()
def validate(config: EmulatorConfig, output: OutputDirectory = None) -> None:
    """Measure an emulator on validation points, plot its errors, and store them in its file."""
    from jaxemu.cli.emulator_pipeline import EmulatorPipeline
    from jaxemu.cli.info import show_model

    with _print_errors_without_traceback():
        pipeline = EmulatorPipeline(config, output)
        pipeline.validate()
        show_model(pipeline.model_path)


@app.command()
def info(
    model: Annotated[
        str, typer.Argument(description="A pretrained model, a model file, or its config.")
    ],
    output: OutputDirectory = None,
) -> None:
    """Show a model's origin, ranges and accuracy."""
    from jaxemu._io.model_file import locate
    from jaxemu.cli.info import show_model

    with _print_errors_without_traceback():
        if model.lower().endswith((".yaml", ".yml")):
            from jaxemu.cli.emulator_pipeline import EmulatorPipeline

            show_model(EmulatorPipeline(Path(model), output).trained_path)
        else:
            show_model(locate(model))


@contextmanager
def _print_errors_without_traceback() -> Generator[None]:
    """Bad input and bad files get one message in place of a traceback."""
    try:
        yield
    except (ValueError, OSError, MissingExtraError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(2) from None
    except MemoryError as error:
        typer.echo(f"Error: there is not enough memory for these sizes. {error}", err=True)
        raise typer.Exit(2) from None
