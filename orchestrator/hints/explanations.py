"""One line of explanation for the compiler, linker and loader errors that ROCm builds keep meeting."""

import re

from orchestrator.hints import advice
from orchestrator.hints.advice import Advice, CellFacts

_KILLED = (
    "A compiler was killed, most likely for memory. Lower ROCWHEEL_JOBS, or build fewer targets at once."
)
_CUDA_HEADERS = (
    r"(?:cuda|cublas|cufft|curand|cusparse|cusolver|cudnn|cuComplex|nccl|nvjpeg|nvrtc|nvml|nvToolsExt|npp)"
    r"\w*\.h|(?:cuda|cub|nvtx3)/[\w/.]+|mma\.h|cooperative_groups\.h|device_launch_parameters\.h"
)
# The first pattern that matches decides, so the more specific ones come first.
_KNOWN: dict[str, str | Advice] = {
    r"No space left on device": (
        "The disk is full. `rocwheel clean` frees the caches; ROCWHEEL_CACHE_DIR moves them."
    ),
    r"(?:command|signal): Killed|Killed signal terminated|code=137|Error 137|\d Killed ": _KILLED,
    r"(?:invalid target ID|unsupported HIP gpu architecture):? '?([\w:+-]+)": (
        "This compiler does not know the target {0}. Drop it, or use a newer ROCm."
    ),
    r"cannot determine amdgcn architecture|--offload-arch=native": (
        "The build asks this machine's GPU for its target. Have it read GPU_TARGETS instead."
    ),
    r"cannot find (?:ROCm device library|HIP runtime)": (
        "The compiler finds no ROCm. Set ROCM_PATH or HIP_DEVICE_LIB_PATH under `build.env`."
    ),
    r"0\+unset\.in\.matrix": (
        "Something needs torch, and PyPI's is a CUDA build. Set `torch: true` to take ROCm's."
    ),
    r"(?<![\w/.-])/opt/rocm/[\w/+.-]+(?:: (?:No such file|not found)|\s+is not a full path)"
    r"|No such file or directory: '/opt/rocm/": (
        "The build looks for ROCm in /opt/rocm, and it is elsewhere. "
        "Have it read ROCM_PATH, or use Docker or bubblewrap."
    ),
    r"Failed to find nvcc|No CMAKE_CUDA_COMPILER|nvcc: (?:command not found|not found|No such file)"
    r"|No such file or directory: 'nvcc'|Specify CUDA_TOOLKIT_ROOT_DIR|Could not find `?nvcc"
    r"|nvcc binary could not be (?:located|found)|CUDA_HOME environment variable is not set": (
        advice.for_cuda_compiler
    ),
    r"CMAKE_HIP_COMPILER is set to the hipcc wrapper": (
        "CMake's HIP language wants clang. Do not set it to hipcc."
    ),
    rf"fatal error: '?({_CUDA_HEADERS})": advice.for_cuda_header,
    r"fatal error: '?([\w/.+-]+?)'?(?: file not found|: No such file)": advice.for_missing_header,
    r"Must define exactly one of __HIP_PLATFORM": (
        "Define __HIP_PLATFORM_AMD__, or link the target to hip::host."
    ),
    r"'(\w+)(?:<.*>)?' is unavailable: The image/texture API not supported": (
        "{0} reads a texture, and gfx942 and gfx950 have no texture units. Drop those from `gpu-targets`, "
        "or read plain memory where __HIP_NO_IMAGE_SUPPORT is defined."
    ),
    r"The mask must be a 64-bit integer": (
        "A warp function has a 32-bit mask, and an AMD warp can have 64 lanes. "
        "Pass a 64-bit mask, and check that the code around it uses warpSize and not 32."
    ),
    r"undeclared identifier '(__(?:shfl\w*|ballot|any|all|match_\w+)_sync|__activemask|__syncwarp)'": (
        "This ROCm does not declare the warp function {0}. Use ROCm 7, and a 64-bit mask: "
        "an AMD warp can have 64 lanes."
    ),
    r"error: invalid (?:in|out)put constraint '[=+]?[lfdh]' in asm|error: invalid instruction$": (
        "Inline assembly for NVIDIA's GPUs (PTX) has no translation. Write it in C++ for HIP."
    ),
    r"undeclared identifier '(?:threadIdx|blockIdx|blockDim)'|unknown type name '__global__'": (
        "A kernel is compiled without HIP. Include <hip/hip_runtime.h>, and use hipcc or `-x hip`."
    ),
    r"(?:undeclared identifier|no matching function for call to) '_cudaGetErrorEnum'": (
        "_cudaGetErrorEnum is a helper from CUDA's samples, which stands under the guard of a CUDA header, "
        "such as CUBLAS_API_H_. HIP's headers do not define those. Define it, as with -DCUBLAS_API_H_."
    ),
    r"(?:undeclared identifier|unknown type name) "
    r"'((?:cuda|cublas|cufft|curand|cusparse|cusolver|cudnn)[A-Z]\w+)'": advice.for_cuda_name,
    r"call to __host__ function from __(?:device|global)__": (
        "A kernel calls a function that only the host has. Mark it `__host__ __device__`."
    ),
    r"(?:lld|ld\.lld): error: undefined (?:hidden|protected) symbol: (?!__hip_)([\w:]+)": (
        "{0} is not defined where it is used. Device code can call into another file only with -fgpu-rdc."
    ),
    r"(?:unable to find library|cannot find) -l([\w+.-]+)": advice.for_missing_library,
    r"recompile with -fPIC": "Code in a shared library must be compiled with -fPIC.",
    r"undefined (?:hidden )?(?:reference to|symbol:) `?(__hip_fatbin|__hip_gpubin)": (
        "Objects compiled with -fgpu-rdc must be linked with -fgpu-rdc --hip-link."
    ),
    r"undefined (?:reference to|symbol:) `?(_*hip[A-Z]\w+)": (
        "{0} is HIP's. Link to hip::host, or add -lamdhip64."
    ),
    r"undefined (?:reference to|symbol:) `?(?:__kmpc_|omp_|GOMP_)": (
        "The code uses OpenMP. Give -fopenmp to the linker too."
    ),
    r"undefined symbol: (_ZN(?:3c10|2at|5torch)\w+)": (
        "The extension was built against another torch than the one installed."
    ),
    r"undefined symbol: (\w+)": (
        "Nothing that is linked defines {0}. A source file or library is missing from the link."
    ),
    r"Compatibility with CMake < 3\.5 has been removed": (
        'The project is older than this CMake. Set `CMAKE_POLICY_VERSION_MINIMUM: "3.5"` under `build.env`.'
    ),
    # A package that is optional is reported in the same words, but not as an error.
    r"CMake Error.*\n(?: .*\n|\n)*? +"
    r"Could (?:NOT find |not find a package configuration file provided by\s+\")(\w+)": (
        advice.for_missing_cmake_package
    ),
    r"version `((?:GLIBC|GLIBCXX|CXXABI)_[\d.]+)' not found": (
        "Something was built for a newer system than this one: it needs {0}."
    ),
    r"([\w.+-]+\.so[\d.]*): cannot open shared object file": (
        "{0} is neither in the wheel nor here. Let repair vendor it, or name it in `repair.exclude`."
    ),
    r"cannot enable executable stack": (
        "A library wants an executable stack. Link it with -Wl,-z,noexecstack."
    ),
    r"hipErrorNoBinaryForGpu|invalid device function|no kernel image is available": (
        "The wheel has no code for this GPU. Add its target to `gpu-targets`."
    ),
    r"is shallow, please correct|fatal: No (?:names found|tags can describe)": (
        "The project takes its version from git, and no tag is in reach. "
        "Tag a commit, or run `git fetch --unshallow --tags` if this is a shallow clone."
    ),
    r"setuptools.scm was unable to detect version": (
        "The project takes its version from git. Commit and tag it."
    ),
    r"the build backend cannot be imported: (\S+)": advice.for_missing_backend,
    r"No module named '(\w+\.[\w.]+)'": (
        "{0} is missing from a package that is installed. If that is yours, the build left the module out."
    ),
    r"No module named '(\w+)'": advice.for_missing_module,
    r"(?<![\w/.+-])([\w.+-]+): (?:command not found|not found$|No such file or directory\nmake)": (
        "{0} is not on PATH. Install it with `requires`, `conda` or `setup`."
    ),
    r"(\w+): unbound variable": "{0} is not set here. Set it under `env`, or hand it on with `pass-env`.",
}


def explain(output: str, status: int = 1, cell: CellFacts | None = None) -> str:
    """Return the next step for the error in `output`, or an empty text if it is not known."""
    explanation = _explanation_of(output, cell)
    if not explanation and status == 137:
        return _KILLED
    return explanation


def _explanation_of(output: str, cell: CellFacts | None) -> str:
    for pattern, hint in _KNOWN.items():
        match = re.search(pattern, output, re.MULTILINE)
        if match is None:
            continue
        name = match[1] if match.lastindex else ""
        if callable(hint):
            return hint(name, cell)
        return hint.format(name)
    return ""
