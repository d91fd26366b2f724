"""ferry topo. The model itself is tested in tests/runtime/topology."""

import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from xml.sax.saxutils import quoteattr

import pytest

NAME = '</text><script>"A" & \\ é</script>'
SETS = 'os_index="3" cpuset="0x8" nodeset="0x8"'


def machine_xml(name="Card"):
    gpus = "".join(
        f'<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0"'
        f' pci_type="1200 [1002:74a1] [0000:0000] 00"><info name="PCIDevice"'
        f" value={quoteattr(name)}/></object>\n"
        for bus in (5, 0x27)
    )
    return (
        f'<topology version="2.0"><object type="Machine" {SETS}>\n'
        f'<object type="NUMANode" {SETS}/><object type="PU" {SETS}/>\n{gpus}</object></topology>\n'
    )


@pytest.fixture
def xml(tmp_path):
    path = tmp_path / "machine.xml"
    path.write_text(machine_xml())
    return path


@pytest.fixture
def kfd(tmp_path):
    """Two linked GPUs whose node order is not their PCI order."""
    for node, bus in enumerate((0x27, 5)):
        folder = tmp_path / f"kfd/nodes/{node}"
        (folder / "io_links/0").mkdir(parents=True)
        (folder / "properties").write_text(
            f"simd_count 1216\nlocation_id {bus << 8}\ndevice_id {0x74A1}\n"
            "num_sdma_engines 2\nnum_sdma_xgmi_engines 14\n"
        )
        (folder / "io_links/0/properties").write_text(
            f"type 11\nnode_to {1 - node}\nweight 15\nrecommended_sdma_engine_id_mask 64\n"
        )
    return tmp_path / "kfd"


def summary(topology):
    return (
        [(gpu["pci"], gpu["numa"]) for gpu in topology["gpus"]],
        [(link["from"], link["to"], link["kind"]) for link in topology["links"]],
    )


def test_json_from_each_source(ferry, xml, kfd):
    low, high = "0000:05:00.0", "0000:27:00.0"
    unknown = [(0, 1, "unknown"), (1, 0, "unknown")]
    xgmi = [(0, 1, "xgmi"), (1, 0, "xgmi")]
    assert summary(ferry.json("topo", "--xml", xml)) == ([(low, 3), (high, 3)], unknown)
    assert summary(ferry.json("topo", "--kfd", kfd)) == ([(high, None), (low, None)], xgmi)
    assert summary(ferry.json("topo", "--xml", xml, "--kfd", kfd)) == ([(high, 3), (low, 3)], xgmi)


def test_text_gives_the_engine_and_its_reason(ferry, kfd):
    text = ferry.ok("topo", "--kfd", kfd)
    assert re.search(r"^G0 +0000:27:00\.0 +AMD Instinct MI300X", text, re.MULTILINE)
    assert re.search(r"^G0 +- +6\.0\(a\)$", text, re.MULTILINE)
    assert "(a)  recommended by the driver" in text


def test_built_in_machine_has_seven_engines_for_seven_peers(ferry):
    links = ferry.json("topo", "--machine", "mi300x")["links"]
    for gpu in range(8):
        engines = sorted(link["engine"] for link in links if link["from"] == gpu)
        assert engines == [2, 4, 6, 8, 10, 12, 14]


def test_names_stay_text(ferry, xml, tmp_path):
    xml.write_text(machine_xml(NAME), encoding="utf-8")
    svg = tmp_path / "out.svg"
    assert ferry.json("topo", "--xml", xml, "--svg", svg)["gpus"][0]["name"] == NAME
    picture = ET.parse(svg)
    assert NAME in [element.text for element in picture.iter()]
    assert not picture.findall(".//{*}script")


def test_live_machine_survives_capture_and_visibility_settings(ferry, tmp_path):
    saved = tmp_path / "saved"
    live = ferry.json("topo", "--capture", saved, "--svg", tmp_path / "live.svg")
    assert ET.parse(tmp_path / "live.svg").getroot().tag.endswith("svg")
    kfd = ["--kfd", saved / "kfd"] if "kfd" in live["sources"] else []
    assert ferry.json("topo", "--xml", saved / "hwloc.xml", *kfd) == live
    hidden = {f"{prefix}_VISIBLE_DEVICES": "" for prefix in ("CUDA", "HIP", "ROCR")}
    assert ferry.json("topo", env=hidden) == live


def test_live_machine_agrees_with_nvidia_smi(ferry):
    if not shutil.which("nvidia-smi"):
        pytest.skip("no NVIDIA driver")
    query = ["nvidia-smi", "--query-gpu=pci.bus_id", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    expected = set(re.findall(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d", listed.stdout.lower()))
    if listed.returncode != 0 or not expected:
        pytest.skip("nvidia-smi gives no GPU's address")
    gpus = ferry.json("topo")["gpus"]
    assert {gpu["pci"] or "0000:00:00.0" for gpu in gpus if gpu["vendor"] == "nvidia"} == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (machine_xml()[:200], "truncated"),
        ("GPU0 X NV18\n", "not XML"),
        ("<html></html>", "not an hwloc topology"),
        (machine_xml().replace("2.0", "4.1"), "version 4.1"),
    ],
    ids=["truncated", "text", "other XML", "newer version"],
)
def test_bad_input_names_its_cause_and_keeps_the_old_picture(ferry, xml, tmp_path, text, cause):
    xml.write_text(text)
    svg = tmp_path / "old.svg"
    svg.write_text("old")
    message = ferry.error("topo", "--xml", xml, "--svg", svg, "--capture", tmp_path / "saved")
    assert cause in message
    assert str(xml) in message
    assert svg.read_text() == "old"
    assert not (tmp_path / "saved").exists()


def test_bad_paths(ferry, xml, tmp_path):
    assert "No such file" in ferry.error("topo", "--xml", tmp_path / "none.xml")
    assert "Is a directory" in ferry.error("topo", "--xml", tmp_path)
    assert "not a copy of" in ferry.error("topo", "--kfd", tmp_path)
    assert "not an empty folder" in ferry.error("topo", "--capture", tmp_path)
    assert "overwrite the input" in ferry.error("topo", "--xml", xml, "--svg", xml)
    assert xml.read_text() == machine_xml()


def test_partitions_in_xml_are_gpus_to_show_and_to_plan_for(ferry, tmp_path):
    text = machine_xml()
    for first in (0, 4):
        parts = "".join(f'<object type="OSDev" name="rsmi{first + i}"/>' for i in range(4))
        text = text.replace('"Card"/></object>', f'"Card"/>{parts}</object>', 1)
    path = tmp_path / "machine.xml"
    path.write_text(text)
    report = ferry.json("topo", "--xml", path)
    assert [gpu["partition"] for gpu in report["gpus"]] == 2 * [0, 1, 2, 3]
    assert [link["path"] for link in report["links"][:4]] == 3 * ["same-package"] + ["unknown"]
    plan = ferry.ok("plan", "ag-gemm", "--xml", path)
    assert "8 ranks" in plan
    assert "8 x Card (gfx942, 76 compute units)" in plan
