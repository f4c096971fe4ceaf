// A strip of invar on one of brass, in millimetres.
SetFactory("OpenCASCADE");

Box(1) = {0, -4, -1, 50, 8, 1};
Box(2) = {0, -4, 0, 50, 8, 1};
BooleanFragments{ Volume{1, 2}; Delete; }{}

Physical Volume("brass") = {1};
Physical Volume("invar") = {2};
Physical Surface("clamp") = Surface In BoundingBox{-0.1, -5, -2, 0.1, 5, 2};

Mesh.MeshSizeMax = 2;
