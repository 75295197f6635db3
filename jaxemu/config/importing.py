"""Importing an object that a config names as "module:name"."""

import importlib
import sys
from pathlib import Path

import cloudpickle

_CONFIG_MODULE_NAMES: set[str] = set()  # Of the modules that were imported from beside a config.


def import_object(import_path: str, directory: Path, key: str) -> object:
    """Import "module:name", which runs the module's code.

    Args:
        import_path: The module is a file in `directory`, or else is installed.
        directory: The config's directory.
        key: What an error message calls `import_path`.

    Raises:
        ValueError: `import_path` is malformed, or the module or the name does not exist.
    """
    module_name, _, name = import_path.partition(":")
    if not name or not all(map(str.isidentifier, module_name.split("."))):
        raise ValueError(f'{key} must be written as "module:name", not {import_path!r}')
    module_name, directory = module_name.removesuffix(".py"), directory.resolve()
    sys.path[:] = [str(directory), *(entry for entry in sys.path if entry != str(directory))]
    _unload_shadowing_module(module_name, directory / f"{module_name}.py")
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
        imported = getattr(module, name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"{import_path} cannot be imported: {error}") from error
    if Path(getattr(module, "__file__", None) or "").parent == directory:
        _CONFIG_MODULE_NAMES.add(module_name)
        cloudpickle.register_pickle_by_value(module)  # Workers elsewhere need not have it.
    return imported


def _unload_shadowing_module(module_name: str, path: Path) -> None:
    """Prevent a module of the same name, from another config, from being used for `path`."""
    if module_name not in sys.modules or not path.is_file():
        return
    origin = getattr(sys.modules[module_name], "__file__", None)
    if origin is not None and Path(origin).resolve() == path.resolve():
        return
    if module_name not in _CONFIG_MODULE_NAMES:
        raise ValueError(
            f"{path} cannot be imported, because the module {module_name} has already been"
            f" imported from {origin or 'the interpreter'}. Rename the file."
        )
    del sys.modules[module_name]
