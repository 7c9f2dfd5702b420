"""From the text of a goal and of constraints to their trees. Python's parser reads it; nothing is run."""

import ast
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NoReturn

from zonat_client import limits
from zonat_client.conditions import check_conditions
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Choice, Parameter
from zonat_client.terms import VALUE, Constraint, Element, Goal, Output, Part, Problem, Product, Risk, Share, Sum

DIRECTION = re.compile(r"\s*(min|max)imi[sz]e\b\s*", re.IGNORECASE)
NUMBER = r"(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
TOKEN = re.compile(rf"(?P<name>`[^`]+`|[^\W\d][\w.]*)|(?P<plain>{NUMBER}|[-+*/()\[\]<>=!,])|(?P<space>\s)|.", re.DOTALL)
RELATIONS = {ast.LtE: "<=", ast.GtE: "<=", ast.Lt: "<", ast.Gt: "<", ast.Eq: "=="}
HINTS = {"^": "write a power as **", "%": "write a share as a number, as in 0.05", "`": "this backtick has no partner"}
FUNCTIONS = "sum(), mean(), prob(), quantile(), cvar() and worst()"
SHOWN = 36  # characters on each side of a fault


def parse_problem(
    goal: str | Sequence[str], constraints: Sequence[str], parameters: Mapping[str, Parameter]
) -> Problem:
    check_conditions(parameters)
    goals = tuple(_goal(text, parameters) for text in ([goal] if isinstance(goal, str) else goal))
    for one, other in itertools.combinations(goals, 2):
        if one.term == other.term:
            raise InvalidInputError(f"goal: {brief(one.text)} and {brief(other.text)} have the same term")
    found = [each for text in constraints for each in _Reader("constraints", text, parameters).constraints()]
    on_outputs = tuple(each for each in found if each.excess.outputs)
    if len(on_outputs) > limits.OUTPUT_LIMITS:
        raise InvalidInputError(
            f"constraints: {len(on_outputs)} name outputs, past the limit of {limits.OUTPUT_LIMITS}"
        )
    rules = tuple(each for each in found if not each.excess.outputs)
    return Problem(goals, rules, on_outputs)


def _goal(text: str, parameters: Mapping[str, Parameter]) -> Goal:
    if not (direction := DIRECTION.match(text)):
        raise InvalidInputError(f"goal: must start with 'minimize' or 'maximize', not {brief(text)}")
    term = Sum(((Output(VALUE), 1.0),))
    if direction.end() < len(text):
        term = _Reader("goal", text, parameters, direction.end()).goal()
    return Goal(text, direction[1].lower() == "max", term)


def quoted(name: str) -> str:
    """A parameter's or an output's name as a term must have it."""
    return name if re.fullmatch(r"[^\W\d]\w*", name) else f"`{name}`"


def _added(terms: Iterable[tuple[Sum, float]]) -> Sum:
    weights: dict[Part, float] = defaultdict(float)
    constant = 0.0
    for term, factor in terms:
        constant += factor * term.constant
        for part, weight in term.parts:
            weights[part] += factor * weight
    return Sum(tuple(item for item in weights.items() if item[1]), constant)


def _alone(part: Part) -> Sum:
    return Sum(((part, 1.0),))


