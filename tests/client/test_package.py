import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_client_loads_nothing_heavy():
    code = "import sys, zonat_client; zonat_client.connect().close(); print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "grpc" in loaded
    assert not loaded & {"ray", "scipy", "sklearn", "numpy", "zonat_server"}


def test_the_committed_wire_code_is_what_the_protocol_generates(tmp_path):
    subprocess.run(["make", "--silent", "wire", f"WIRE_OUT={tmp_path}"], cwd=ROOT, check=True)
    generated = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.rglob("zonat_pb2*")}
    assert len(generated) == 3
    assert generated == {path: (ROOT / path).read_text() for path in generated}, "run `make wire`"
