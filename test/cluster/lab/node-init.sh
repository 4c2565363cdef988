# A node's first process, in mount, PID and host-name namespaces of its own. It does the init system's work.

# Everything else under / is the machine's own.
mount_private_folders() {
  mount -t tmpfs run /run
  mount --bind "$home/kubernetes" /etc/kubernetes
  mount --bind "$home/kubelet" /var/lib/kubelet
  mount --bind "$home/log" /var/log
  mount --make-rshared /
}

# pretend_setting NAME VALUE: the kubelet would change these kernel settings for the whole machine if they differed.
pretend_setting() {
  local copy=/run/${1//\//.}
  echo "$2" >"$copy"
  mount --bind "$copy" "/proc/sys/$1"
}

run_proxy() {
  wait_for 'the API' kubectl get --raw /readyz
  exec kube-proxy --config "$home/kube-proxy.yaml"
}

run_node() {
  local number=$1 role=$2 home=$DIR/node-$1
  echo "node-$number" >/proc/sys/kernel/hostname
  mount_private_folders
  pretend_setting kernel/panic 10
  pretend_setting kernel/panic_on_oops 1
  pretend_setting vm/overcommit_memory 1

  containerd --config "$home/containerd.toml" &>>"$home/containerd.log" &
  wait_for containerd import_image "$home" "$DIR/images/busybox.tar"
  [[ $role != master ]] || import_image "$home" "$DIR/images/control-plane.tar"
  run_proxy &>>"$home/kube-proxy.log" &
  while true; do
    kubelet --config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf \
      --node-ip "$(address_of "$number")" &>>"$home/kubelet.log" || sleep 1
  done
}