class _Reader:
    def __init__(self, field: str, text: str, parameters: Mapping[str, Parameter], first: int = 0) -> None:
        self.field, self.text, self.parameters = field, text, parameters
        if len(text) > limits.TERM_LENGTH:
            self._refuse(limits.TERM_LENGTH, f"{len(text)} characters are past the limit of {limits.TERM_LENGTH}")
        self.first = len(text) - len(text[first:].lstrip())
        # Names are blanked out, so that any may be used, `lambda` too, and each character keeps its place.
        blanked = TOKEN.sub(self._blanked, text[self.first :])
        if sum(map(blanked.count, "+-*/<>[(")) > limits.TERM_OPERATORS:
            self._refuse(0, f"its operators are past the limit of {limits.TERM_OPERATORS}")
        for at, depth in enumerate(itertools.accumulate((sign in "([") - (sign in ")]") for sign in blanked)):
            self._check_depth(self.first + at, depth)
        try:
            self.tree = ast.parse(blanked, mode="eval").body
        except SyntaxError as error:
            at = self.first + error.offset - 1 if error.offset else len(text)
            self._refuse(at, "write an equality as ==" if text[at : at + 1] == "=" else error.msg.split(".")[0])
        except (RecursionError, MemoryError):  # how the parser says that signs or powers are piled too deep
            self._check_depth(0, limits.TERM_NESTING + 1)

    def _blanked(self, token: re.Match[str]) -> str:
        if not token.lastgroup or (token.lastgroup == "plain" and not token[0].isascii()):
            hint = HINTS.get(token[0], "put a name that holds it in backticks")
            self._refuse(self.first + token.start(), f"{token[0]!r} has no meaning here; {hint}")
        return {"name": "z" * len(token[0]), "plain": token[0], "space": " "}[token.lastgroup]

    def _check_depth(self, place: ast.expr | int, depth: int) -> None:
        if depth > limits.TERM_NESTING:
            self._refuse(place, f"it is nested past the limit of {limits.TERM_NESTING} levels")

    def _refuse(self, place: ast.expr | int, cause: str) -> NoReturn:
        at = place if isinstance(place, int) else self.first + place.col_offset
        before, after = self.text[max(at - SHOWN, 0) : at], self.text[at : at + SHOWN]
        line = "".join(sign if sign.isprintable() else " " for sign in before + after)
        raise InvalidInputError(f"{self.field}: {cause}\n  {line}\n  {' ' * len(before)}^")

    def _source(self, node: ast.expr) -> str:
        return self.text[self.first + node.col_offset : self.first + (node.end_col_offset or 0)]

    def goal(self) -> Sum:
        if not (term := self._sum(self.tree, 0, False)).parts:
            self._refuse(self.tree, "it names no output")
        return term

    def constraints(self) -> list[Constraint]:
        found = self._comparisons(self.tree, 0, False)
        for each in found:
            if each.relation == "==" and each.excess.outputs:
                names = ", ".join(map(brief, each.excess.outputs[:3]))
                self._refuse(self.tree, f"an equality may name only parameters, not {names}; use <= or >=")
            if each.relation == "==" and not each.excess.linear:
                self._refuse(self.tree, "an equality must be linear in the parameters")
        return found

    def _comparisons(self, node: ast.expr, depth: int, each_run: bool) -> list[Constraint]:
        if not isinstance(node, ast.Compare):
            self._refuse(node, "a comparison with <=, >= or == is needed here")
        nodes, found = [node.left, *node.comparators], []
        sides = [self._sum(side, depth + 1, each_run) for side in nodes]
        for at, operator in enumerate(node.ops):
            if type(operator) not in RELATIONS:
                self._refuse(nodes[at + 1], "compare with <=, <, >=, > or ==")
            sign = -1.0 if isinstance(operator, ast.Gt | ast.GtE) else 1.0
            if not (excess := _added([(sides[at], sign), (sides[at + 1], -sign)])).parts:
                self._refuse(nodes[at], "it names no parameter and no output")
            self._check_finite(nodes[at], excess)
            text = self.text.strip() if node is self.tree else self._source(node)
            if len(node.ops) > 1:
                symbol = RELATIONS[type(operator)].replace("<", "<" if sign > 0 else ">")
                text = f"{self._source(nodes[at])} {symbol} {self._source(nodes[at + 1])}"
            found.append(Constraint(text, excess, RELATIONS[type(operator)], sign if sides[at].parts else -sign))
        return found

    def _sum(self, node: ast.expr, depth: int, each_run: bool) -> Sum:
        """With `each_run`, as inside `mean` and `prob`, an output is one run's and not yet a mean."""
        self._check_depth(node, depth // 3)  # a level of brackets holds a sum, a product and a power
        match node:
            case ast.Constant(value=int() | float()):
                term = Sum((), float(self._source(node)))
            case ast.Name() | ast.Subscript(value=ast.Name()):
                term = _alone(self._named(node))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                term = _added([(self._sum(operand, depth + 1, each_run), -1 if isinstance(sign, ast.USub) else 1)])
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                chain = _chain(node, ast.Add, ast.Sub)
                term = _added((self._sum(each, depth + 1, each_run), sign) for each, sign in chain)
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                term = self._product(_chain(node, ast.Mult, ast.Div), depth, each_run)
            case ast.BinOp(op=ast.Pow(), left=base, right=right):
                if (exponent := self._sum(right, depth + 1, each_run)).parts:
                    self._refuse(right, "an exponent must be a number")
                term = self._product([(base, exponent.constant)], depth, each_run)
            case ast.Call(func=ast.Name() as function):
                name = self._source(function)
                risky = name in ("quantile", "cvar", "worst")
                term = self._risk(name, node, depth, each_run) if risky else self._call(name, node, depth)
            case _:
                self._refuse(node, f"a term holds numbers, names, + - * / **, {FUNCTIONS}")
        self._check_finite(node, term)
        return term

    def _check_finite(self, node: ast.expr, term: Sum) -> None:
        if not all(map(math.isfinite, [term.constant, *(weight for _, weight in term.parts)])):
            self._refuse(node, "this number is too large")

    def _product(self, chain: list[tuple[ast.expr, float]], depth: int, each_run: bool) -> Sum:
        weight, factors, means = 1.0, [], 0
        for node, exponent in chain:
            factor = self._sum(node, depth + 1, each_run)
            means += bool(factor.outputs) * (1 if exponent == 1 else 2)
            if means > 1 and not each_run:
                name = brief(factor.outputs[0])
                self._refuse(node, f"{name} is no parameter, and the means of outputs can only be weighted and added")
            if factor.parts:
                factors.append((factor, exponent))
                continue
            try:
                weight = weight / factor.constant if exponent == -1 else weight * math.pow(factor.constant, exponent)
            except (ArithmeticError, ValueError):
                self._refuse(node, "this has no finite value")
        if not factors:
            return Sum((), weight)
        plain = len(factors) == 1 and factors[0][1] == 1
        for risk in () if plain else (risk for factor, _ in factors for risk in factor.risks):
            self._refuse(chain[0][0], f"{risk.measure}() can be weighted only by a number; put parameters inside it")
        return _added([(factors[0][0] if plain else _alone(Product(tuple(factors))), weight)])

    def _risk(self, name: str, node: ast.Call, depth: int, each_run: bool) -> Sum:
        if each_run:
            self._refuse(node, f"{name}() sums up many runs, so it cannot stand inside another function")
        if len(node.args) != 1 + (name != "worst") or node.keywords:
            self._refuse(node, f"write it as {name}(cost{'' if name == 'worst' else ', 0.95'})")
        if not (inner := self._sum(node.args[0], depth + 1, True)).outputs:
            self._refuse(node.args[0], f"{name}() needs an output")
        if name == "worst":
            return _alone(Risk(name, inner))
        if (level := self._sum(node.args[1], depth + 1, True)).parts or not 0 < level.constant < 1:
            self._refuse(node.args[1], "the level must be a number between 0 and 1, such as 0.95")
        if name == "cvar" and level.constant < 0.5:
            wanted = f"cvar(..., {1 - level.constant:.6g}) is the mean of the worst {100 * level.constant:.6g}% of runs"
            self._refuse(node.args[1], f"the level must be 0.5 or more: {wanted}, on whichever side is the worse")
        return _alone(Risk(name, inner, level.constant))

    def _call(self, name: str, node: ast.Call, depth: int) -> Sum:
        if name not in ("sum", "mean", "prob"):
            self._refuse(node, f"there is no function {brief(name)}; there are {FUNCTIONS}")
        if len(node.args) != 1 or node.keywords:
            self._refuse(node, f"{name}() takes one argument")
        (argument,) = node.args
        vector = self._source(argument).strip("`")
        if name != "prob" and vector in self.parameters and (size := self.parameters[vector].size):
            return Sum(tuple((Element(vector, at), 1.0 if name == "sum" else 1 / size) for at in range(size)))
        if name == "sum":
            self._refuse(argument, "sum() takes the name of a parameter that has a size")
        if name == "mean":
            return self._sum(argument, depth + 1, True)
        if not (share := _alone(Share(tuple(self._comparisons(argument, depth, True))))).outputs:
            self._refuse(argument, "prob() needs an output")
        return share

    def _named(self, node: ast.Name | ast.Subscript) -> Output | Element:
        name = self._source(node.value if isinstance(node, ast.Subscript) else node).strip("`")
        if not (parameter := self.parameters.get(name)):
            if isinstance(node, ast.Subscript):
                self._refuse(node, f"{brief(name)} is not a parameter")
            return Output(name)
        if isinstance(parameter, Choice) and any(isinstance(choice, str) for choice in parameter.choices):
            self._refuse(node, f"the choices of {brief(name)} are not numbers")
        if parameter.when:
            self._refuse(node, f"{brief(name)} has a `when`, so some trials have no value for it")
        match node:
            case ast.Name() if not parameter.size:
                return Element(name)
            case ast.Subscript(slice=ast.Constant(value=int(index))) if index < (parameter.size or 0):
                return Element(name, index)
        if not parameter.size:
            self._refuse(node, f"{brief(name)} is not a vector")
        name = quoted(name)
        self._refuse(node, f"write sum({name}), or one of {name}[0] to {name}[{parameter.size - 1}]")


def _chain(node: ast.expr, operator: type, inverse: type) -> list[tuple[ast.expr, float]]:
    """a - b + c as [(a, 1), (b, -1), (c, 1)], so that a long sum counts as one level."""
    links = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, operator | inverse):
        links.append((node.right, -1.0 if isinstance(node.op, inverse) else 1.0))
        node = node.left
    return [(node, 1.0), *reversed(links)]
