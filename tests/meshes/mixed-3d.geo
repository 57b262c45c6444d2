// The unit cube: hexahedra and prisms below, then pyramids and tetrahedra.
Include "mixed-2d.geo";
lower[] = Extrude{0, 0, 0.5}{Surface{1, 2}; Layers{2}; Recombine;};
Extrude{0, 0, 0.5}{Surface{lower[0], lower[6]};}
