// The land within 3 km on one side of a straight river, seen from above, in metres.
Point(1) = {0, 0, 0, 25};
Point(2) = {0, -3000, 0, 700};
Point(3) = {3000, 0, 0, 700};
Point(4) = {0, 3000, 0, 700};
Point(5) = {200, 0, 0, 2};  // the well, with small cells around it

Line(1) = {1, 2};
Circle(2) = {2, 1, 3};
Circle(3) = {3, 1, 4};
Line(4) = {4, 1};
Curve Loop(1) = {1:4};
Plane Surface(1) = {1};
Point{5} In Surface{1};

Physical Surface("sand") = {1};
Physical Curve("river") = {1, 4};
