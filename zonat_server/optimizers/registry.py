"""Methods by name. A method's module is imported when it is asked for, and has `build(options, domain, budget)`."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from pydantic import ValidationError

from zonat_server.optimizers.base import Optimizer, Settings, UnsuitableError
from zonat_server.optimizers.domain import Domain

APPROXIMATIONS = {
    "stein-newton": "approximation.stein_newton",
    "spsa": "approximation.spsa",
    "2spsa": "approximation.second_order_spsa",
    "2rdsa": "approximation.second_order_rdsa",
    "finite-difference-newton": "approximation.finite_differences",
}
METHODS = ("auto", "natural-gradient", *APPROXIMATIONS, "random")
NATURAL_GRADIENT_ESTIMATORS = (
    "bayesian",
    "vanilla",
    "least-squares",
    "orthogonal",
    "ridge",
    "shrinkage",
    "lasso",
    "forward-selection",
    "dual",
    "kernel",
)
LARGEST_DENSE = 2000  # real parameters; the default's memory grows with their square, from 1.1 GB at 1,000


def chosen_options(method: str, options: Mapping[str, Any], domain: Domain) -> dict[str, Any]:
    """What a new study records: the user's options, or for `auto` with none, those that suit the space."""
    too_large = method == "auto" and not options and domain.continuous and domain.size > LARGEST_DENSE
    too_large = too_large and not (domain.rules or domain.limits or domain.terms)  # which no other estimator takes
    return {"estimator": "ridge"} if too_large else dict(options)


def resolve(method: str) -> str:
    """`natural-gradient` with no estimator named is the default method too, on any space."""
    return "natural-gradient" if method == "auto" else method


def build(method: str, options: Mapping[str, Any], domain: Domain, budget: int) -> Optimizer:
    """`budget` counts search evaluations. Every refusal is an `UnsuitableError` that says what would work."""
    method, options = resolve(method), dict(options)
    subject = f"method {method!r}"
    if method == "random":
        module = "random_search"
    elif method in APPROXIMATIONS:
        module = APPROXIMATIONS[method]
    elif method == "natural-gradient":
        estimator = options.get("estimator", "bayesian")
        if estimator not in NATURAL_GRADIENT_ESTIMATORS:
            known = ", ".join(NATURAL_GRADIENT_ESTIMATORS)
            raise UnsuitableError(f"option 'estimator' of {subject} is {estimator!r}; use one of: {known}")
        subject += f" with estimator {estimator!r}"
        if estimator == "bayesian":
            module, subject = "default", "the default method"
            options.pop("estimator", None)
        else:
            module = "natural_gradient" if domain.continuous else "natural_gradient.field"
    else:
        raise UnsuitableError(f"unknown method {method!r}; use one of: {', '.join(METHODS)}")
    _check_problem(module, subject, domain)
    try:
        return import_module(f"{__package__}.{module}").build(options, domain, budget)
    except ValidationError as error:
        raise UnsuitableError("; ".join(_complaints(error, subject, module))) from None


def _check_problem(module: str, subject: str, domain: Domain) -> None:
    """Refuse what the method would have to ignore."""
    if module == "default":
        return
    if domain.terms:
        raise UnsuitableError(
            f"{subject} optimizes one mean; for several goals, risk measures or scenarios use 'auto' with no options"
        )
    if domain.limits:
        raise UnsuitableError(
            f"{subject} cannot keep limits on outputs; for such constraints use 'auto' with no options"
        )
    if module == "random_search":
        return
    instead = "use 'auto' with no options, or 'random'"
    if domain.rules is not None:
        raise UnsuitableError(f"{subject} cannot keep rules on parameters; for such constraints {instead}")
    if domain.continuous or (module == "natural_gradient.field" and domain.unordered.all()):
        return
    for feature, used in (("every", domain.gridded), ("when", domain.conditions)):
        if used:
            raise UnsuitableError(f"{subject} cannot honour `{feature}` on these parameters; {instead}")
    if module in APPROXIMATIONS.values():
        raise UnsuitableError(
            f"{subject} needs real parameters only; for integers, switches and choices use 'auto' or 'random'"
        )


def _complaints(error: ValidationError, subject: str, module: str) -> Iterator[str]:
    for fault in error.errors():
        reason = fault["msg"].removeprefix("Value error, ")
        reason = reason[0].lower() + reason[1:]
        if not fault["loc"]:
            yield f"options of {subject}: {reason}"
        elif fault["type"] == "extra_forbidden":
            known = ", ".join(_option_names(error.title, module))
            yield f"{subject} has no option {fault['loc'][0]!r} (it takes {known or 'none'})"
        else:
            yield f"option {fault['loc'][0]!r} of {subject} is {fault['input']!r}: {reason}"


def _option_names(title: str, module: str) -> list[str]:
    """A pydantic error gives only the name of the class that raised it, so look that up among the method's own."""
    classes: list[type[Settings]] = [Settings]
    for settings in classes:
        if settings.__name__ == title and settings.__module__.startswith(f"{__package__}.{module}"):
            return sorted(settings.model_fields)
        classes.extend(settings.__subclasses__())
    return []
