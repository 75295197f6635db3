"""`jaxemu build`: from a recipe to a model file."""

from pathlib import Path
from typing import Annotated

import rich
from pydantic import Discriminator

from jaxemu._io.model_file import write_model
from jaxemu.config.reading import locate_config, read_config
from jaxemu.pretrained.aemulus_2019 import Aemulus2019Recipe
from jaxemu.pretrained.cmb import CmbRecipe
from jaxemu.pretrained.euclid_boost import EuclidBoostRecipe
from jaxemu.pretrained.linear_power import LinearPowerRecipe
from jaxemu.pretrained.lsst_y1_survey import LsstY1SurveyRecipe
from jaxemu.pretrained.mass_function import AemulusRecipe, SuiteRecipe
from jaxemu.pretrained.recombination import RecombinationRecipe

Recipe = Annotated[
    LinearPowerRecipe
    | EuclidBoostRecipe
    | Aemulus2019Recipe
    | LsstY1SurveyRecipe
    | RecombinationRecipe
    | CmbRecipe
    | AemulusRecipe
    | SuiteRecipe,
    Discriminator("model"),
]


def build_model(recipe_path: Path, output: Path, work: Path, overwrite: bool) -> None:
    """Follow a recipe, keeping simulator samples under `work`, and write the model to `output`."""
    recipe_path = locate_config(recipe_path)
    recipe = read_config(recipe_path, Recipe)
    if output.exists() and not overwrite:
        raise FileExistsError(f"{output} exists. Pass --overwrite to replace it.")
    if isinstance(recipe, SuiteRecipe):
        model = recipe.build_from(recipe_path.parent)
    else:
        model = recipe.build(work / recipe.model, progress=True)
    write_model(output, model)
    rich.print_json(data=model.accuracy)
