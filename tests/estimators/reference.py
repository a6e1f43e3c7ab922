"""An independent optimum of every linear model: the documented objectives, by a barrier method.

Plain NumPy on a dense, centred copy of the data. It shares nothing with the package.
"""

import numpy as np
from scipy import linalg, sparse, special
from sklearn.base import is_classifier


class Reference:
    """The objective that the parameters of `model` define, for one target."""

    def __init__(self, model, X, y, sample_weight=None):
        p = model.get_params()
        X = np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64)
        s = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        X, y, s = X[s > 0], np.asarray(y)[s > 0], s[s > 0]
        d = X.shape[1]
        self.intercept, self.classifier = p["fit_intercept"], is_classifier(model)
        self.mean = X[0] + np.average(X - X[0], 0, s) if self.intercept else np.zeros(d)
        self.A = np.column_stack([X - self.mean, np.full(len(X), float(self.intercept))])
        self.width, self.y_mean = 1, 0.0
        if self.classifier:
            classes, self.y = np.unique(y, return_inverse=True)
            self.width = len(classes) if len(classes) > 2 else 1
            finite = np.isfinite(p["C"])
            self.s = s * (p["C"] if finite else 1.0)
            l1, l2 = finite * p["l1_ratio"], finite * (1 - p["l1_ratio"])
            totals = np.bincount(self.y, self.s)
            self.null = -totals @ np.log(totals / totals.sum())
        else:
            self.y_mean = np.average(y, weights=s) * self.intercept
            self.y = y - self.y_mean
            if "l1_ratio" in p:
                self.s = s / s.sum()
                l1, l2 = p["alpha"] * p["l1_ratio"], p["alpha"] * (1 - p["l1_ratio"])
            else:
                self.s, l1, l2 = 2 * s, 0.0, 2 * p["alpha"]
            self.null = self.s @ self.y**2 / 2

        def table(values, default, at_intercept):
            values = np.broadcast_to(default if values is None else values, d)
            return np.repeat(np.append(values, at_intercept), self.width).astype(float)

        factors = table(p["penalty_factor"], 1.0, 0.0)
        self.l1, self.l2 = l1 * factors, l2 * factors
        self.origin = table(p.get("prior_mean"), 0.0, 0.0)
        lower, upper = p["bounds"] or (None, None)
        self.lower, self.upper = table(lower, -np.inf, -np.inf), table(upper, np.inf, np.inf)
        if p["positive"]:
            self.lower = np.maximum(self.lower, table(0.0, None, -np.inf))
        # A constant target has no loss to give the problem a size, but a prior or a bound may.
        self.size = self.null or self.value(np.clip(0.0, self.lower, self.upper))

    def _scores(self, w):
        z = self.A @ w.reshape(-1, self.width)
        return np.column_stack([0 * z, z]) if self.classifier and self.width == 1 else z

    def _smooth(self, w):
        z = self._scores(w)
        if self.classifier:
            z -= np.take_along_axis(z, self.y[:, None], 1)
            losses = np.logaddexp.reduce(z, axis=1)
        else:
            losses = (z[:, 0] - self.y) ** 2 / 2
        return self.s @ losses + self.l2 @ (w - self.origin) ** 2 / 2

    def _derivatives(self, w):
        A, z, k = self.A, self._scores(w), self.width
        if self.classifier:
            P = special.softmax(z, axis=1)
            own = self.y[:, None] == np.arange(P.shape[1])
            others = P @ (1 - np.eye(P.shape[1]))
            R, P, others = np.where(own, -others, P)[:, -k:], P[:, -k:], others[:, -k:]
        else:
            R, P, others = z - self.y[:, None], np.ones_like(z), np.ones_like(z)
        H = np.empty((len(w), len(w)))
        for a in range(k):
            for b in range(a + 1):
                h = self.s * P[:, a] * (others[:, a] if a == b else -P[:, b])
                H[a::k, b::k] = H[b::k, a::k] = (A.T * h) @ A
        g = (A.T @ (self.s[:, None] * R)).ravel()
        return g + self.l2 * (w - self.origin), H + np.diag(self.l2)

    def value(self, w):
        return self._smooth(w) + self.l1 @ np.abs(w - self.origin)

    def _barrier(self, w, mu):
        """Return the value, slopes and curvatures of the smoothed L1 term and the barriers."""
        # min over t of l1·t - mu·log(t² - v²) is mu·(q - log(1 + q)), up to a constant.
        v = w - self.origin
        q = np.hypot(1, self.l1 * v / mu)
        below, above = w - self.lower, self.upper - w
        distances = np.append(below, above)
        if distances.min() <= 0:
            return np.inf, None, None
        value = np.sum(q - 1 - np.log1p((q - 1) / 2)) - np.log(distances[distances < np.inf]).sum()
        stiffness = self.l1**2 / (mu * (1 + q))
        slopes = stiffness * v + mu / above - mu / below
        return mu * value, slopes, stiffness / q + mu / above**2 + mu / below**2

    def solve(self):
        """Return the coefficients, with the intercepts of the centred columns last, flat."""
        norms = np.repeat(np.sqrt(self.s @ self.A**2), self.width)
        natural = np.sqrt(self.size / (norms**2 + self.l2 + (norms == 0))) / len(norms)
        room = np.minimum(natural, (self.upper - self.lower) / 4)
        w = np.clip(0.0, self.lower + room, self.upper - room)
        count = 2 * np.count_nonzero(self.l1) + np.isfinite([self.lower, self.upper]).sum()
        mu = self.value(w) / max(count, 1)
        # The barrier of a half-line would push a parameter without curvature to infinity.
        tether = np.where(np.isfinite(self.lower) != np.isfinite(self.upper), 1e-6, 0) / natural**2

        def merit(w):
            return self._smooth(w) + self._barrier(w, mu)[0] + mu * tether @ w**2 / 2

        for _ in range(600):
            (g, H), (_, slopes, curvatures) = self._derivatives(w), self._barrier(w, mu)
            g, H = g + slopes + mu * tether * w, H + np.diag(curvatures + mu * tether)
            scale = (H.diagonal() > 0) / np.sqrt(H.diagonal() + 1e-300)
            H = H * scale * scale[:, None] + 2e-15 * len(w) * np.eye(len(w))
            step = -scale * linalg.lu_solve(linalg.lu_factor(H), scale * g)
            decrement, before, t = -g @ step, merit(w), 1.0
            while t > 1e-12 and not merit(w + t * step) <= before - 0.1 * t * decrement:
                t /= 2
            w = w + t * step * (t > 1e-12)
            target = 1e-9 * max(self.value(w), 1e-10 * self.null)
            last = count * mu <= target
            if t <= 1e-12 or decrement < (0.01 * target if last else mu):
                if last:
                    break
                mu /= 10
        return w

    def parameters(self, model):
        """Return the coefficients of a fitted model, laid out like those of `solve`."""
        coef = np.atleast_2d(model.coef_)
        bias = model.intercept_ - self.y_mean + coef.astype(np.longdouble) @ self.mean
        return np.append(coef.T, bias).astype(np.float64)

    def gap(self, model):
        """Return the relative gap of a fitted model; infinite if it breaks a bound."""
        w = self.parameters(model)
        if not ((self.lower <= w) & (w <= self.upper)).all():
            return np.inf
        best = self.value(self.solve())
        return (self.value(w) - best) / max(best, 1e-10 * self.null)


def gap(model, X, y, sample_weight=None):
    """Return ``(f - f*) / f*`` of a fitted model on its training data."""
    return Reference(model, X, y, sample_weight).gap(model)
