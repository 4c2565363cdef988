# The programs that the lab runs. Debian's packages are unpacked into a cache, never installed, so no service starts.

PACKAGES=${ONKUBE_LAB_CACHE:-${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/onkube/lab-packages}
LIBRARIES=lib/$(uname -m)-linux-gnu
export PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PACKAGES/usr/bin:$PACKAGES/usr/sbin:$PATH:/usr/sbin:/sbin:$PACKAGES/bin
export LD_LIBRARY_PATH=$PACKAGES/usr/$LIBRARIES:$PACKAGES/$LIBRARIES

require_kubernetes() {
  local program
  for program in etcd kubeadm kubectl kubelet kube-{proxy,apiserver,controller-manager,scheduler}; do
    command -v "$program" >/dev/null || die "$program is not on PATH; 'npm run test:cluster' puts it there"
  done
}

unpack_packages() {
  [[ ! -d $PACKAGES ]] || return 0
  command -v apt-get >/dev/null || die "it takes its container runtime from Debian's packages, and needs apt-get"
  local work=$PACKAGES.$$ archive
  mkdir -p "$work/archives/partial" "$work/root"
  apt-get update -qq
  apt-get install -y -qq --download-only --reinstall --no-install-recommends \
    -o Dir::Cache::archives="$work/archives" -o APT::Sandbox::User=root \
    busybox-static containerd containernetworking-plugins haproxy iproute2 nftables runc >/dev/null
  for archive in "$work"/archives/*.deb; do dpkg --extract "$archive" "$work/root"; done
  mv -T "$work/root" "$PACKAGES"
  rm -r "$work"
}
