"""Public data by name: downloaded from a pinned commit, checked by hash and cached."""

import os
from functools import cache
from pathlib import Path

import pooch

from jaxemu._core.names import require_known
from jaxemu._io.tables import refuse_lfs_pointer

SOURCES = {
    "aemulus": "tmcclintock/Aemulus_data/e4a2b28571cfba99d8ceda8913fb6e2fd42ab6f3",
    "baryon_pk_ratios": "hungjinh/baryon-power-spectra/3b1d8ce0a0224c2672da350947ef0c16f814244b",
    "sn_pantheon": "dscolnic/Pantheon/7eb29dc87ba223b4ec8457cd3cccba1216c36fb7",
    "sn_union3": "CobayaSampler/sn_data/61d96434cafc2770928322c38e5a750e686368ae",
    "sn_roman": "sibirrer/hierArc/b9d3562b9eb653c1d8deb59a21a84eeffaac2f0e",
    "bao": "CobayaSampler/bao_data/bb0c1c9009dc76d1391300e169e8df38fd1096db",
    "planck_plik_lite": "heatherprince/planck-lite-py/2c0d0f67e59ce781654cf62dd7fb10757b0e60be",
    "planck_low_ell": "heatherprince/planck-low-py/e5982cf27061ba4762a0f9bd6545d739b5699e1d",
    "wl_kids1000": "KiDS-WL/Cat_to_Obs_K1000_P1/36676da44471979dacb779155d7e6e7212ae1f4f",
    "wl_des_y3": "joezuntz/cosmosis-standard-library/e6eccf19d1668a7f01aca326bef8ddcca242719c",
    "wl_des_y3_official": (
        "cosmosis-developers/cosmosis-standard-library/a51c641cbd028f6d71629bd4072d2d0f6c6901c7"
    ),
    "wl_des_y1_sacc": "LSSTDESC/firecrown/b2129da7ca38fddcb452d43b58947d038d142630",
}
"""The GitHub repository and commit of each data set."""

_REGISTRIES = Path(__file__).parent / "registries"


def fetch(name: str, file: str) -> Path:
    """The local path of one `file` of the data set `name`.

    If the environment variable JAXEMU_DATA is set, the file is `$JAXEMU_DATA/name/file` and
    nothing is downloaded.
    """
    require_known([name], SOURCES, "data set")
    source = _create_fetcher(name)
    require_known([file], source.registry, f"file of {name}")
    if not (directory := os.environ.get("JAXEMU_DATA")):
        return Path(source.fetch(file))
    path = Path(directory, name, file)
    if not path.is_file():
        raise FileNotFoundError(f"JAXEMU_DATA is {directory}, but {path} does not exist.")
    refuse_lfs_pointer(path)
    if pooch.file_hash(str(path)) != source.registry[file]:
        raise ValueError(f"{path} differs from the published file; its SHA-256 does not match.")
    return path


@cache
def _create_fetcher(name: str) -> pooch.Pooch:
    url = f"https://raw.githubusercontent.com/{SOURCES[name]}/"
    source = pooch.create(pooch.os_cache("jaxemu") / name, url, retry_if_failed=2)
    source.load_registry(_REGISTRIES / f"{name}.txt")
    return source
