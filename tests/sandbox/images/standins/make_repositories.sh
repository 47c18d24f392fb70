#!/bin/bash
# Stand-ins for AlmaLinux's, AMD's and NVIDIA's repositories: their layout, names and signatures, and one
# marker file in each package. A package whose TEXT is an archive holds that, unpacked in the folder FILE.
# It runs in the stand-in for the base images, and fills /standin.
set -euo pipefail

gpg --batch --quiet --passphrase '' --quick-generate-key standin rsa2048 sign never

# repository FOLDER 'NAME [FILE [TEXT [REQUIRES]]]'…
repository() {
    local folder=/standin/$1 name file text requires
    shift
    mkdir -p "$folder"
    for package in "$@"; do
        read -r name file text requires <<< "$package"
        file=${file:-/usr/share/standin/$name}
        cat > /tmp/package.spec <<SPEC
Name: $name
Version: 1
Release: 1
Summary: stand-in
License: MIT
BuildArch: noarch
AutoReqProv: no
${requires:+Requires: $requires}
%description
%install
mkdir -p %{buildroot}${file%/*}
if [ -f "$text" ]; then tar -xf "$text" --one-top-level=%{buildroot}$file; else echo "$text" > %{buildroot}$file; fi
%files
$file
SPEC
        rpmbuild --quiet -bb --define "_rpmdir $folder" --define "__os_install_post %{nil}" \
            --define "_binaries_in_noarch_packages_terminate_build 0" /tmp/package.spec
    done
    rpmsign --define "_gpg_name standin" --define "__gpg /usr/bin/gpg" --addsign "$folder"/noarch/*.rpm
    createrepo_c --quiet "$folder"
}

repository os dnf-plugins-core libva epel-release python3.12 libatomic gcc-toolset-13-gcc-c++
repository rocm/rhel8/7.2/main \
    rocm-core \
    'hip-runtime-amd /usr/share/standin/libamdhip64.so.7 - rocm-core' \
    'rocm-hip-runtime-devel /opt/rocm /rocm-7.2.tar hip-runtime-amd' \
    'rocjpeg /usr/share/standin/librocjpeg.so.1 - mesa-amdgpu-va-drivers' \
    'rocjpeg-devel /usr/share/standin/rocjpeg.h - rocjpeg' \
    'rocm-hip-sdk /usr/share/standin/sdk - rocm-hip-runtime-devel' \
    miopen-hip-devel rocblas-devel rocprim-devel hipcub-devel rocfft hipfft rocfft-devel hipfft-devel
repository graphics/7.2/rhel/8/main/x86_64 libva-amdgpu mesa-amdgpu-va-drivers
repository cuda 'cuda-nvcc-12-6 /usr/local/cuda-12.6/bin/nvcc' cuda-cuobjdump-12-6 cuda-driver-devel-12-6 \
    'cuda-cudart-12-6 /usr/local/cuda-12.6/lib64/libcudart.so.12' \
    'cuda-cudart-devel-12-6 /usr/local/cuda-12.6/include/cuda_runtime.h - cuda-cudart-12-6'
gpg --export --armor standin | tee /standin/rocm/rocm.gpg.key > /standin/cuda/D42D0685.pub

mkdir -p /etc/yum.repos.d /opt/python/cp31{2-cp312,3-cp313}/bin /opt/rh/gcc-toolset-14/root
# The tests mount the portable builder's compiler here. It has GCC's headers and libraries.
ln -s /opt/portable/compiler /opt/rh/gcc-toolset-14/root/usr
printf '[os]\nbaseurl=file:///standin/os\ngpgcheck=0\n[powertools]\nbaseurl=file:///standin/os\ngpgcheck=0\nenabled=0\n' \
    > /etc/yum.repos.d/os.repo
# As on EL8.
printf '[main]\ngpgcheck=1\nskip_if_unavailable=False\n' > /etc/dnf/dnf.conf
printf '[main]\nenabled=0\n' > /etc/dnf/plugins/local.conf
mkdir -p /etc/dnf/vars
echo 8 > /etc/dnf/vars/releasever
ln -s /usr/bin/python3 /opt/python/cp312-cp312/bin/python
ln -s /usr/bin/python3 /opt/python/cp313-cp313/bin/python
ln -s /usr/bin/python3 /usr/local/bin/python3.12
