"""Options are accepted as users write them, and refused with their name and a remedy."""

from pathlib import Path
from typing import Literal

import jax.numpy as jnp
import numpy as np
import pytest

from grl_ppl.errors import InputError
from grl_ppl.options import (
    Count,
    Probability,
    at_most,
    between,
    checked,
    each,
    positive,
    whole_number,
)


def method(
    problem,
    *,
    depth: Count | None = None,
    epsilon: Probability = 0.1,
    exact: bool = True,
    leaf: Literal["mean", "zero"] = "mean",
    file: Path | None = None,
):
    pass


@pytest.mark.parametrize(
    ("name", "spellings", "meant"),
    [
        ("depth", [5, "5", "5.0", 5.0, np.int32(5), np.float32(5), np.array(5), jnp.array(5)], 5),
        ("depth", [None], None),
        ("epsilon", [1, "1", "1e0", np.float32(1), np.int64(1), jnp.array(1.0)], 1.0),
        ("exact", [False, np.False_, 0, "false", "No", "off"], False),
        ("leaf", ["zero", np.str_("zero")], "zero"),
        ("file", ["a.nc", Path("a.nc")], Path("a.nc")),
    ],
)
def test_every_spelling_gives_the_same_plain_value(name, spellings, meant):
    for spelling in spellings:
        value = checked(method, {name: spelling})[name]
        assert value == meant
        assert type(value) is type(meant)


@pytest.mark.parametrize(
    ("name", "values", "remedy"),
    [
        ("depth", [0, 1.5, True, "many", "inf", 10**400, [1], np.ones(2, int)], "a whole number"),
        ("epsilon", [-1, "nan", None, True, 10**400, 1j, np.ones(2)], "number from 0 to 1"),
        ("exact", [2, "perhaps", None], "true or false"),
        ("leaf", ["maen", 0, ["mean"]], "Use one of: mean, zero"),
        ("file", [3], "Give a Path"),
        ("dept", [3], "Did you mean 'depth'"),
        ("problem", [3], "unknown option"),
    ],
)
def test_a_refusal_names_the_option_and_a_remedy(name, values, remedy):
    for value in values:
        with pytest.raises(InputError, match=f"{name}.*{remedy}|{remedy} '{name}'"):
            checked(method, {name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: positive("sd", 0), "sd is 0. Give a finite number above 0."),
        (lambda: positive("sd", np.inf), "sd is inf. Give a finite number"),
        (lambda: between("error", 0.5, 0, 0.5, closed=False), "above 0 and below 0.5"),
        (lambda: whole_number("draws", 2.0, 1), "draws is 2.0. Give a whole number of at least 1"),
        (lambda: each(positive, "width", np.array([1, np.nan])), "width is nan"),
        (lambda: each(between, "mean", np.array([0.5, 3]), 0, 2), "mean is 3.0"),
        (lambda: at_most("order", 1001, 1000, "nodes"), "1,001 nodes; the limit is 1,000. Ask"),
    ],
)
def test_checks_called_directly(call, message):
    with pytest.raises(InputError, match=message):
        call()
