//go:build node

package kubeadm

// Load is a script that runs $1 busy loops, and a writer that keeps containerd's disk busy.
const Load = `for i in $(seq "$1"); do while :; do :; done & done
while :; do dd if=/dev/zero of=/var/lib/containerd/ballast bs=4M count=64 conv=fsync status=none; done`
