"""abi/baseline.xml against the release's, since renewing it accepts any change."""

import os
from xml.etree import ElementTree

import pytest
from commands import ROOT, run


class Abi:
    """What a program relies on, by name."""

    def __init__(self, text):
        root = ElementTree.fromstring(text)
        self.types = {node.get("id"): node for node in root.iterfind(".//*[@id]")}
        self.facts = {"soname": root.get("soname")}
        self.sizes = {}  # of each struct, in bytes
        self.fields = {}  # of each struct: {name: offset in bytes}
        for node in (*root.iterfind("abi-instr/var-decl"), *root.iter("typedef-decl")):
            self.facts[node.get("name")] = self.type_of(node)
        for node in root.iter("enumerator"):
            self.facts[node.get("name")] = node.get("value")
        for node in root.iterfind("abi-instr/class-decl[@size-in-bits]"):
            struct = node.get("name")
            self.sizes[struct] = int(node.get("size-in-bits")) // 8
            self.fields[struct] = {}
            for member in node.iter("data-member"):
                name, offset = member[0].get("name"), int(member.get("layout-offset-in-bits")) // 8
                self.fields[struct][name] = offset
                self.facts[f"{struct}.{name}"] = (offset, self.type_of(member[0]))
        del self.facts["value_of_FERRY_HANDLE_LAYOUT"]  # the device examples ask for the old one

    def type_of(self, user):
        """Spelled out, since two different types can have one id in two descriptions."""
        node = self.types[user.get("type-id")]
        if node.get("name"):
            return node.get("name")
        parts = [self.type_of(part) for part in node.iter() if part.get("type-id")]
        return (node.tag, node.get("const"), node.get("size-in-bits"), *parts)

    def size_first(self):
        return [struct for struct, fields in self.fields.items() if fields.get("size") == 0]


def breaks(old, new):
    """What has changed or gone, and new fields that an old program's bytes would fill."""
    found = [name for name, fact in old.facts.items() if new.facts.get(name) != fact]
    for struct, size in old.sizes.items():
        for name, offset in new.fields.get(struct, {}).items():
            if name not in old.fields[struct] and (offset < size or struct not in old.size_first()):
                found.append(f"{struct}.{name}")
    return found


@pytest.fixture(scope="module")
def released(release):
    return (release / "abi/baseline.xml").read_text()


def test_baseline_only_adds_to_the_release(released):
    assert breaks(Abi(released), Abi((ROOT / "abi/baseline.xml").read_text())) == []


def test_library_knows_the_releases_sizes(released, tmp_path):
    """It refuses a struct that is smaller than kFirstSize."""
    abi = Abi(released)
    lines = [f"#include <ferry/{name}.h>" for name in ("collective", "kernel", "topology")]
    lines.append('#include "runtime/api/guard.hpp"')
    for struct in abi.size_first():
        lines.append(f"static_assert(ferry::kFirstSize<{struct}> == {abi.sizes[struct]});")
    assert "ferry_world_options" in abi.size_first()
    (tmp_path / "sizes.cpp").write_text("\n".join(lines) + "\n")
    folders = (ROOT, ROOT / "include", *os.environ.get("FERRY_FMT_INCLUDE", "").split(":"))
    options = ("-std=c++20", "-fsyntax-only", *(f"-I{folder}" for folder in folders if folder))
    run(os.environ.get("CXX", "c++"), *options, tmp_path / "sizes.cpp")


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("'k_slices'", "'slices'", "k_slices"),
        ("'FERRY_MOVER_LOAD' value='3'", "'FERRY_MOVER_LOAD' value='7'", "FERRY_MOVER_LOAD"),
        ("ferry_split_in_FERRY_0_1", "ferry_split_in_FERRY_0_2", "ferry_split"),
        ("<parameter type-id='9da381c4'/>", "<parameter type-id='3ff5601b'/>", "ferry_split"),
    ],
    ids=["field", "enum", "function", "int64_t parameters as int32_t"],
)
def test_breaks_are_caught(released, old, new, named):
    assert named in " ".join(breaks(Abi(released), Abi(released.replace(old, new))))


@pytest.mark.parametrize(
    ("struct", "past_the_end", "accepted"),
    [("ferry_transfer", 0, True), ("ferry_transfer", -4, False), ("ferry_handle", 0, False)],
    ids=["appended", "in the padding", "not size-first"],
)
def test_new_field(released, struct, past_the_end, accepted):
    grown = Abi(released)
    grown.fields[struct]["novelty"] = grown.sizes[struct] + past_the_end
    assert breaks(Abi(released), grown) == ([] if accepted else [f"{struct}.novelty"])
