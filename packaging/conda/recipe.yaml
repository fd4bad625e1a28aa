# For rattler-build, which make-packages runs on the portable tree.
context:
  version: ${{ env.get("WEFT_VERSION") }}

recipe:
  name: weft
  version: ${{ version }}

about:
  summary: MPI 5.0 library, launcher and tools
  license: MIT

outputs:
  - package:
      name: weft
    build:
      script:
        env:
          TREE: ${{ env.get("WEFT_TREE") }}
        content: cp -a "$TREE"/. "$PREFIX"
      # The tree finds its parts by relative paths already.
      dynamic_linking:
        binary_relocation: false
      prefix_detection:
        ignore: true
    requirements:
      run:
        - __glibc >=2.28
        - mpi * mpich # conda-forge allows one MPI in an environment
      run_constraints:
        - mpich * weft_*

  # conda-forge's packages ask for MPICH by name. This gives them Weft, with MPICH's binary interface.
  - package:
      name: mpich
      version: ${{ mpich_version }}
    build:
      string: weft_${{ version }}
      script: |
        mkdir -p "$PREFIX/lib"
        for name in libmpi libmpicxx libmpifort; do ln -s "weft/mpich/$name.so.12" "$PREFIX/lib"; done
    requirements:
      run:
        - weft ==${{ version }}
    about:
      summary: Weft in the place of MPICH
