# The `manylinux` builder through ROCm 7.2: PyPA's image (2026.08.15-1) and AMD's RPMs.
ARG BASE_IMAGE=quay.io/pypa/manylinux_2_28_x86_64@sha256:0c87ccb5996dab6c3b7612ee4fda7b80c4ab3c44a86c2541e4a872afdf4f131b
FROM ${BASE_IMAGE}

ARG ROCM_VERSION \
    ROCM_REPOSITORY=https://repo.radeon.com \
    TOOLKIT=rocm-hip-runtime-devel \
    ROCJPEG=yes \
    # Those of `rocm-libraries`.
    LIBRARY_PACKAGES="" \
    PACKAGES=""

SHELL ["/bin/bash", "-eu", "-o", "pipefail", "-c"]
# rocJPEG goes in without its dependencies: linking needs no VA driver, which brings Mesa and a second LLVM.
# Each ROCm release has a repository of its own, so versions need no pins; the …PACKAGES are lists of words.
# The SDK is for torch, whose CMake package also requires MIOpen.
# AMD's configuration files for clang end without a newline.
# hadolint ignore=DL3041,SC2086
RUN key="${ROCM_REPOSITORY}/rocm/rocm.gpg.key"; \
    printf '[rocm]\nname=ROCm\nbaseurl=%s\ngpgcheck=1\ngpgkey=%s\npriority=50\n' \
        "${ROCM_REPOSITORY}/rocm/rhel8/${ROCM_VERSION}/main" "${key}" > /etc/yum.repos.d/rocm.repo; \
    options=(--setopt=install_weak_deps=False "--setopt=sslcacert=${CURL_CA_BUNDLE:-}"); \
    tools=(dnf-plugins-core libva "${TOOLKIT}"); \
    if [ "${TOOLKIT}" = rocm-hip-sdk ]; then tools+=(miopen-hip-devel); fi; \
    dnf install -y "${options[@]}" "${tools[@]}" ${LIBRARY_PACKAGES} ${PACKAGES}; \
    if [ "${ROCJPEG}" = yes ]; then \
        dnf download "${options[@]}" --destdir /tmp/rocjpeg rocjpeg rocjpeg-devel; \
        rpm --upgrade --replacepkgs --nodeps --define '_pkgverify_level all' /tmp/rocjpeg/*.rpm; \
    fi; \
    dnf clean all; \
    rm -rf /tmp/rocjpeg; \
    printf '\n--gcc-toolchain=%s/usr\n' "${DEVTOOLSET_ROOTPATH:-}" | tee -a /opt/rocm/llvm/bin/clang{,++}.cfg

ENV ROCM_PATH=/opt/rocm PATH=${PATH}:/opt/rocm/bin
