# torchcodec's ROCm wheel, on GitHub Actions. For the root of that repository, with its ROCm pull request.
# Run: the build, test and publish jobs, on the stand-in in tests/matrices, with the portable builder.
# Not run: torchcodec itself, PyTorch's image and nightly index, the conda packages, S3, and any GPU.
matrix:
  python: ["3.10", "3.11", "3.12", "3.13"]
  rocm: ["7.14", "10.0"] # PyTorch keeps nightlies of its latest two

gpu-targets: none # it calls rocJPEG, and has no kernels
builder: {image: "pytorch/manylinux2_28-builder:rocm{rocm}"}
torch: {channel: nightly}

build:
  env: {ENABLE_ROCM: 1, BUILD_AGAINST_ALL_FFMPEG_FROM_S3: 1} # the build downloads FFmpeg
  isolation: false
  runner: {labels: linux.12xlarge, hosted: true} # the image and torch do not fit a standard runner's disk
  setup: bash packaging/install_rocjpeg.sh
  # These take the place of pre_build_script.sh, which installs them with a `conda` of its own.
  conda: [libjpeg-turbo, libpng, libwebp>=1.3, libheif]
  requires: [scikit-build-core>=0.10, pybind11, ninja]
  after: |
    python -m zipfile --extract {wheel} {build}/unpacked
    symbols=$(find {build}/unpacked -name '*.so' -exec objdump --syms {} + | grep GLIBCXX_3.4.)
    python packaging/check_glibcxx.py "$symbols"

# librocjpeg and torch are left out without being named. Users bring FFmpeg and, for their licences, the HEIC codecs.
repair:
  exclude: [libavcodec, libavdevice, libavfilter, libavformat, libavutil, libswresample, libswscale,
            libheif, libde265, libx265]
audit: {max-size: 7 MiB}
smoke: {imports: []} # it cannot be imported without FFmpeg

# Every test job checks that torch is a HIP build that sees a GPU, and that the checkout does not shadow the wheel.
# It runs in a runtime image, where the builder cannot hide a missing library. That image has rocJPEG.
test:
  when: {python: "3.10", rocm: "7.14"}
  matrix: {ffmpeg: 7}
  runner: linux.rocm.gpu.gfx950.1
  gpu-target: gfx950 # MI350
  timeout-minutes: 120
  conda: ["ffmpeg={ffmpeg}", libheif]
  requires: [pytest, numpy, pillow]
  env: {FAIL_WITHOUT_CUDA: 1, FAIL_WITHOUT_IMAGE_CODECS: 1}
  command: pytest {project}/test
  must-pass: {marker: needs_cuda, min-passed: 1} # deselecting every GPU test fails the job

secrets:
  ACTIONS_ID_TOKEN_REQUEST_TOKEN: {stages: test}
  ACTIONS_ID_TOKEN_REQUEST_URL: {stages: test}
  AWS_ACCESS_KEY_ID: {stages: publish}
  AWS_SECRET_ACCESS_KEY: {stages: publish}

publish:
  index: https://example-wheels.s3.amazonaws.com/whl
  copy: | # pip asks for a folder's name, and S3 does not add index.html to it
    put() {
      aws s3api put-object --bucket example-wheels --key "whl/$1" --body "$ROCWHEEL_FILE" --content-type "$ROCWHEEL_CONTENT_TYPE"
    }
    put "$ROCWHEEL_PATH"
    case $ROCWHEEL_PATH in */index.html) put "${ROCWHEEL_PATH%index.html}" ;; esac

# With `includable: true`, a shared workflow can call this one instead.
ci:
  branches: [main, nightly, release/*]
  tags: &releases ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-rc[0-9]+"]
  cancel: pull-requests
  publish: {branches: nightly, tags: *releases}
  github:
    test:
      permissions: {id-token: write} # so forks skip it
