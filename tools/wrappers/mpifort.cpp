#include "wrappers/wrapper.hpp"

int main(int argc, char** argv) {
  return weft::wrappers::run({"mpifort", &weft::Settings::fc, "WEFT_FC", "-fc=", "gfortran", true}, argc,
                             argv);
}
