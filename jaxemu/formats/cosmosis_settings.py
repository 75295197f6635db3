"""What a CosmoSIS ini file says about a 2pt file: its cuts, its covariance and its n(z)."""

import configparser
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from jaxemu._core.names import require_known
from jaxemu._io.files import PathLike, add_file_error_context
from jaxemu.formats.cosmosis_cuts import Pair, ScaleCuts
from jaxemu.formats.cosmosis_ini import (
    get_boolean,
    get_integer,
    get_modules,
    get_string,
    read_ini,
    resolve_path,
)
from jaxemu.formats.cosmosis_redshifts import RedshiftFile


class LikelihoodSettings(NamedTuple):
    """The options of CosmoSIS's 2pt likelihood and n(z) modules that select or change the data."""

    cuts: ScaleCuts
    covmat_name: str = ""
    realization_count: int = 0
    """The number of simulations behind the covariance, if it needs the Hartlap factor."""
    redshift_files: Sequence[RedshiftFile] = ()
    has_point_mass: bool = False

    @classmethod
    def read(
        cls,
        path: PathLike,
        data_path: PathLike,
        pairs: Mapping[str, Collection[Pair]],
        *,
        section: str | None,
        needs_redshifts: bool,
    ) -> Self:
        """Read the ini file at `path`, for the 2pt file at `data_path` with these bin `pairs`."""
        with add_file_error_context(path, "a CosmoSIS ini file"):
            try:
                parser = read_ini(path)
                settings = _select_settings(parser, Path(data_path), section)
                modules = (get_modules(parser) or []) if needs_redshifts else []
                redshift_files = [
                    _parse_redshift_module(module, settings, Path(path), Path(data_path))
                    for module in modules
                    if "nz_file" in module and "data_sets" in module
                ]
            except configparser.Error as error:
                raise ValueError(f"it is not a valid ini file: {error}") from None
            count = get_integer(settings, "covariance_realizations", 0)
            unsupported = {
                "gaussian_covariance": get_boolean(settings, "gaussian_covariance"),
                "moped": get_string(settings, "moped"),
                "sellentin": get_boolean(settings, "sellentin") and count > 0,
            }
            for key in filter(unsupported.get, unsupported):
                raise ValueError(
                    f"{key} = {settings[key]} is not supported: the likelihood is Gaussian, with"
                    " the file's covariance. Remove that option."
                )
            return cls(
                ScaleCuts.from_settings(settings, pairs),
                get_string(settings, "covmat_name"),
                count,
                redshift_files,
                get_boolean(settings, "do_pm_marg"),
            )


def _select_settings(
    parser: configparser.ConfigParser, data_path: Path, name: str | None
) -> dict[str, str]:
    """The options of the 2pt likelihood that reads `data_path`."""
    if name is not None:
        require_known([name], [key for key in parser.sections() if key.strip()], "section")
        return dict(parser[name])
    if (modules := get_modules(parser)) is None:
        return _merge_sections(parser)
    likelihoods = [module for module in modules if _is_likelihood(module)]
    matches = [x for x in likelihoods if Path(get_string(x, "data_file")).name == data_path.name]
    if len(matches or likelihoods) != 1:
        names = ", ".join(module.name for module in matches or likelihoods) or "none"
        raise ValueError(
            f"its pipeline must run one 2pt likelihood, but runs {names}. Name one as `section`."
        )
    return dict((matches or likelihoods)[0])


def _is_likelihood(section: configparser.SectionProxy) -> bool:
    """Whether the module is one of the 2pt likelihoods, and not one that writes a 2pt file."""
    if script := Path(get_string(section, "file")).name:
        if "save" in script:
            return False
        if script.startswith("2pt"):
            return True
    own_keys = set(section) - set(section.parser.defaults())
    return section.name == "2pt_like" or any(
        re.match("angle_range_|covmat_name", key) for key in own_keys
    )


def _merge_sections(parser: configparser.ConfigParser) -> dict[str, str]:
    """The options of a file without a pipeline, from all sections but those of other modules."""
    settings: dict[str, str] = {}
    for section in (parser[name] for name in parser.sections()):
        if "nz_file" in section or ("file" in section and not _is_likelihood(section)):
            continue
        for key, value in section.items():
            is_default = key in parser.defaults() and value == parser.defaults()[key]
            if not is_default and settings.setdefault(key, value) != value:
                raise ValueError(f"it gives {key} two values. Name a section as `section`.")
    return dict(parser["DEFAULT"]) | settings


def _parse_redshift_module(
    module: Mapping[str, str], settings: Mapping[str, str], ini_path: Path, data_path: Path
) -> RedshiftFile:
    name = get_string(module, "nz_file")
    is_data_file = name == get_string(settings, "data_file", data_path.name)
    try:
        path = data_path if is_data_file else resolve_path(name, ini_path)
    except ValueError as error:
        raise ValueError(f"{error} Pass the path of that n(z) as nz_file.") from None
    samples = get_string(module, "data_sets").lower().split()
    return RedshiftFile(path, samples, get_integer(module, "upsampling", 1))
