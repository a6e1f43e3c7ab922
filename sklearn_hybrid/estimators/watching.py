"""Watching a fit: the progress bar of `verbose`, and scikit-learn's callbacks.

scikit-learn's callback API is experimental, so no other file touches it. Callbacks see one task,
"fit", with a subtask for each iteration. A fit that nobody watches skips all of this.
"""

import contextlib
import inspect
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

from sklearn import get_config
from sklearn.callback import CallbackSupportMixin
from sklearn.callback._callback_support import callback_management_context
from sklearn.utils.metadata_routing import process_routing

from ..kernels.compiler import Array
from ..solvers.base import Progress

type Observer = Callable[[Progress], bool]
# Maps a solver's parameters to the fitted attributes with which an estimator can predict.
type Attributes = Callable[[Array], dict[str, Any]]

# Kept outside the estimators, which are copied and pickled while they are being fitted.
_WATCHES: dict[int, _Watch] = {}


class Bar:
    """Counts iterations on standard error. Runs in several threads may share it."""

    def __init__(self, name: str) -> None:
        from tqdm.auto import tqdm  # only a verbose fit pays for the import

        layout = "{desc}: {n} iterations [{elapsed}{postfix}]"
        self._bar, self._lock = tqdm(desc=name, bar_format=layout), threading.Lock()
        self._state = ""

    def show(self, progress: Progress, unit: float = 1.0) -> None:
        with self._lock:
            self._state = (
                f"objective={unit * progress.objective:.8g}, batch={progress.batch_size}, "
            )
            self.show_gap(progress.gap)
            self._bar.update()

    def show_gap(self, gap: float) -> None:
        """A run learns the gap of its last point only after the last iteration."""
        text = f"{gap:.1e}" if math.isfinite(gap) else "?"
        self._bar.set_postfix_str(f"{self._state}gap={text}", refresh=False)

    def close(self) -> None:
        self._bar.close()


class _Watch:
    """The bar and the callbacks of one call of `fit`."""

    def __init__(
        self, estimator: Watchable, arguments: dict[str, Any], routed: dict[str, Any]
    ) -> None:
        self.bar: Bar | None = None
        self.context: Any = None
        self._lock = threading.Lock()
        weights = arguments.get("sample_weight")
        begin = end = None if weights is None else {"sample_weight": weights}
        if estimator._routes_to_callbacks():
            found = process_routing(estimator, "fit", **(begin or {}), **routed).callback
            begin, end = found.on_fit_task_begin, found.on_fit_task_end
        data = {"estimator": estimator, "X": arguments.get("X"), "y": arguments.get("y")}
        self.at_begin, self.at_end = data | {"metadata": begin}, data | {"metadata": end}

    def observe(self, progress: Progress, unit: float, attributes: Attributes | None) -> bool:
        if self.bar is not None:
            self.bar.show(progress, unit)
        if self.context is None or attributes is None:
            return False
        # A solver knows that there is another iteration only when it has made it.
        with self._lock:
            task = self.context.subcontext(task_name="iteration")
            task.call_on_fit_task_begin(**self.at_begin)
            return task.call_on_fit_task_end(
                **self.at_end, reconstruction_attributes=lambda: attributes(progress.w)
            )


class Watchable(CallbackSupportMixin):
    """Gives an estimator `set_callbacks`, and makes its `verbose` work."""

    verbose: int

    def _routes_to_callbacks(self) -> bool:
        """Tell whether callbacks request their metadata."""
        return get_config()["enable_metadata_routing"] and "_skl_callbacks" in vars(self)

    def _watching(self, fit: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Return the context in which ``fit(self, *args, **kwargs)`` runs.

        Takes out of `kwargs` what is meant for the callbacks alone.
        """
        if not (self.verbose or "_skl_callbacks" in vars(self)) or id(self) in _WATCHES:
            return contextlib.nullcontext()
        signature, routed = inspect.signature(fit), {}
        if self._routes_to_callbacks():
            routed = {name: kwargs.pop(name) for name in kwargs.keys() - signature.parameters}
        return self._watched(signature.bind(self, *args, **kwargs).arguments, routed)

    @contextlib.contextmanager
    def _watched(self, arguments: dict[str, Any], routed: dict[str, Any]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            watch = _WATCHES[id(self)] = _Watch(self, arguments, routed)
            stack.callback(_WATCHES.pop, id(self))
            if self.verbose:
                watch.bar = stack.enter_context(contextlib.closing(Bar(type(self).__name__)))
            if "_skl_callbacks" in vars(self):
                stack.enter_context(callback_management_context(self))
                watch.context = self._init_callback_context(max_subtasks=None)
                watch.context.call_on_fit_task_begin(**watch.at_begin)
            yield
            if watch.context is not None:
                watch.context.call_on_fit_task_end(**watch.at_end, reconstruction_attributes={})

    def _observer(self, unit: float, attributes: Attributes | None) -> Observer | None:
        """Return what a solver should tell of its iterations, if anybody is watching.

        Callbacks see, and may stop, only the runs that come with `attributes`.
        """
        watch = _WATCHES.get(id(self))
        return (lambda progress: watch.observe(progress, unit, attributes)) if watch else None

    def _show_final_gap(self, gap: float) -> None:
        watch = _WATCHES.get(id(self))
        if watch and watch.bar:
            watch.bar.show_gap(gap)
