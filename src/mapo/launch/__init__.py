"""How a kernel is launched: its signature, the options that a user gives, and their values."""

from mapo.launch.expressions import (
    evaluate,
    holds,
    names_in,
    names_in_condition,
    parse_condition,
    parse_expression,
)
from mapo.launch.fills import Fill
from mapo.launch.floats import BFLOAT16, is_floating
from mapo.launch.layouts import Layout
from mapo.launch.names import LaunchNames
from mapo.launch.option_text import parse_options
from mapo.launch.option_writing import format_options
from mapo.launch.options import (
    NO_OPTIONS,
    Alias,
    Argument,
    Assumptions,
    Buffer,
    Data,
    LaunchOptions,
    OtherLaunch,
    Scalar,
)
from mapo.launch.resolving import BufferSpec, Dim3, Launch, parameter_bytes, resolve
from mapo.launch.signature import Parameter, Signature, Variable
from mapo.launch.values import is_address, scalar_fields

__all__ = [
    "BFLOAT16",
    "NO_OPTIONS",
    "Alias",
    "Argument",
    "Assumptions",
    "Buffer",
    "BufferSpec",
    "Data",
    "Dim3",
    "Fill",
    "Launch",
    "LaunchNames",
    "LaunchOptions",
    "Layout",
    "OtherLaunch",
    "Parameter",
    "Scalar",
    "Signature",
    "Variable",
    "evaluate",
    "format_options",
    "holds",
    "is_address",
    "is_floating",
    "names_in",
    "names_in_condition",
    "parameter_bytes",
    "parse_condition",
    "parse_expression",
    "parse_options",
    "resolve",
    "scalar_fields",
]
