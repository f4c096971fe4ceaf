// Half a section through a coil, its core and the air around them, in millimetres. x is the radius.
SetFactory("OpenCASCADE");

Rectangle(1) = {0, -30, 0, 10, 60};
Rectangle(2) = {15, -20, 0, 10, 40};
Disk(3) = {0, 0, 0, 400};
Rectangle(4) = {0, -400, 0, 400, 800};
BooleanIntersection(5) = { Surface{3}; Delete; }{ Surface{4}; Delete; };
BooleanFragments{ Surface{1, 2, 5}; Delete; }{}

Physical Surface("core") = {1};
Physical Surface("winding") = {2};
Physical Surface("air") = {3};

// The cells grow with the distance from the coil.
Field[1] = MathEval;
Field[1].F = "max(2.2, 0.25 * sqrt(x^2 + y^2) - 7)";
Background Field = 1;
Mesh.MeshSizeExtendFromBoundary = 0;
