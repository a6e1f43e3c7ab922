"""The five solvers. Pass a name, or an instance with its own options, as ``solver=``.

`GD`, `Newton` and `LBFGS` are directions for one descent loop on the full batch. `Hybrid` is the
same loop with a growing batch. `SGD` has a driver of its own. None of them knows any model: they
see an `Objective`.
"""

from .descent_methods import GD, LBFGS, Hybrid, Newton
from .stochastic import SGD

__all__ = ["GD", "LBFGS", "SGD", "Hybrid", "Newton"]

# Pickles name the public path, so they survive a change of the files behind it.
for _name in __all__:
    globals()[_name].__module__ = __name__
