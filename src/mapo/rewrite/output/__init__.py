"""The file that `optimize` writes: the user's own, with the kernel and its launches replaced."""

from mapo.rewrite.output.file import OutputFile, launch_options, rewritten_file
from mapo.rewrite.output.header import replaced_launch
from mapo.rewrite.output.in_place import as_launched

__all__ = ["OutputFile", "as_launched", "launch_options", "replaced_launch", "rewritten_file"]
