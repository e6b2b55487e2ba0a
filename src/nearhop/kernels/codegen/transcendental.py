"""Transcendental functions of float32 and float64 registers, accurate to a few ulp.

Each reduces its argument to a short interval and sums a series there, with as many terms as the
type needs. They use no branch and no library, so they run in every lane of any machine. As in XLA,
numbers below the smallest normal one count as 0. A float64 `power` loses about |y log x| ulp, and
`sin` and `cos` lose accuracy beyond 10**15.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from nearhop.kernels.codegen.registers import Reg

_LN2_HIGH = 0.693359375  # few enough bits that its product with any exponent is exact
_LN2_LOW = -2.1219444005469058277e-4
_HALF_PI = math.pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33  # their sum, to 160 bits
_ERFC_PIVOT = 3.75


def _terms(x: Reg, single: int, double: int) -> range:
    return range(single if x.dtype == np.float32 else double)


def polynomial(x: Reg, coefficients: Sequence[float | Reg]) -> Reg:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _bits(x: Reg) -> Reg:
    return x.cast("bitcast", f"i{x.dtype.itemsize}")


def _nearest(x: Reg, scale: float) -> tuple[Reg, Reg]:
    """The whole number nearest to `x * scale`, as a float and as an integer."""
    shift = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)  # adding it rounds the fraction away
    shifted = x * scale + shift
    return shifted - shift, _bits(shifted) - _bits(shift)


def _at_most(x: Reg, limit: float) -> Reg:
    return (x > limit).choose(limit, x)


def _exp_parts(x: Reg) -> tuple[Reg, Reg]:
    """(p, k) with exp(x) = (1 + p) 2**k, for an integer k."""
    k, exponent = _nearest(x, 1 / math.log(2))
    r = k * -_LN2_LOW + (k * -_LN2_HIGH + x)
    return (r * r) * polynomial(
        r, [1 / math.factorial(n + 2) for n in _terms(x, 6, 12)]
    ) + r, exponent


def _doubled(x: Reg, times: Reg) -> Reg:
    """x 2**times, if that and x are normal numbers."""
    return (_bits(x) + (times << np.finfo(x.dtype).nmant)).cast("bitcast", x.dtype)


def exp(x: Reg, halvings: int = 0) -> Reg:
    """exp(x) / 2**halvings."""
    info, (p, k) = np.finfo(x.dtype), _exp_parts(x)
    low, high = (math.log(end) + halvings * math.log(2) for end in (info.tiny, info.max))
    result = (x < high).choose(_doubled(p + 1, k - halvings), x + np.inf)
    return (x < low).choose(0, result)


def expm1(x: Reg) -> Reg:
    p, k = _exp_parts(x)
    scale = _doubled(x.like(1), k)
    return (abs(x) < 40).choose(p * scale + (scale - 1), exp(x) - 1)


def log(x: Reg) -> Reg:
    """x = m 2**k with m near 1, and log m = 2 atanh((m - 1) / (m + 1))."""
    info = np.finfo(x.dtype)
    exponent = (_bits(x) - _bits(x.like(math.sqrt(0.5)))) >> info.nmant
    f = (_bits(x) - (exponent << info.nmant)).cast("bitcast", x.dtype) - 1
    s, k = f / (f + 2), exponent.cast("sitofp", x.dtype)
    series = (s * s) * polynomial(s * s, [2 / (2 * n + 3) for n in _terms(x, 4, 10)])
    result = k * _LN2_HIGH + (k * _LN2_LOW + (s * (series - f) + f))
    result = (x < info.tiny).choose((x <= -info.tiny).choose(np.nan, x.like(-np.inf)), result)
    return (x < np.inf).choose(result, x)


def log1p(x: Reg) -> Reg:
    u = x.binary("fadd", "", "", 1)
    lost = (x - (u - 1)) / u  # what rounding 1 + x dropped, times the logarithm's slope
    return log(u) + ((u > 0) & (u < np.inf)).choose(lost, 0)


def logistic(x: Reg) -> Reg:
    return 1 / (exp(-x) + 1)


def tanh(x: Reg) -> Reg:
    e = expm1(_at_most(abs(x), 19.5) * 2)
    return (e / (e + 2)).call("copysign", x)


def sinh(x: Reg) -> Reg:
    e = expm1(abs(x))
    return (abs(x) > 20).choose(cosh(x), (e + e / (e + 1)) * 0.5).call("copysign", x)


def cosh(x: Reg) -> Reg:
    half = exp(abs(x), halvings=1)
    return half + 0.25 / half


def asinh(x: Reg) -> Reg:
    a = abs(x)
    near = log1p(a * a / ((a * a + 1).call("sqrt") + 1) + a)
    return (a > 2**28).choose(log(a) + math.log(2), near).call("copysign", x)


def acosh(x: Reg) -> Reg:
    near = log1p((x - 1) + ((x - 1) * (x + 1)).call("sqrt"))
    return (x > 2**28).choose(log(x) + math.log(2), (x < 1).choose(np.nan, near))


def atanh(x: Reg) -> Reg:
    return (log1p(abs(x) * 2 / (1 - abs(x))) * 0.5).call("copysign", x)


def _in_double(x: Reg) -> Reg:
    return x if x.dtype == np.float64 else x.cast("fpext", np.float64)


def _back(x: Reg, like: Reg) -> Reg:
    return x if x.dtype == like.dtype else x.cast("fptrunc", like.dtype)


def power(x: Reg, y: Reg) -> Reg:
    size = _back(exp(_in_double(y) * log(_in_double(abs(x)))), x)
    size = (y.equals(0) | x.equals(1) | (x.equals(-1) & abs(y).equals(np.inf))).choose(1, size)
    whole, even = y.call("floor").equals(y), (y * 0.5).call("floor").equals(y * 0.5)
    signed = (whole & ~even).choose(size.call("copysign", x), size)
    return ((x < 0) & (x > -np.inf) & ~whole).choose(np.nan, signed)


def cbrt(x: Reg) -> Reg:
    rough = exp(log(abs(x)) * (1 / 3))
    better = (abs(x) / (rough * rough) - rough) * (1 / 3) + rough  # one step of Newton's method
    return ((rough > 0) & (rough < np.inf)).choose(better, rough).call("copysign", x)


def remainder(x: Reg, y: Reg) -> Reg:
    """C's fmod, exact while the quotient is below 2**53."""
    a, b = _in_double(abs(x)), _in_double(abs(y))
    rest = (-(a / b).call("floor")).call("fma", b, a)
    rest = (rest < 0).choose(rest + b, rest)  # the quotient was rounded up to a whole number
    return _back((a < b).choose(a, rest), x).call("copysign", x)


