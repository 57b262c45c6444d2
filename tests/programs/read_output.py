"""Reads the XDMF output of the patch problem with meshio, and checks it against the exact solution."""

import sys

import meshio
import numpy as np

mesh = meshio.read(sys.argv[1])
low = mesh.points.min(axis=0)
exact = 1 + (mesh.points - low) @ [1, -2, 3] / (mesh.points.max(axis=0) - low).max()
assert np.abs(mesh.point_data["solution"] - exact).max() < 1e-11

# Three edges from the first corner of each solid cell, in the order that makes them right-handed.
EDGES = {"tetra": [1, 2, 3], "tetra10": [1, 2, 3], "hexahedron": [1, 3, 4], "pyramid": [1, 3, 4], "wedge": [2, 1, 3]}
for block in mesh.cells:
    if block.type in EDGES:
        corners = mesh.points[block.data]
        assert (np.linalg.det(corners[:, EDGES[block.type]] - corners[:, :1]) > 0).all(), block.type

assert len(np.unique(np.concatenate([block.data.ravel() for block in mesh.cells]))) == len(mesh.points)
print(len(mesh.points), "points, ranks", np.unique(np.concatenate(mesh.cell_data["rank"])).tolist())
