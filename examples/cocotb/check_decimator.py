"""Check a Verilog decimator against the simulator's golden vectors, with cocotb and Icarus Verilog.

fewphoton vectors block-sensor -o golden
python examples/cocotb/check_decimator.py golden [decimator.v]
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

VERILOG = Path(__file__).with_name("decimator.v")


@cocotb.test()
async def codes_match(dut):
    golden = json.loads(Path(os.environ["GOLDEN"]).read_text())
    Clock(dut.clk, 200, "ns").start()
    await FallingEdge(dut.clk)
    for bits, code in zip(golden["bits"], golden["codes"], strict=True):
        for cycle, bit in enumerate(bits):
            dut.first.value, dut.bit_in.value = int(cycle == 0), bit
            await FallingEdge(dut.clk)
            assert dut.code_valid.value == int(cycle == len(bits) - 1)
        assert dut.code.value.to_unsigned() == code


def failures(folder, verilog=VERILOG):
    path, runner = Path(folder, "vectors.json").resolve(), get_runner("icarus")
    golden = json.loads(path.read_text())
    parameters = {name.upper(): golden[name] for name in ("cycles", "residue_cycles", "code_bits")}
    with tempfile.TemporaryDirectory() as build:
        runner.build(
            sources=[Path(verilog).resolve()],
            hdl_toplevel="decimator",
            parameters=parameters,
            build_dir=build,
            timescale=("1ns", "1ps"),
        )
        tests, failed = get_results(runner.test(Path(__file__).stem, "decimator", extra_env={"GOLDEN": str(path)}))
    return failed if tests else 1


if __name__ == "__main__":
    sys.exit(failures(*sys.argv[1:]))
