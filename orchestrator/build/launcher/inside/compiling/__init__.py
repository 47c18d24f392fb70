"""The compiler launcher: equal sources give equal objects, and each is compiled once.

It starts for every compiler call, so it avoids modules that are slow to import, such as `pathlib` and
`subprocess`. Begin reading at main.py. The host sets these variables:

ROCWHEEL_CCACHE          ccache, if there is one
ROCWHEEL_CCACHE_*        DIR, MAXSIZE and REMOTE_STORAGE, which ccache gets as CCACHE_*
ROCWHEEL_TOOLCHAIN       a digest of the builder's libraries and tools, which is part of each key
ROCWHEEL_STRACE          strace, without which each call runs the preprocessor again
ROCWHEEL_NOTES           a folder for what calls tell each other
ROCWHEEL_CELL            each spelling of the cell's folder, joined by colons; the resolved one comes last
ROCWHEEL_PREFIXES        OLD=NEW lines for other paths that differ between machines
ROCWHEEL_SPLIT_TARGETS   0 compiles all of a source's GPU targets in one step
ROCWHEEL_TRIAL           in a trial build, the folder in which its compiles are noted
ROCWHEEL_PRECOMPILE      the headers of `build.precompile`, one on each line
ROCWHEEL_PRECOMPILED     a folder for their precompiled forms
ROCWHEEL_SLOTS           a folder with one file for each compiler that may run at once
ROCWHEEL_JOBS            how many compilers may run at once, if there is no such folder
ROCWHEEL_SHARD           I/N in a shard, which compiles only the I-th of N shares of the sources
ROCWHEEL_SHARD_FOLDER    where a shard leaves its objects, and where a build finds those of the shards
ROCWHEEL_SCOUT           in a scout's build, the folder in which its compiles are noted for later
ROCWHEEL_COMPILES        a file that gets one line of JSON for each compile step
"""
