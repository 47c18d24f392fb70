# A stand-in for PyPA's and AlmaLinux's images: Debian, with the real dnf, rpm and pip.
ARG BASE_IMAGE
FROM $BASE_IMAGE
RUN apt-get update \
    && apt-get install -y --no-install-recommends createrepo-c curl dnf dnf-plugins-core gpg gpg-agent python3-venv rpm \
    && apt-get clean
COPY make_repositories.sh rocm-7.2.tar /
RUN bash /make_repositories.sh
ENV DEVTOOLSET_ROOTPATH=/opt/rh/gcc-toolset-14/root
