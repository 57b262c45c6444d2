// A bar of two unit blocks: `-setnumber hexahedra 1` for those, and `-setnumber plane 1` with -2 for a strip
// of triangles and quadrilaterals, or 2 for triangles alone.
DefineConstant[hexahedra = 0, plane = 0];
SetFactory("OpenCASCADE");
If (plane)
  Rectangle(1) = {0,0,0, 1,1}; Rectangle(2) = {1,0,0, 1,1}; Coherence;
  Physical Surface("soft") = {1}; Physical Surface("stiff") = {2};
  Physical Curve("near end") = Curve In BoundingBox{-.1,-1,-1, .1,2,2};
  Physical Curve("far") = Curve In BoundingBox{1.9,-1,-1, 2.1,2,2};
  If (plane == 1) Recombine Surface{2}; EndIf
Else
  Box(1) = {0,0,0, 1,1,1}; Box(2) = {1,0,0, 1,1,1}; Coherence;
  Physical Volume("soft") = {1}; Physical Volume("stiff") = {2};
  Physical Surface("near end") = Surface In BoundingBox{-.1,-1,-1, .1,2,2};
  Physical Surface("far") = Surface In BoundingBox{1.9,-1,-1, 2.1,2,2};
  Physical Curve("hinge") = Curve In BoundingBox{-.1,-.1,-1, .1,.1,2};
EndIf
If (hexahedra)
  Transfinite Curve{:} = 3; Transfinite Surface{:}; Recombine Surface{:}; Transfinite Volume{:};
EndIf
Mesh.MeshSizeMin = 0.6;
