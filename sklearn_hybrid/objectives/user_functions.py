"""The callables that a user gives to `minimize`: called safely, checked and counted."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from ..kernels.compiler import Array, frozen
from .base import Batch


def as_vector(name: str, returned: Any, size: int) -> Array:
    """Return what the callable `name` returned as a new vector."""
    vector = np.array(returned, np.float64, ndmin=1)
    if vector.shape != (size,) or returned is None:
        found = "None" if returned is None else f"shape {np.shape(returned)}"
        raise ValueError(f"{name} must have the shape of x0, ({size},); got {found}.")
    return vector


def _as_number(returned: Any) -> float:
    if isinstance(returned, float):
        return float(returned)
    if isinstance(returned, tuple):
        raise ValueError("fun returned a tuple. If it is (value, gradient), pass jac=True.")
    array = np.asarray(returned)
    if array.size != 1 or array.dtype.kind not in "fiub":
        found = repr(returned) if array.size == 1 else f"shape {array.shape}"
        raise ValueError(f"fun must return one real number; got {found}.")
    return float(array.item())


class UserFunctions:
    """Each callable gets its own copy of the parameters, so it may change or keep them.

    Attributes
    ----------
    nfev, njev, nhev : int
        Calls so far, as SciPy counts them.
    """

    def __init__(
        self,
        fun: Callable[..., Any],
        jac: Any,
        hess: Callable[..., Any] | None,
        hessp: Callable[..., Any] | None,
        args: tuple[Any, ...],
        n_samples: int | None,
    ) -> None:
        self.fun, self.jac, self.hess, self.hessp, self.args = fun, jac, hess, hessp, args
        self.n_samples = n_samples or 1
        self.has_gradient = jac is True or callable(jac)
        self._everything = None if n_samples is None else frozen(np.arange(n_samples))
        self.nfev = self.njev = self.nhev = 0

    def _rest(self, batch: Batch) -> tuple[Any, ...]:
        if self._everything is None:
            return self.args
        return (self._everything if batch is None else frozen(batch), *self.args)

    def value(self, w: Array, batch: Batch) -> float:
        self.nfev += 1
        return _as_number(self.fun(w.copy(), *self._rest(batch)))

    def value_gradient(self, w: Array, batch: Batch) -> tuple[float, Array]:
        """`jac` is not asked where the value is not finite."""
        if self.jac is True:
            self.nfev += 1
            self.njev += 1
            returned = self.fun(w.copy(), *self._rest(batch))
            if not isinstance(returned, tuple | list) or len(returned) != 2:
                raise ValueError("With jac=True, fun must return a pair (value, gradient).")
            value, gradient = _as_number(returned[0]), returned[1]
            if math.isfinite(value):
                return value, as_vector("The gradient", gradient, len(w))
        elif math.isfinite(value := self.value(w, batch)):
            return value, self.gradient(w, batch)
        return value, np.full(len(w), math.nan)

    def gradient(self, w: Array, batch: Batch) -> Array:
        if self.jac is True:
            return self.value_gradient(w, batch)[1]
        self.njev += 1
        return as_vector("The gradient", self.jac(w.copy(), *self._rest(batch)), len(w))

    def hessian(self, w: Array, batch: Batch) -> Any:
        """Return an array, a sparse matrix or a `LinearOperator`."""
        assert self.hess is not None
        self.nhev += 1
        H = self.hess(w.copy(), *self._rest(batch))
        if not (sparse.issparse(H) or isinstance(H, LinearOperator)):
            H = np.array(H, np.float64, ndmin=2)
        if H.shape != (len(w), len(w)):
            raise ValueError(f"hess must return shape {(len(w), len(w))}; got shape {H.shape}.")
        return H

    def hessian_product(self, w: Array, batch: Batch, v: Array) -> Array:
        assert self.hessp is not None
        self.nhev += 1
        product = self.hessp(w.copy(), v.copy(), *self._rest(batch))
        return as_vector("The result of hessp", product, len(w))


class UserOperator:
    """An `Operator`, or a plain function that projects on a convex set."""

    def __init__(self, given: Any) -> None:
        self._is_projection = not (hasattr(given, "prox") and hasattr(given, "value"))
        if isinstance(given, type) or (self._is_projection and not callable(given)):
            raise TypeError(
                "operator must be an instance with the methods prox(v, step) and value(w), or a "
                f"function that projects a vector; got {given!r}."
            )
        self._given = given

    def value(self, w: Array) -> float:
        return 0.0 if self._is_projection else float(self._given.value(w.copy()))

    def prox(self, v: Array, step: float) -> Array:
        w = self._given(v.copy()) if self._is_projection else self._given.prox(v.copy(), step)
        return as_vector("The result of the operator", w, len(v))
