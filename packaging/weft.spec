# Packs a tree that is built already. make-packages defines `tree` and `weft_version`.
%global home /usr/lib64/weft
# As for the distribution's own MPIs, nothing outside the tree may count on its libraries.
%global __provides_exclude_from .*
%global __requires_exclude ^(%{own_libraries})
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: weft
Version: %{weft_version}
Release: 1
Summary: MPI 5.0 library, launcher and tools
License: MIT
Recommends: gcc gcc-c++ gcc-gfortran libibverbs librdmacm environment(modules)

%description
Weft implements MPI over shared memory, verbs, libfabric and TCP, with the
binary interfaces of the standard, MPICH and Open MPI. It installs beside them,
and is chosen with `module load mpi/weft-%{_arch}`.

%install
mkdir -p "%{buildroot}/usr/lib64" "%{buildroot}/usr/share/modulefiles/mpi"
cp -a "%{tree}" "%{buildroot}%{home}"
ln -s ../../../lib64/weft/share/modulefiles/weft/%{version} "%{buildroot}/usr/share/modulefiles/mpi/weft-%{_arch}"

%files
%{home}
/usr/share/modulefiles/mpi/weft-%{_arch}
