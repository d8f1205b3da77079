"""MRzero's simulation of one voxel under a Pulseq file: python benchmarks/mrzero.py FILE.seq T1 T2 B1 [X,Y,Z]

Prints the size of each readout's middle sample, as JSON on its last line. It needs only MRzeroCore, which has no build for our Python,
so `benchmarks/design.py pulseq` runs it with another interpreter.
"""

import json
import sys

import MRzeroCore as mr0

path, t1_s, t2_s, b1 = sys.argv[1], *map(float, sys.argv[2:5])
sequence = mr0.Sequence.import_file(path)
size_m = json.loads(sys.argv[5])  # a voxel with no size would feel no crusher
voxel = mr0.CustomVoxelPhantom([[0.0] * 3], T1=t1_s, T2=t2_s, T2dash=0.05, D=0, B1=b1, voxel_size=size_m)
data = voxel.build()
signal = mr0.execute_graph(mr0.compute_graph(sequence, data, 2000, 1e-5), sequence, data, 1e-4, 1e-4, False)
samples = next(int(count) for repetition in sequence if (count := (repetition.adc_usage > 0).sum()))
print(json.dumps(signal.reshape(-1, samples)[:, samples // 2].abs().tolist()))