def _sine(x: Reg, quarter_turns: int) -> Reg:
    k, turns = _nearest(_in_double(x), 2 / math.pi)
    r = _in_double(x)
    for part in _HALF_PI[: len(_terms(x, 2, 3))]:
        r = k.call("fma", -part, r)
    r = _back(r, x)
    r = (abs(x) < np.inf).choose((abs(r) < 1).choose(r, 0), np.nan)
    sine, cosine = (
        polynomial(r * r, [(-1) ** n / math.factorial(2 * n + odd) for n in _terms(x, 6, 10)])
        for odd in (1, 0)
    )
    turns = turns + quarter_turns
    result = (turns & 1).equals(0).choose(sine * r, cosine)
    return (turns & 2).equals(0).choose(result, -result)


def sin(x: Reg) -> Reg:
    return _sine(x, 0)


def cos(x: Reg) -> Reg:
    return _sine(x, 1)


def atan2(y: Reg, x: Reg) -> Reg:
    """The angle folded into [0, pi/4], and then by atan t = pi/4 + atan((t-1) / (t+1))."""
    steep = abs(y) > abs(x)
    low, high = steep.choose(abs(x), abs(y)), steep.choose(abs(y), abs(x))
    t = low.equals(high).choose(low.equals(0).choose(0, x.like(1)), low / high)
    far = t > math.sqrt(2) - 1
    t = far.choose((t - 1) / (t + 1), t)
    series = polynomial(t * t, [(-1) ** n / (2 * n + 1) for n in _terms(x, 9, 21)])
    angle = t * series + far.choose(math.pi / 4, x.like(0))
    angle = steep.choose(math.pi / 2 - angle, angle)
    return (_bits(x) < 0).choose(math.pi - angle, angle).call("copysign", y)


@cache
def _erfc_coefficients(degree: int) -> list[float]:
    """(1 + 2x) exp(x**2) erfc(x), which is nearly flat, as a polynomial in (x - c) / (x + c)."""
    from scipy.special import erfcx  # slow to import, and rarely needed

    def flattened(t: np.ndarray) -> np.ndarray:
        x = _ERFC_PIVOT * (1 + t) / (1 - t)
        return (1 + 2 * x) * erfcx(x)

    chebyshev = np.polynomial.chebyshev
    points = chebyshev.chebpts1(16 * degree)  # many, to average out the samples' rounding
    fit = np.zeros(1)
    for _ in range(2):  # the second fit is of the first's rounding error
        error = flattened(points) - chebyshev.chebval(points, fit)
        fit = fit + chebyshev.chebfit(points, error, degree)
    return list(chebyshev.cheb2poly(fit))


def erfc(x: Reg) -> Reg:
    a = _at_most(abs(x), 30)
    flat = polynomial(
        (a - _ERFC_PIVOT) / (a + _ERFC_PIVOT), _erfc_coefficients(len(_terms(x, 11, 24)))
    )
    gauss = exp(-(a * a))
    gauss = gauss * ((-a).call("fma", a, a * a) + 1)  # make up for the rounding of the square
    tail = flat / (a * 2 + 1) * gauss
    return (x < 0).choose(2 - tail, tail)


def erf(x: Reg) -> Reg:
    scale = 2 / math.sqrt(math.pi)
    series = [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in _terms(x, 11, 19)]
    return (abs(x) < 1).choose(
        x * polynomial(x * x, series), (1 - erfc(abs(x))).call("copysign", x)
    )
