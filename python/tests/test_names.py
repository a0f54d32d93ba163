"""The package has every public name of the C++ headers, with a docstring and a stub."""

import ast
import re
from enum import Enum
from pathlib import Path

from support import ROOT

import tilewright as tw
from tilewright import _core

# Their fields are keywords of a function.
KEYWORDS_OF = {"Options": tw.Engine.__init__, "Conv": tw.conv2d, "Pool": tw.max_pool2d}
BUILT_IN = {"Range", "Sides"}  # a slice, and a pair


def without_nested_parts(source):
    """With no comments, parameters, initialisers or template arguments."""
    source = re.sub(r"//.*|^#.*|\[\[.*?\]\]", "", source, flags=re.MULTILINE)
    source = re.sub(r"operator\b[^(]*", "operator", source)
    for nested, mark in [(r"\([^()]*\)", "@"), (r"<[^<>;{}]*>", " "), (r"=\s*\{[^{}]*\}", "")]:
        count = 1
        while count:
            source, count = re.subn(nested, mark, source)
    return source


def declared_in(source):
    """(class or None, name) for each public function, class, field and enumerator."""
    scopes = []  # a class's name, None for the namespace, or False for what is not public
    for text, end in re.findall(r"([^{};]*)([{};])", without_nested_parts(source)):
        if scopes and "private:" in text:
            scopes[-1] = False
        text = text.replace("public:", "").strip()
        is_public = all(scope is not False for scope in scopes)
        owner = ".".join(scope for scope in scopes if scope) or None
        kind = re.match(r"(?:class|struct|enum class) (\w+)", text)
        if kind and end == "{":
            names = [kind[1]]
        elif re.match(r"(using|namespace|friend|class|struct)\b|template\s+concept", text):
            names = []
        elif "@" in text:
            names = re.findall(r"(\w+)\s*@", text)[:1]
        else:
            names = re.findall(r"(\w+)\s*(?:=[^,]*)?(?:,|$)", text)
        for name in names if is_public else []:
            is_special = name == "operator" or name in scopes or name.endswith("_")
            if not is_special:
                yield owner, name
        if end == "{":
            scopes.append(kind[1] if kind else None if text == "namespace tilewright" else False)
        elif end == "}":
            scopes.pop()


def has_python_name(owner, name):
    if owner in KEYWORDS_OF:
        return f" {name}: " in KEYWORDS_OF[owner].__doc__
    if (owner or name) in BUILT_IN | KEYWORDS_OF.keys():
        return True
    scope = tw
    for part in (owner or "").split(".") if owner else []:
        scope = getattr(scope, part, None)
    return hasattr(scope, name)


def test_every_cpp_name_is_in_python():
    headers = (ROOT / "include" / "tilewright").glob("*.hpp")
    declared = {pair for header in headers for pair in declared_in(header.read_text())}
    assert declared >= {(None, "erfc"), (None, "constant"), (None, "ranks_of"), ("Engine", "item"),
                        ("Options", "tune_seconds"), ("RunProfile.Entry", "calls"),
                        ("DType", "c128"), ("Report", "sync_cycles")}  # fmt: skip
    assert {pair for pair in declared if not has_python_name(*pair)} == set()


def public_members(scope):
    return {name: member for name, member in vars(scope).items() if not name.startswith("_")}


def check_scope(scope, stub_body):
    stubs = {}
    for node in stub_body:
        target = getattr(node, "target", None) or getattr(node, "targets", [None])[0]
        name = getattr(node, "name", None) or getattr(target, "id", "_")
        stubs.setdefault(name, []).append(node)
    members = public_members(scope)
    assert {name for name in stubs if not name.startswith("_")} == members.keys()

    for name, member in members.items():
        if isinstance(member, Enum):
            continue
        assert ast.get_docstring(stubs[name][0]), f"{name} has no docstring"
        if isinstance(member, type):
            check_scope(member, stubs[name][0].body)
        elif not isinstance(member, property):
            assert len(stubs[name]) == len(member.__nb_signature__), name
            for stub in stubs[name]:
                assert ast.get_docstring(stub), f"an overload of {name} has no docstring"
                assert not stub.args.posonlyargs, f"the arguments of {name} have no names"
                assert "::" not in ast.unparse(stub), f"{name} takes a type that is not bound"


def test_stubs_and_docstrings_cover_the_module():
    stub = Path(_core.__file__).with_name("_core.pyi")
    check_scope(_core, ast.parse(stub.read_text()).body)
