// A round rod of two metals.
SetFactory("OpenCASCADE");
Cylinder(1) = {0, 0, 0, 1, 0, 0, 1};
Cylinder(2) = {1, 0, 0, 1, 0, 0, 1};
Coherence;
Physical Volume("copper", 1) = {1};
Physical Volume("steel", 2) = {2};
Physical Surface("left", 11) = Surface In BoundingBox{-0.1, -2, -2, 0.1, 2, 2};
Physical Surface("right", 12) = Surface In BoundingBox{1.9, -2, -2, 2.1, 2, 2};
Mesh.MeshSizeMax = 2;
Mesh.MeshSizeFromPoints = 0;
