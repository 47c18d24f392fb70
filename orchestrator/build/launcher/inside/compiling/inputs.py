"""Sums up the source and the headers that one job reads, by asking the preprocessor.

A list of the files that were read last time, which ccache's direct mode keeps, is not enough. It misses a
header that has since appeared where the compiler looked in vain.
"""

import os

from .digests import bytes_digest, digest_of, file_digest
from .jobs import Job
from .paths import as_mapped, is_of_the_project, on_this_machine
from .preprocessing import Preprocessed, preprocess
from .processes import read, write

# Bitcode records offsets into the text that the compiler read, the command line's macros included.
_MAKES_BITCODE = ("-emit-llvm", "-flto")
_RECORDS_MACROS = ("-g3", "-ggdb3", "-debug-info-macro", "-fembed-bitcode")


class Inputs:
    def __init__(self, job: Job, source: str, is_linked: bool = False) -> None:
        """`is_linked` says that later jobs turn any bitcode of this one into machine code."""
        preprocessed = preprocess(job)
        self.job, self._preprocessed = job, preprocessed
        keeps_bitcode = not is_linked and job.starting_with(*_MAKES_BITCODE)
        self._records_macros = bool(keeps_bitcode or job.starting_with(*_RECORDS_MACROS))
        self.headers = [source]
        """The source, and each file that it includes."""
        self.code_digest = self.digest = ""
        self.why_unknown = "the preprocessor fails"
        """Why the job may read something that `digest` does not cover. It is empty if all is known."""
        if preprocessed:
            self.headers += map(on_this_machine, preprocessed.included_files)
            self.code_digest = preprocessed.code_digest
            self.why_unknown = preprocessed.why_files_are_unknown
            self.digest = self._digest(preprocessed)

    @property
    def fresh_output(self) -> bytes:
        return self._preprocessed.fresh_output if self._preprocessed else b""

    def to_precompile(self) -> dict[str, str]:
        """Return each header of `build.precompile` that the source includes, with its path."""
        included: dict[str, str] = {}
        for name in os.environ.get("ROCWHEEL_PRECOMPILE", "").splitlines():
            for path in self.headers[1:]:
                if f"/{path}".endswith(f"/{name}"):
                    included.setdefault(name, path)
        return included

    def write_dependency_file(self) -> None:
        """Write the file that the job would have written. GCC's preprocessor has done that already."""
        for path in self.job.values_after("-dependency-file")[-1:]:
            assert self._preprocessed
            text = " ".join(self.job.values_after("-MT")) + on_this_machine(self._preprocessed.dependencies)
            write(path, text)

    def _digest(self, preprocessed: Preprocessed) -> str:
        # The output lacks comments and columns, which reach warnings and `source_location`.
        records_exact_text = self._records_exact_text()
        contents = []
        for path in self.headers:
            # Generated sources often name the cell's folder, which is left out where that is safe.
            if is_of_the_project(path) and not records_exact_text:
                contents.append(bytes_digest(as_mapped(read(path))))
            else:
                contents.append(file_digest(path))
        # Where the output shows the whole effect of the macros, an unused one changes no key.
        macros = []
        if self._records_macros or preprocessed.has_macro_in_a_pragma:
            macros = [self.job.values_after(option) + self.job.endings_of(option) for option in ("-D", "-U")]
        return digest_of(preprocessed.digest, contents, preprocessed.warnings, macros)

    def _records_exact_text(self) -> bool:
        """Tell whether the object holds offsets, or debug information with a checksum of each file."""
        if self._records_macros or self.job.starting_with("-debug-info-kind"):
            return True
        return not self.job.is_clang and any(level != "-g0" for level in self.job.starting_with("-g"))
