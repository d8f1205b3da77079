"""Algorithm 1 of the Poisson paper in plain NumPy: the tests' oracle, and the benchmark's baseline."""

import numpy as np


class Oracle:
    """`phi` is [patch, measurement, pixel], `counts` [patch, measurement], `atoms` [atom, pixel], `codes` [patch, atom]."""

    def __init__(self, phi, counts, background, penalty, q=1.0):
        self.phi, self.counts, self.background, self.penalty, self.q = phi, counts, background, penalty, q

    def rates(self, atoms, codes):
        return np.einsum("pmn,pn->pm", self.phi, codes @ atoms) + self.background

    def objective(self, atoms, codes):
        rates = self.rates(atoms, codes)
        sizes = codes if self.q == 1 else (codes + 1e-3) ** self.q
        return np.sum(rates - self.counts * np.log(rates)) + self.penalty * sizes.sum()

    def patch_gradient(self, atoms, codes):
        return np.einsum("pmn,pm->pn", self.phi, 1 - self.counts / self.rates(atoms, codes))

    def run(self, atoms, codes, iterations, shrink=0.5, grow=1.15):
        value, atom_step, code_step = self.objective(atoms, codes), None, None
        for _ in range(iterations):
            gradient = codes.T @ self.patch_gradient(atoms, codes)
            atom_step = atom_step or np.linalg.norm(atoms) / np.linalg.norm(gradient)
            while True:
                trial = np.maximum(atoms - atom_step * gradient, 0)
                norms = np.linalg.norm(trial, axis=1, keepdims=True)
                trial = np.divide(trial, norms, out=atoms.copy(), where=norms > 0)
                if (new := self.objective(trial, codes)) <= value:
                    break
                atom_step *= shrink
            atoms, value, atom_step = trial, new, atom_step * grow

            gradient = self.patch_gradient(atoms, codes) @ atoms.T + self.penalty
            code_step = code_step or np.linalg.norm(codes) / np.linalg.norm(gradient)
            while (new := self.objective(atoms, trial := np.maximum(codes - code_step * gradient, 0))) > value:
                code_step *= shrink
            codes, value, code_step = trial, new, code_step * grow
        return atoms, codes


def oracle_for(counts, penalty, q=1.0):
    """The oracle on the grey problem that the product's `Counts` holds."""
    phi = counts.operator.gain * counts.operator.levels(0, slice(None)).astype(float)
    return Oracle(phi, counts.counts[0].astype(float), counts.background, penalty, q)
