// A finned heat sink on a chip, in millimetres.
SetFactory("OpenCASCADE");

Box(1) = {0, 0, 0, 62, 40, 5};
For i In {0:6}
  Box(2 + i) = {10 * i, 0, 5, 2, 40, 25};
EndFor
BooleanUnion(10) = { Volume{1}; Delete; }{ Volume{2:8}; Delete; };

Box(11) = {13, 12, -2, 16, 16, 2};
// The two parts must share the faces at which they touch.
BooleanFragments{ Volume{10, 11}; Delete; }{}

Physical Volume("aluminium") = {10};
Physical Volume("chip") = {11};
Physical Surface("board") = Surface In BoundingBox{12, 11, -2.1, 30, 29, -1.9};
Physical Surface("contact") = Surface In BoundingBox{12, 11, -0.1, 30, 29, 0.1};

Mesh.MeshSizeMax = 6;
