from pathlib import Path

from spack.package import (
    EnvironmentModifications,
    Executable,
    Prefix,
    Spec,
    depends_on,
    license,
    version,
)
from spack_repo.builtin.build_systems.generic import Package


class Shakedown(Package):
    """A finite element solve at every rank count, to find the failures that only some counts show."""

    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")

    version("main", branch="main")

    depends_on("c", type="build")
    depends_on("rust@1.89:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("llvm+clang", type="build")
    depends_on("mpi", type=("build", "link", "run"))
    depends_on("petsc@3.17: +mpi +double ~complex")
    depends_on("hdf5@1.10: +mpi")

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("MPICC", self.spec["mpi"].mpicc)
        env.set("HDF5_DIR", self.spec["hdf5"].prefix)
        env.set("LIBCLANG_PATH", self.spec["llvm"].prefix.lib)

    def install(self, spec: Spec, prefix: Prefix) -> None:
        Executable("cargo")("build", "--release", "--locked", "-p", "shakedown")
        Executable("scripts/stage")("target/release", prefix)
