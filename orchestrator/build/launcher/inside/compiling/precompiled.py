"""Makes the precompiled form of some headers, once for all of a cell's calls that have equal options.

It lasts only for that cell's build, and is made when a step first misses the cache.
"""

import os

from . import activity, hoisting
from .command import SEARCH_OPTIONS
from .digests import digest_of, file_digest
from .hoisting import Headers
from .jobs import Job
from .processes import Output, run, scratch_file, write
from .slots import BEGUN, SHORT, Slot, turn, without_a_slot

_TRIED = "tried"
# Clang leaves templates' virtual functions out of a precompiled header, so that each source would have to
# instantiate them. It catches up on them after any other template, in a header that starts from the first.
_CATCHING_UP = """\
#ifdef __cplusplus
template <class> void rocwheel_template() {}
inline void rocwheel_use_of_template() { rocwheel_template<int>(); }
#endif
"""


def precompiled_stub(maker: Job, text: str, headers: Headers) -> str | None:
    """Return the path of a header with this text. Its precompiled form has `.gch` added, as GCC expects.

    `maker` is a job without a source or an action. Return None if the text cannot be precompiled.
    """
    # The output shows which files the search has found, so sources with other folders to search can share.
    options = maker.without(*SEARCH_OPTIONS).words
    key = digest_of(options, text, os.getcwd(), list(map(file_digest, headers.files)), headers.output_digest)
    folder = f"{os.environ['ROCWHEEL_PRECOMPILED']}/{key}"
    stub = f"{folder}/headers.h"
    has_several_parts = "hip" in maker.values_after("-x")
    with without_a_slot(BEGUN if has_several_parts else SHORT), turn(key):
        if not os.path.exists(f"{folder}/{_TRIED}"):
            os.makedirs(folder, exist_ok=True)
            write(stub, text)
            with Slot(), activity.marked(activity.COMPILER):
                if _reads_the_same_alone(maker, stub, headers):
                    _precompile(maker.plus(f"-fdebug-prefix-map={folder}=."), stub)
            write(f"{folder}/{_TRIED}", "")
    return stub if os.path.exists(f"{stub}.gch") else None


def _reads_the_same_alone(maker: Job, stub: str, headers: Headers) -> bool:
    """A macro can have an effect without being mentioned, if its name is pasted together."""
    pieces = hoisting.preprocessed(maker.plus("-include", stub, scratch_file(".h")))
    return bool(pieces) and hoisting.headers_of_stub(stub, pieces).output_digest == headers.output_digest


def _precompile(maker: Job, stub: str) -> None:
    """Leave no result after a failure."""
    if not maker.starting_with("-Werror", "-pedantic-errors"):
        # Nobody sees these warnings, and looking for them takes time.
        maker = maker.plus("-w")
    unfinished = f"{stub}.unfinished"
    if maker.is_clang:
        # A scout's copies of the headers have other times than those of the real build.
        maker = maker.plus("-emit-pch", "-fpch-instantiate-templates", "-fno-pch-timestamp")
        first, second_stub = f"{stub}.first", f"{stub}.second.h"
        write(second_stub, _CATCHING_UP)
        jobs = [
            maker.plus(stub, "-o", first),
            maker.plus(second_stub, "-include-pch", first, "-o", unfinished),
        ]
    else:
        jobs = [maker.plus(stub, "-o", scratch_file(".s"), f"--output-pch={unfinished}")]
    if all(run(job.words, output=Output()) == 0 for job in jobs):
        os.replace(unfinished, f"{stub}.gch")
