"""Running the code of the manual and the tutorials, and checking every value that it computes."""

import ast
import math
import re
from dataclasses import dataclass, field

import jax
import numpy as np

_SHAPE = r"^\([\d, ]*\)$|(?<=[Ss]hape )(?:\([\d, ]*\)|\w+\.shape(?: \+ \w+\.shape)*)"


@dataclass
class SnippetResult:
    namespace: dict = field(default_factory=dict)
    printed: list = field(default_factory=list)
    """The arguments of `print`."""
    values: dict = field(default_factory=dict)
    """The value of each top-level expression and assignment, by its source code."""

    def find_value(self, text):
        """The value of the first statement that contains `text`."""
        matches = [value for source, value in self.values.items() if text in source]
        assert matches, f"No statement contains {text!r}."
        return matches[0]


def run_snippet(source, namespace=None):
    """Run `source`, and check that each statement's value is finite and as its comment states."""
    result = SnippetResult(dict(namespace or {}))
    result.namespace["print"] = lambda *values: result.printed.extend(values)
    for statement in ast.parse(source).body:
        text, printed_count = ast.get_source_segment(source, statement), len(result.printed)
        if isinstance(statement, ast.Expr):
            value = eval(ast.unparse(statement), result.namespace)
        else:
            exec(ast.unparse(statement), result.namespace)
            is_assignment = isinstance(statement, ast.Assign)
            value = (
                eval(ast.unparse(statement.targets[0]), result.namespace) if is_assignment else None
            )
        if printed := result.printed[printed_count:]:
            value = printed[0] if len(printed) == 1 else printed
        for leaf in jax.tree.leaves(value):
            if isinstance(leaf, float | np.floating | np.ndarray | jax.Array):
                assert not _is_floating(leaf) or np.isfinite(leaf).all(), f"Not finite: {text}"
        line = source.splitlines()[statement.end_lineno - 1]
        _check_comment(value, line.partition("  # ")[2], result.namespace, text)
        result.values[text] = value
    return result


def _is_floating(array):
    return jax.dtypes.issubdtype(getattr(array, "dtype", float), np.floating)


def _check_comment(value, comment, namespace, text):
    """A comment can state a shape, "N entries", or a number that holds to its last digit."""
    if match := re.search(_SHAPE, comment):
        actual = value if isinstance(value, tuple) else np.shape(value)
        assert actual == eval(match[0], namespace), f"{text} has shape {actual}"
    elif match := re.match(r"(\d+) entries", comment):
        assert np.size(value) == int(match[1]), f"{text} has {np.size(value)} entries"
    elif match := re.match(r"(-?\d+\.(\d+)(?:e([-+]?\d+))?)(?:$|[ .,])", comment):
        tolerance = 0.6 * 10.0 ** (int(match[3] or 0) - len(match[2]))
        assert math.isclose(value, float(match[1]), abs_tol=tolerance), f"{text} is {value}"
