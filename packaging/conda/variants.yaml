# A package that was built with MPICH asks for that major version.
mpich_version: ["4.99", "5.99"]
