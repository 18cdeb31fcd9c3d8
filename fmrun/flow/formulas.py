"""Formulas in t. They are interpreted, never executed, because checkpoints from strangers hold them."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fmrun.errors import UserError

FUNCTIONS = ("sin", "cos", "tan", "tanh", "sinh", "cosh", "exp", "log", "sqrt", "abs", "sigmoid", "erf")
CONSTANTS = {"pi": math.pi, "e": math.e}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}


def parse_formula(text: str) -> Callable[[Tensor], Tensor]:
    try:
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval").body
        evaluate(tree, torch.zeros(()))
    except SyntaxError, RecursionError, OverflowError:
        raise UserError(
            f"Can't read the formula {text!r}. Use t, numbers, pi, e, + - * / ^ and {', '.join(FUNCTIONS)}."
        ) from None
    return lambda t: evaluate(tree, t)


def evaluate(node: ast.expr, t: Tensor) -> Tensor:
    match node:
        case ast.Name("t"):
            return t
        case ast.Name(name) if name in CONSTANTS:
            return torch.full_like(t, CONSTANTS[name])
        case ast.Constant(int() | float() as number):
            return torch.full_like(t, float(number))
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return OPERATORS[type(op)](evaluate(operand, t))
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](evaluate(left, t), evaluate(right, t))
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            return getattr(torch, name)(evaluate(argument, t))
    raise SyntaxError
