"""The format of wheelhouse/manifest.json. Fields are only ever added; those of a newer rocwheel are kept."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from orchestrator.support.errors import InputError
from orchestrator.support.redact import redact

FORMAT_VERSION = 1


class _Record(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)


class KeptFile(_Record):
    path: str
    """Relative to the manifest."""
    sha256: str
    executable: bool = False
    """Recorded because CI artifacts lose file modes."""
    original_name: str | None = None
    """Its path in the build, if that holds a character which a CI service refuses."""

    @property
    def name_in_build(self) -> str:
        # The path starts with artifacts/ and the cell's own folder.
        name = self.original_name or self.path.split("/", 2)[-1]
        if name.startswith("/") or ".." in name.split("/"):
            raise InputError(f"The manifest names {name}, outside the build's folder.", "Build again.")
        return name


class PatchRecord(_Record):
    name: str
    sha256: str


class TorchRecord(_Record):
    version: str
    source: str
    """The index, page or folder that gave it, or `builder`."""
    hip: str | None = None
    cuda: str | None = None
    """Both as in `torch.version`; a CPU build has neither."""
    packages: list[str] = []
    """torch and all else from that source, as `name==version`."""


class Provenance(_Record):
    """What built a wheel, or tried to."""

    rocwheel: str = ""
    commit: str | None = None
    dirty: bool = False
    """Whether the build saw other files than the commit has."""
    builder: str = ""
    image: str | None = None
    """By digest where the image came from a registry, else the engine's id for it."""
    compiler: str = ""
    gpu_targets: list[str] = []
    requirements: list[str] = []
    """The build environment, as `name==version`."""
    torch: TorchRecord | None = None
    conda: list[str] = []
    patches: list[PatchRecord] = []
    stubs: list[str] = []
    """Sonames for which the build linked against a stub instead of the real library."""


class Origin(_Record):
    """Digests of what a wheel was made from, which `test` and `publish` hold against the checkout."""

    sources: str
    settings: dict[str, str]
    """By the key of the matrix file."""
    uncommitted: list[str] = []
    """The first files that were not as the commit has them."""
    described: str | None = None
    """What `git describe` said, if the version may come from git."""


class EmulationRecord(_Record):
    target: str
    emulator: str
    """Its name and version, such as `rocjitsu 0.2.0`."""


class KernelsRecord(_Record):
    """How many of the wheel's kernels a test job launched. All instances of a template count as one."""

    launched: int
    total: int


class TestRecord(_Record):
    status: Literal["passed", "failed"]
    sha256: str
    """Of the wheel that was tested."""
    gpus: list[str] = []
    """Real ones only, so that no reader takes an emulated GPU for hardware."""
    emulated: EmulationRecord | None = None
    ran_on: str = ""
    """Both of those in words, such as `gfx942` or `emulated gfx942 (rocjitsu 0.2.0)`."""
    kernels: KernelsRecord | None = None
    """None where launches could not be observed."""
    image: str | None = None
    requirements: list[str] = []
    conda: list[str] = []
    other_gpus: list["TestRecord"] = []
    """The job's earlier passes on other GPUs, which remain evidence for those."""


class SmokeRecord(_Record):
    ran: bool
    """False with `smoke: false`."""
    loaded: list[str] = []
    """The libraries, programs and imports that worked."""
    not_loaded: dict[str, str] = {}
    """Those that need something which only a user's machine has, each with the reason."""
    not_tried: dict[str, str] = {}
    """Anything else that could not be checked, each with the reason."""
    warnings: list[str] = []


class WheelRecord(_Record):
    cell: str
    path: str | None = None
    """Relative to the manifest. Cells that share an abi3 or py3 wheel have the same path."""
    sha256: str | None = None
    status: Literal["ok", "failed", "building"]
    """Only `ok` vouches for the file: it passed each check that ran. A killed run leaves `building`."""
    error: str | None = None
    run_started: float | None = None
    """When the run began that wrote this record, in seconds since 1970."""
    matrix_file: str | None = None
    """The matrix file whose cell this is, relative to the manifest."""
    origin: Origin | None = None
    built_with: Provenance = Provenance()
    smoke: SmokeRecord | None = None
    artifacts: list[KeptFile] = []
    tests: dict[str, TestRecord] = {}
    """By test job id."""

    def with_error(self, cause: str) -> "WheelRecord":
        return self.model_copy(update={"error": redact(cause)})


class Manifest(_Record):
    version: int = FORMAT_VERSION
    wheels: list[WheelRecord] = []

    def record_of(self, cell_id: str) -> WheelRecord | None:
        for record in self.wheels:
            if record.cell == cell_id:
                return record
        return None

    def put(self, record: WheelRecord) -> None:
        others = (other for other in self.wheels if other.cell != record.cell)
        self.wheels = sorted([*others, record], key=lambda each: each.cell)
