"""Has SCALE-Sim estimate a GEMM's cycles on a 16×16 array. `simulation.py` runs this with the peer's Python.

The arguments are M, N and K. It writes no traces, which is SCALE-Sim's quickest way. It works in the current
folder, and prints the cycles last.
"""

import configparser
import csv
import sys
from pathlib import Path

from scalesim.scale_sim import scalesim

BANKS = {"SRAMBankBandwidth": 16, "SRAMBankNum": 16, "SRAMBankPort": 2, "CustomLayout": False}
# The buffers of systolic-16x16.
SETTINGS = {
    "general": {"run_name": "peer"},
    "run_presets": {"InterfaceBandwidth": "CALC", "UseRamulatorTrace": False},
    "architecture_presets": {
        **{"ArrayHeight": 16, "ArrayWidth": 16, "Dataflow": "ws"},
        **{"IfmapSramSzkB": 128, "FilterSramSzkB": 128, "OfmapSramSzkB": 64},
        **{"IfmapOffset": 0, "FilterOffset": 10_000_000, "OfmapOffset": 20_000_000},
        **{"ReadRequestBuffer": 32, "WriteRequestBuffer": 32},
    },
    "layout": {tensor + key: value for tensor in ("Ifmap", "Filter") for key, value in BANKS.items()},
    "sparsity": {"SparsitySupport": False},
}

if __name__ == "__main__":
    settings = configparser.ConfigParser()
    settings.read_dict(SETTINGS)
    with Path("array.cfg").open("w") as file:
        settings.write(file)
    Path("gemm.csv").write_text(f"Layer,M,N,K,\ngemm,{','.join(sys.argv[1:])},\n")
    Path("layout.csv").write_text("Layer,\n")
    files = {"config": "array.cfg", "topology": "gemm.csv", "layout": "layout.csv"}
    simulator = scalesim(save_disk_space=True, verbose=False, input_type_gemm=True, **files)
    simulator.run_scale(top_path="out")
    with Path("out/peer/COMPUTE_REPORT.csv").open() as file:
        print(next(csv.DictReader(file, skipinitialspace=True))["Total Cycles"])
