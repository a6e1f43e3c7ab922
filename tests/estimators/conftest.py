import pytest

from sklearn_hybrid.solvers import descent_methods


@pytest.fixture(params=["as it comes", "by the loop"])
def each_route(request, monkeypatch):
    """Small problems take a shortcut. Without it they test the loop that large ones take."""
    if request.param == "by the loop":
        monkeypatch.setattr(descent_methods, "take_shortcut", lambda *args: None)
