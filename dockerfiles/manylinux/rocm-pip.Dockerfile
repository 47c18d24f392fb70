# The `manylinux` builder after ROCm 7.2: PyPA's image (2026.08.15-1) and AMD's pip SDK, which holds rocJPEG.
ARG BASE_IMAGE=quay.io/pypa/manylinux_2_28_x86_64@sha256:0c87ccb5996dab6c3b7612ee4fda7b80c4ab3c44a86c2541e4a872afdf4f131b
FROM ${BASE_IMAGE}

ARG ROCM_VERSION \
    ROCM_INDEX=https://repo.amd.com/rocm/whl-multi-arch/ \
    # No `device-…` extra: those hold the math libraries' kernels, which only running needs.
    EXTRAS=libraries,devel \
    PACKAGES=""

SHELL ["/bin/bash", "-eu", "-o", "pipefail", "-c"]
# AMD's index alone, since PyPI has placeholders under the same names.
# AMD's configuration files for clang end without a newline.
# hadolint ignore=DL3041,SC2086
RUN if [ -n "${PACKAGES}" ]; then \
        dnf install -y "--setopt=sslcacert=${CURL_CA_BUNDLE:-}" ${PACKAGES}; \
        dnf clean all; \
    fi; \
    /opt/python/cp312-cp312/bin/python -m venv /opt/rocm-sdk; \
    PIP_CONFIG_FILE=/dev/null PIP_EXTRA_INDEX_URL='' /opt/rocm-sdk/bin/pip install --no-cache-dir \
        --index-url "${ROCM_INDEX}" "rocm[${EXTRAS}]==${ROCM_VERSION}"; \
    /opt/rocm-sdk/bin/rocm-sdk init; \
    root="$(/opt/rocm-sdk/bin/rocm-sdk path --root)"; \
    ln -s "${root}" /opt/rocm; \
    ln -s /opt/rocm-sdk/bin/rocm-sdk /usr/local/bin/rocm-sdk; \
    printf '\n--gcc-toolchain=%s/usr\n' "${DEVTOOLSET_ROOTPATH:-}" | tee -a /opt/rocm/lib/llvm/bin/clang{,++}.cfg

ENV ROCM_PATH=/opt/rocm PATH=${PATH}:/opt/rocm/bin
