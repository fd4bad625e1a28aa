!mpif.h already has the constants of the extensions.
