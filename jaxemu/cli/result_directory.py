"""The output directory of `jaxemu run`. A summary with nothing `pending` marks a whole result."""

import json
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jaxemu._io.files import atomic_path
from jaxemu._io.locking import lock_output
from jaxemu.inference.chains import Chains
from jaxemu.inference.getdist_files import find_chain_files, find_saved_chains

_SUMMARY, _CONFIG = "summary.json", "config_used.yaml"
_RESULTS = (_SUMMARY, _CONFIG, "chain.paramnames", "chain.ranges", "corner.png")


@dataclass(frozen=True)
class ResultDirectory:
    """Where the analysis with this `config` text goes."""

    path: Path
    config: bytes

    @property
    def checkpoint(self) -> Path:
        """The sampler's file."""
        return self.path / "checkpoint.npz"

    @contextmanager
    def claim(self, overwrite: bool) -> Generator[None]:
        """Keep other runs out, and refuse results that are there unless asked to `overwrite`."""
        self.path.mkdir(parents=True, exist_ok=True)
        with lock_output(self.path, "results"):
            if not overwrite:
                self.refuse_to_replace()
            yield

    def refuse_to_replace(self) -> None:
        """Raise if it holds results, other than those of this analysis, interrupted."""
        same = (self.path / _CONFIG).is_file() and (self.path / _CONFIG).read_bytes() == self.config
        has_results = self._list_results() or find_chain_files(self.path / "chain")
        if has_results and not (same and self._is_interrupted()):
            raise FileExistsError(
                f"{self.path} already holds results. Pass --overwrite to replace them."
            )

    def replace(self, chains: Chains | None) -> None:
        """Move the config and any chains in. An old result stays until they are written."""
        with TemporaryDirectory(prefix=".partial.", dir=self.path) as staging:
            with atomic_path(Path(staging, _CONFIG)) as temporary_path:
                temporary_path.write_bytes(self.config)
            if chains is not None:
                chains.save(Path(staging, "chain"))
            for path in self._list_results():
                path.unlink()
            for path in sorted(Path(staging).iterdir(), reverse=True):  # The config comes first.
                path.replace(self.path / path.name)

    def write_summary(self, summary: dict[str, Any], pending: Sequence[str] = ()) -> None:
        """Write what is known. With nothing `pending`, a chain's checkpoint is deleted."""
        content = summary | ({"pending": list(pending)} if pending else {})
        with atomic_path(self.path / _SUMMARY) as temporary_path:
            temporary_path.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n")
        if not pending and summary.get("method") != "fisher":
            self.checkpoint.unlink(missing_ok=True)

    def _is_interrupted(self) -> bool:
        if not (self.path / _SUMMARY).exists():
            return True
        with suppress(ValueError, TypeError):
            return "pending" in json.loads((self.path / _SUMMARY).read_bytes())
        return False

    def _list_results(self) -> list[Path]:
        paths = [self.path / name for name in _RESULTS]
        return [path for path in paths if path.exists()] + find_saved_chains(self.path / "chain")
