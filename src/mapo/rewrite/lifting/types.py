"""libclang's types as the IR's."""

from __future__ import annotations

import re
from itertools import pairwise

from clang import cindex
from clang.cindex import AccessSpecifier, Cursor, CursorKind, TypeKind

from mapo.rewrite.ir import Type
from mapo.rewrite.ir.types import Kind

_KINDS: dict[Kind, tuple[str, ...]] = {
    "bool": ("BOOL",),
    "signed": ("CHAR_S", "SCHAR", "SHORT", "INT", "LONG", "LONGLONG"),
    "unsigned": ("CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG"),
    "float": ("FLOAT", "DOUBLE"),
}
_KIND_OF = {getattr(TypeKind, name): kind for kind, names in _KINDS.items() for name in names}
_ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY, TypeKind.VARIABLEARRAY)
_REFERENCES = (TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE)
_WRAPPERS = (CursorKind.UNEXPOSED_EXPR, CursorKind.INIT_LIST_EXPR, CursorKind.PAREN_EXPR)
_MOST_FIELDS = 8
_QUALIFIER = re.compile(r"^(?:(?:const|volatile) )+")


def ir_type(of: cindex.Type, spelling: str | None = None) -> Type:
    canonical = of.get_canonical()
    name = _QUALIFIER.sub("", canonical.spelling)
    sugared = _QUALIFIER.sub("", of.spelling)
    spelling = spelling or (name if sugared.startswith("__") and canonical.kind in _KIND_OF else sugared)
    kind = _KIND_OF.get(canonical.kind, "other")
    return Type(spelling, name, kind, max(canonical.get_size(), 0), _fields(canonical))


def _fields(of: cindex.Type) -> tuple[tuple[str, Type], ...]:
    """None unless a list of that many numbers makes one."""
    if not is_record(of) or of.get_declaration().kind == CursorKind.UNION_DECL or any(of.get_bases()):
        return ()
    fields = list(of.get_fields())
    is_simple = len(fields) <= _MOST_FIELDS and all(
        each.type.get_canonical().kind in _KIND_OF
        and not each.is_bitfield()
        and each.access_specifier == AccessSpecifier.PUBLIC
        for each in fields
    )
    members = of.get_declaration().get_children() if is_simple and not is_pair(of) else ()
    constructors = [each for each in members if each.kind == CursorKind.CONSTRUCTOR]
    is_copied_plainly = all(
        each.is_default_method()
        for each in constructors
        if each.is_copy_constructor() or each.is_move_constructor()
    )
    is_listed = not constructors or any(_takes_fields(each, fields) for each in constructors)
    if not (is_simple and is_listed and is_copied_plainly):
        return ()
    return tuple((each.spelling, ir_type(each.type.get_canonical())) for each in fields)


def needs_arguments(of: cindex.Type) -> bool:
    """Whether `T x;` does not build."""
    members = of.get_canonical().get_declaration().get_children() if is_record(of) else ()
    constructors = [each for each in members if each.kind == CursorKind.CONSTRUCTOR]
    return bool(constructors) and not any(each.is_default_constructor() for each in constructors)


def _takes_fields(constructor: Cursor, fields: list[Cursor]) -> bool:
    """Whether all it does is to set each to the argument in its place."""
    definition = constructor.get_definition()
    given = initializers(definition) if definition else None
    parameters = list(definition.get_arguments()) if given else []
    return len(parameters) == len(fields) == len(given or ()) and all(
        given is not None
        and ir_type(innermost(parameter.type)) == ir_type(field.type)
        and [each.referenced for each in given[field.spelling].walk_preorder() if each.kind not in _WRAPPERS]
        == [parameter]
        for field, parameter in zip(fields, parameters, strict=True)
    )


def initializers(constructor: Cursor) -> dict[str, Cursor] | None:
    """What each field is set to, before the body or in it. None if the constructor does anything else."""
    *head, body = constructor.get_children()
    found = {one.spelling: value for one, value in pairwise(head) if one.kind == CursorKind.MEMBER_REF}
    if body.kind != CursorKind.COMPOUND_STMT or len(found) != sum(each.kind.is_expression() for each in head):
        return None
    for statement in body.get_children():
        if (statement.kind, statement.spelling) != (CursorKind.BINARY_OPERATOR, "="):
            return None
        target, value = statement.get_children()
        is_own = all(each.kind == CursorKind.CXX_THIS_EXPR for each in target.get_children())
        if target.kind != CursorKind.MEMBER_REF_EXPR or not is_own:
            return None
        found[target.spelling] = value
    return found


def is_closure(of: cindex.Type) -> bool:
    of = innermost(of.get_canonical())
    return is_record(of) and of.get_declaration().spelling.startswith("(lambda at ")


def is_pair(of: cindex.Type) -> bool:
    """CUB's, whose constructors only set its fields."""
    return bool(re.match(r"(const )?cub::(\w+::)*KeyValuePair<", of.get_canonical().spelling))


def is_pointer(of: cindex.Type) -> bool:
    return bool(of.get_canonical().kind == TypeKind.POINTER)


def is_array(of: cindex.Type) -> bool:
    return of.get_canonical().kind in _ARRAYS


def is_reference(of: cindex.Type) -> bool:
    return of.get_canonical().kind in _REFERENCES


def is_record(of: cindex.Type) -> bool:
    return bool(of.get_canonical().kind == TypeKind.RECORD)


def is_indirect(of: cindex.Type) -> bool:
    return is_pointer(of) or is_array(of) or is_reference(of)


def innermost(of: cindex.Type) -> cindex.Type:
    """What is left under one pointer or reference and any array bounds."""
    if is_pointer(of) or is_reference(of):
        of = (of if of.kind in (TypeKind.POINTER, *_REFERENCES) else of.get_canonical()).get_pointee()
    while is_array(of):
        of = (of if of.kind in _ARRAYS else of.get_canonical()).element_type
    return of


def is_constant(of: cindex.Type) -> bool:
    """Whether the value, or what it leads to, is const."""
    canonical = of.get_canonical()
    return bool(
        innermost(canonical).is_const_qualified() or (is_array(of) and canonical.is_const_qualified())
    )


def is_volatile(of: cindex.Type) -> bool:
    return "volatile" in of.get_canonical().spelling


def holds_address(of: cindex.Type) -> bool:
    """Whether a value of this type can lead to other memory."""
    if is_pointer(of) or is_reference(of):
        return True
    if is_array(of):
        return holds_address(innermost(of))
    if not is_record(of):
        return False
    parts = [*of.get_canonical().get_fields(), *of.get_canonical().get_bases()]
    return any(holds_address(part.type) for part in parts)


def is_plain_data(of: cindex.Type) -> bool:
    """Whether a value is only numbers that `const` keeps fixed, and nothing runs when its scope ends."""
    if holds_address(of) or is_volatile(of):
        return False
    members = (
        innermost(of).get_canonical().get_declaration().get_children() if is_record(innermost(of)) else ()
    )
    return not any(
        member.is_mutable_field() or (member.kind == CursorKind.DESTRUCTOR and not member.is_default_method())
        for member in members
    )
